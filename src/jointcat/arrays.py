"""The array and random-state types that every layer shares."""

from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Seed = int | np.random.Generator | np.random.SeedSequence | None
