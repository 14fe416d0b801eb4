"""A record without its rows, and the values that it is written as."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from math import floor, log10
from typing import Any

import numpy as np

from jointcat.arrays import Array
from jointcat.data.digest import Counts, Digest, Profile
from jointcat.data.sample import Sample, shared_units
from jointcat.data.study import Study
from jointcat.data.survey import Sampling
from jointcat.errors import DataError, ModelError
from jointcat.inference.estimand import Estimand
from jointcat.inference.recipe import Method
from jointcat.inference.record import Record
from jointcat.inference.uncertainty import Uncertainty
from jointcat.io.spelling import fold
from jointcat.model.joint import Model
from jointcat.model.margins import Margins
from jointcat.predict.scenarios import MOST_LISTED_VALUES, Covariates
from jointcat.saved.degrees import SavedDegrees
from jointcat.saved.encoder import Encoder

_GRID = 30
_ALPHAS, _SAID = (0.01, 0.05, 0.1), "0.01, 0.05 and 0.1"


class NeedsDataError(DataError, AttributeError):
    """What a saved fit cannot do."""


@dataclass(frozen=True, eq=False)
class SavedRecord(Record):
    """Any kind of record as a file gives it back."""

    saved: Mapping[str, Any]
    """What its own kind had computed: the words, the notices, and values such as `llf` by name."""

    @property
    def estimand(self) -> Estimand:
        result: Estimand = self.saved["estimand"]
        return result

    @property
    def method(self) -> Method:
        result: Method = self.saved["method"]
        return result

    @property
    def n_params(self) -> int:
        return int(self.saved["n_params"])

    @property
    def no_association(self) -> tuple[float, float] | None:
        result: tuple[float, float] | None = self.saved["no_association"]
        return result

    @property
    def description(self) -> Mapping[str, Any] | None:
        result: Mapping[str, Any] | None = self.saved.get("description")
        return result

    @property
    def constraints(self) -> Sequence[str]:
        """As they were given."""
        return self.method.constraints

    def limits(self, rows: Array, alpha: float) -> Array:
        if (tables := self.saved["limits"]) is None:
            return super().limits(rows, alpha)
        loads, alpha = np.linalg.solve(self.model.to_user.T, rows.T).T, _as_saved(alpha)
        own = np.abs(loads).argmax(1)
        size = np.take_along_axis(loads, own[:, None], 1)
        if alpha not in tables or not np.allclose(np.abs(loads).sum(1), np.abs(size[:, 0])):
            raise NeedsDataError(
                f"A saved penalised fit has intervals of single coefficients at alpha = {_SAID} only. Use refit()."
            )
        return np.column_stack([np.sort(size * tables[alpha][own, :2]), tables[alpha][own, 2]])

    def __getattr__(self, name: str) -> Any:
        values = vars(self).get("saved", {}).get("description", {}).get("values", {})
        if name not in values:
            raise NeedsDataError(
                "This needs the data of the fit, which a saved fit does not hold. Fit them again with refit()."
            )
        return values[name]


def _as_saved(alpha: float) -> float:
    """1 - 0.9 is not quite 0.1."""
    return round(alpha, 12)


def without_rows(fit: Record) -> Record:
    """The record with no row or id in its status, and no notice that quotes the file."""
    active = (text.partition(" at row ")[0].partition(" at a unit without")[0] for text in fit.status.active)
    kept = tuple(notice for notice in fit.study.notices if notice.kind != "reading")
    status = replace(fit.status, active=tuple(dict.fromkeys(active)))
    if status == fit.status and kept == fit.study.notices:
        return fit
    return replace(fit, status=status, study=replace(fit.study, notices=kept))


def as_values(fit: Record) -> dict[str, Any]:
    """What a file holds of a record that is `without_rows`."""
    study, model, uncertainty = fit.study, fit.model, fit.uncertainty
    designs = {
        name: replace(own, specs=tuple(map(Encoder.of, own.specs))) for name, own in study.designs.items()
    }
    shape, units, sampling = replace(model.shape, neighbours=None), study.units, study.sampling
    if study.evidence:
        rows = study.examples()
        if not all(
            np.allclose(own.raw(rows), study.designs[name].raw(rows)) for name, own in designs.items()
        ):
            raise ModelError(
                f"The formula '{study.spec.formula}' cannot be saved. Make its terms columns of the data."
            )
        visits = units and (units.ordered or len(units) == 2) and shared_units(study)
        if not (visits or study.needs.positions or study.needs.chain or model.margins.lacking):
            # Labels that the model does not tell apart may be ids or dates, and new rows may have others.
            shape, units = replace(shape, units=None), None
    degrees = uncertainty.degrees
    own = {field.name: getattr(study, field.name) for field in fields(study) if field.name != "evidence"}
    return {
        "recipe": fit.recipe,
        "study": own
        | {
            "designs": designs,
            "units": units,
            "sampling": sampling and [len(sampling.stratum), sampling.strata, sampling.df, sampling.uneven],
            "digest": study.digest or _digest(fit),
        },
        "margins": {
            f.name: getattr(model.margins, f.name) for f in fields(model.margins) if f.name != "design"
        },
        "association": model.association,
        "shape": shape,
        "theta": fit.theta,
        "uncertainty": Uncertainty(
            uncertainty.covariance,
            uncertainty.free,
            uncertainty.tangent,
            uncertainty.flat,
            SavedDegrees.of(fit, degrees) if callable(degrees) else degrees,
        ),
        "status": fit.status,
        "estimand": fit.estimand,
        "method": fit.method,
        "n_params": fit.n_params,
        "no_association": fit.no_association,
        "limits": {alpha: fit.limits(model.to_user[: model.margins.size], alpha) for alpha in _ALPHAS}
        if model.margins.penalised
        else None,
    }


def from_values(saved: Mapping[str, Any]) -> SavedRecord:
    """The reverse of `as_values`."""
    own, sampling = saved["study"], None
    if own["sampling"]:
        psus, strata, df, uneven = own["sampling"]
        sampling = Sampling(np.resize(np.arange(strata), psus), df, np.ones(psus), uneven)
    study = Study(**own | {"sampling": sampling, "evidence": None})
    margins = Margins(**saved["margins"], design=study.designs["margins"])
    model = Model(margins, saved["association"], saved["shape"], study.designs)
    if saved["theta"].shape != (model.size,) or saved["uncertainty"].covariance.shape != (model.size,) * 2:
        raise ValueError("the parameters do not suit the model")
    return SavedRecord(
        saved["recipe"], study, model, saved["theta"], saved["uncertainty"], saved["status"], saved
    )


def _digest(fit: Record) -> Digest:
    study, spec = fit.study, fit.study.spec
    covariates, sample = Covariates.of(study, list(study.designs)), Sample.of(study)
    weight = study.weights * (1 if fit.dropout_weights is None else fit.dropout_weights)
    nested = covariates.frame[covariates.nested].drop_duplicates().sort_values(covariates.nested)
    profiles = {}
    for name, values in covariates.frame.items():
        listed = nested[name].tolist() if name in nested else covariates.listed(name)
        if values.dtype.kind not in "iuf":
            profiles[name] = Profile(listed or values.unique().tolist(), np.nan, np.nan, {})
        else:
            points = {count: covariates.round_values(name, count) for count in (3, 5)}
            grid = listed or sorted({*_grid(covariates, name).tolist(), *points[3], *points[5]})
            profiles[name] = Profile(grid, np.average(values, weights=weight), values.std(), points)
    names = list(dict.fromkeys([*spec.keys, spec.response, *study.variables()]))
    known = set(
        map(fold, [*names, *(map(str, study.units.values) if study.units and spec.unit == "unit" else ())])
    )
    attrs = {
        kind: {
            str(k): v
            for k, v in found.items()
            if isinstance(v, str) and fold(str(k).partition("[")[0]) in known
        }
        for kind in ("labels", "nouns")
        if isinstance(found := study.heading.attrs.get(kind), Mapping)
    }
    counts = Counts(**{field.name: getattr(sample, field.name) for field in fields(Counts)})
    return Digest(counts, list(map(str, names)), attrs, profiles)


def _grid(covariates: Covariates, name: str) -> Array:
    """Even steps between round values inside the range. A covariate that enters by steps keeps their ends."""
    distinct = np.unique(covariates.frame[name])
    raw = covariates.encode(covariates.frame.iloc[[0] * len(distinct)].assign(**{name: distinct}))
    changes = np.flatnonzero(np.hstack([np.diff(x, axis=0) for x in raw.values()]).any(1))
    scale = 10.0 ** (floor(log10(np.ptp(distinct))) - 2)
    low, high = np.ceil(distinct[0] / scale) * scale, np.floor(distinct[-1] / scale) * scale
    grid = np.linspace(max(low, distinct[0]), min(high, distinct[-1]), _GRID)
    if 0 < len(changes) < MOST_LISTED_VALUES:
        ends = distinct[np.r_[0, changes, changes + 1, -1]]
        within = np.searchsorted(distinct[changes], grid) == np.searchsorted(
            distinct[changes + 1], grid, "right"
        )
        grid = np.r_[grid[within], ends]
    result: Array = grid.round().astype(distinct.dtype) if distinct.dtype.kind in "iu" else grid
    return result
