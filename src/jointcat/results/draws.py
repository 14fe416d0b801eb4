"""What every result with random draws needs: a number of draws, and chains for ArviZ."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jointcat.errors import ModelError

_CHAINS = 4


def require_draws(draws: int) -> None:
    """Refuse what is no number of draws."""
    if not isinstance(draws, int | np.integer) or draws < 1:
        raise ModelError(f"The number of draws must be a whole number, 1 or more, not {draws!r}.")


def as_chains(sample: Callable[[int], pd.DataFrame], draws: int) -> Any:
    """Independent draws, a column for each parameter, as ArviZ's four chains of `draws` each."""
    from jointcat.results.posterior.arviz import container

    require_draws(draws)
    values = sample(_CHAINS * draws)
    return container({name: v.to_numpy().reshape(_CHAINS, draws) for name, v in values.items()}, {}, {})
