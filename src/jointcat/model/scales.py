"""The scales that parameters are searched on, take covariates on, and get their intervals on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from jointcat.arrays import Array


@dataclass(frozen=True)
class Scale:
    """`to` leaves the natural scale and `back` returns; `slope` is back's derivative at a natural value."""

    to: Callable[[Array], Array]
    back: Callable[[Array], Array]
    slope: Callable[[Array], Array]


SCALES = {
    "identity": Scale(np.positive, np.positive, np.ones_like),
    "log": Scale(np.log, np.exp, np.positive),
    "logit": Scale(special.logit, special.expit, lambda p: p * (1 - p)),
    "atanh": Scale(np.arctanh, np.tanh, lambda r: 1 - r * r),
}
