"""`jointcat.load`."""

from importlib import import_module
from os import PathLike
from typing import Any

from jointcat.errors import DataError, ModelError

# A file may name any of the package's recipes and structures, and is read only as types that are already defined.
from jointcat.inference import gee, mixed, transition, within  # noqa: F401
from jointcat.inference.pooling import PooledRecord
from jointcat.model import registry  # noqa: F401
from jointcat.results.coefficients import Coefficients
from jointcat.results.regression import Regression
from jointcat.saved import file
from jointcat.saved.codec import decoded
from jointcat.saved.record import from_values


def load(path: str | PathLike[str]) -> Regression | Any:
    """Read a fit that `Regression.save` wrote.

    Loading runs no code from the file. The result has the summary, the tables, predictions at new rows, and effects
    at given rows. What needs the data says so, and `refit` fits the same model to any.

    Parameters
    ----------
    path : str or path
        The JSON file.

    Returns
    -------
    Regression or WithinFit
        Of the class that was saved.

    Examples
    --------
    >>> import jointcat as jc
    >>> wheeze = jc.datasets.load("wheeze")
    >>> jc.gee("wheeze ~ age + smoking", wheeze, cluster="id").save("wheeze.json")
    >>> jc.load("wheeze.json").predict(wheeze.head(1)).round(2)
          0     1
    0  0.84  0.16
    """
    found, package = file.read(path), import_module("jointcat")
    try:
        # Taking the class also defines its recipe and its structures.
        kind = getattr(package, found["result"]) if found["result"] in package.__all__ else None
        if not (isinstance(kind, type) and issubclass(kind, Coefficients)):
            raise ValueError(f"{found['result']} is no regression")
        records = [from_values(decoded(own)) for own in found["fits"]]
        return kind(PooledRecord.of(records) if len(records) > 1 else records[0])
    except ModelError as error:
        raise DataError(f"Cannot load '{path}'. {error}") from error
    except (
        AssertionError,
        AttributeError,
        LookupError,
        SyntaxError,
        TypeError,
        ValueError,
        RecursionError,
    ) as error:
        raise DataError(f"'{path}' is damaged: {error}.") from error
