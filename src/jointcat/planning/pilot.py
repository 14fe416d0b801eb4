"""What a pilot's fit says of the trial to come."""

from jointcat.arrays import Array
from jointcat.errors import ModelError, Notice, listing
from jointcat.results.regression import Regression


def pilot_icc(fit: Regression) -> float:
    """Its one ICC."""
    _require_ordered(fit)
    record = fit._record
    if record.estimand.given and not record.model.association.linked:
        raise ModelError(
            f"The pilot's ICC is what is left given the {record.estimand.given}, and a trial planned on it would be "
            "too small. Fit the pilot with gee()."
        )
    table = fit.icc()
    if len(table) > 1:
        raise ModelError(
            f"The pilot has two ICCs: {listing(table.index)}. If its groups are the periods, give "
            "icc=fit.icc()['estimate']. Otherwise fit it without group=."
        )
    estimate, upper = table[["estimate", "upper"]].iloc[0]
    if not estimate > 0:
        raise ModelError(
            f"The pilot's ICC is {estimate:.3g}, with an upper limit of {upper:.3g}. A trial planned on no "
            "correlation would be too small if there is some, so give icc= as a number."
        )
    return float(estimate)


def pilot_control(fit: Regression) -> tuple[Array, list[Notice]]:
    """Its risk, or its levels' probabilities, averaged over its rows."""
    _require_ordered(fit)
    notices = [Notice(notice.kind, f"In the pilot: {notice}") for notice in fit.notices]
    if variables := fit._record.study.variables(["margins"]):
        text = (
            f"The control probabilities are the pilot's, averaged over all values of {listing(variables)}. If some "
            "of it was treated, give control=fit.marginal_probabilities(at={...}, over='data')['estimate']."
        )
        notices.append(Notice("pilot-averaged", text))
    return fit.marginal_probabilities(over="data")["estimate"].to_numpy(), notices


def _require_ordered(fit: Regression) -> None:
    if fit._record.study.spec.margins == "nominal" and len(fit.levels) > 2:
        raise ModelError("The pilot's response is nominal, but power is for binary and ordinal responses.")
