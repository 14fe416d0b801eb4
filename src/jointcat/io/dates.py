"""Columns of text to dates, by the order of day and month that the file's own dates show."""

import pandas as pd

from jointcat.io.spelling import NUMERIC_DATE

ORDERS = ("day-first", "month-first")
_TIME = r"(?:[ T][0-9]{1,2}:[0-9:.]+(?: ?[AP]M)?)?"
_ZONE = "(?:Z|[-+][0-9]{2}:?[0-9]{2})"
_YEAR_FIRST = rf"[12][0-9]{{3}}[-./][0-9]{{1,2}}[-./][0-9]{{1,2}}{_TIME}{_ZONE}?"
_MONTH_NAME = (
    rf"(?:[0-9]{{1,2}}[- ]?[A-Za-z]{{3,9}}|[A-Za-z]{{3,9}} [0-9]{{1,2}},)[- ]?(?:[0-9]{{2}}){{1,2}}{_TIME}"
)


def readings(text: pd.Series) -> dict[str, pd.Series]:
    """The column as dates, under each order that makes a date of every cell. NaN is missing."""
    given = text.dropna()
    form = next(
        (f for f in (_YEAR_FIRST, _MONTH_NAME, NUMERIC_DATE) if given.head(50).str.fullmatch(f).all()), None
    )
    if form is None or not (labels := given.drop_duplicates()).str.fullmatch(form).all():
        return {}
    spelt = dict.fromkeys(ORDERS, labels)
    if form == NUMERIC_DATE:
        part = labels.str.extract(form).fillna("")
        if labels.str.fullmatch("[0-9]+[-.][0-9]+[-.][0-9]{2}").any() and (part[[0, 1]].map(len) < 2).any(
            axis=None
        ):
            return {}  # such as the id 1-2-10
        year = part[2].where(part[2].str.len() == 4, part[2].map(lambda y: ("19" if y >= "69" else "20") + y))
        spelt = {
            order: year + "-" + part[month].str.zfill(2) + "-" + part[1 - month].str.zfill(2) + part[3]
            for order, month in zip(ORDERS, (1, 0), strict=True)
            if part[month].astype(int).max() <= 12
        }
    zoned = bool(labels.str.fullmatch(f".*:.*{_ZONE}").any())
    found = {}
    for order, values in spelt.items():
        dates = pd.to_datetime(values, format="mixed", errors="coerce", utc=zoned)
        if dates.notna().all():
            found[order] = dates.set_axis(labels).reindex(text).set_axis(text.index)
    return found
