"""Formulas as R's users write them, refused with the spelling that works here."""

import re

from jointcat.data.expressions import TEXT, with_backticks, without_backticks
from jointcat.errors import ModelError

MIXED = "Terms such as (1 | id) are for jc.mixed (jointcat mixed), whose effects are subject-specific."
_NAME = r"[\w.]+"
_RENAMED = {
    **dict.fromkeys(("factor", "as.factor", "ordered", "as.ordered"), "C"),
    **{name: f"np.{name}" for name in ("sqrt", "log1p", "floor", "sign", "sin", "cos", "tanh")},
    "ceiling": "np.ceil",
    "ifelse": "np.where",
    "pmin": "np.minimum",
    "pmax": "np.maximum",
}
_SPLINE = "cr({x}, df=3, constraints='center') for a natural spline, or bs({x}, df=4)"
_REWRITTEN = {
    "relevel": "C({x}, Treatment({level}))",
    "c": "a list, such as [1, 2]",
    "cut": "C(np.digitize({x}, [40, 60])), with your own cut points",
    "interaction": "a:b",
    **dict.fromkeys(("as.numeric", "as.integer"), "I({x}.astype(float))"),
    **dict.fromkeys(("ns", "rcs", "s"), _SPLINE),
    "cluster": "cluster='{x}' (--cluster {x}), outside the formula",
    "offset": "offset= (--offset) with a column of the data, outside the formula",
}
_CALL = re.compile(rf"{TEXT}|(?<![\w.])({_NAME})\(")


def require_terms(terms: str) -> None:
    """Refuse random effects and R's functions in a right-hand side."""
    text = without_backticks(terms)
    if re.search(r"(^|[-+*:(])\s*\.\s*($|[-+*:)^])", re.sub(TEXT, "", text)):
        raise ModelError(
            "R's '.' for all other columns is not known here. List the terms, as in 'y ~ age + sex'."
        )
    if effects := re.findall(rf"(?:^|\+)\s*\(([\w. +*]+)\|\|?\s*({_NAME}(?:\s*[/:]\s*{_NAME})*)\s*\)", text):
        raise ModelError(f"'{terms}' has random effects. {MIXED} {_clustering(effects)}")
    calls = [match for match in _CALL.finditer(text) if match[1]]
    for call in calls:
        if call[1] in _REWRITTEN:
            arguments = text[call.end() :]
            x = re.search(rf"({_NAME})(?![\w.(])", arguments)
            level = re.match(rf"[^,]*,\s*(?:ref\s*=\s*)?({TEXT}|[0-9.]+)", arguments)
            spelling = _REWRITTEN[call[1]].format(
                x=x[1] if x else "x", level=level[1] if level else "'level'"
            )
            raise ModelError(f"R's {call[1]}() is not known here. Write {with_backticks(spelling)}.")
    if known := [call[1] for call in calls if call[1] in _RENAMED]:
        spelling = _CALL.sub(lambda call: f"{_RENAMED[call[1]]}(" if call[1] in _RENAMED else call[0], text)
        raise ModelError(f"R's {known[0]}() is not known here. Write '{with_backticks(spelling)}'.")


def require_response(response: str, terms: str) -> None:
    """Refuse R's ways to say that a response is a factor, or counts events."""
    text = without_backticks(response)
    if factor := re.fullmatch(rf"(?:C|(?:as\.)?(?:factor|ordered))\(\s*({_NAME})\s*(?:,.*)?\)", text):
        raise ModelError(
            f"The response is always categorical, so write '{with_backticks(factor[1])} ~ {terms}'. "
            "Give the order of its levels with levels= (--levels)."
        )
    if counts := re.fullmatch(
        rf"cbind\(\s*({_NAME})\s*,\s*(.*?)\s*\)|({_NAME})\s*\|\s*trials\(({_NAME})\)", text
    ):
        events, failures, trials = counts[1] or counts[3], counts[2], counts[4]
        if failures and (total := re.fullmatch(rf"({_NAME})\s*-\s*{re.escape(events)}", failures)):
            trials = total[1]
        if trials == "1":
            raise ModelError(
                with_backticks(f'A response of 0 or 1 stands alone: write "{events} ~ {terms}".')
            )
        mend = f"trials='{trials}' (--trials {trials})"
        if not trials:
            mend = f"trials= (--trials), the name of a column that holds {events} + {failures}"
        raise ModelError(
            with_backticks(f'For events out of trials, write "{events} ~ {terms}" and give {mend}.')
        )


def _clustering(effects: list[tuple[str, str]]) -> str:
    """The arguments that stand for terms such as (1|id) and (1|id/eye)."""
    names = max((re.split(r"\s*[/:]\s*", grouping) for _, grouping in effects), key=len)
    if len(effects) == 1 and ":" in effects[0][1]:
        advice = f"cluster={names} (--cluster {','.join(names)})."
    elif len(names) > 1:
        advice = f"cluster='{names[0]}' and group='{names[1]}' (--cluster {names[0]} --group {names[1]})."
    elif len({grouping for _, grouping in effects}) > 1:
        advice = "the outer column as cluster= (--cluster), and one that is nested in it as group= (--group)."
    else:
        advice = f"cluster='{names[0]}' (--cluster {names[0]})."
    if any(varying.strip() != "1" for varying, _ in effects):
        advice += " For a random slope in time, use association='gaussian-slope' with time= (--time)."
    return f"For population-averaged effects, leave them out and give {with_backticks(advice)}"
