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
    forms = [f for f in (_YEAR_FIRST, _MONTH_NAME, NUMERIC_DATE) if given.head(50).str.fullmatch(f).all()]
    if not forms:
        return {}
    labels = given.drop_duplicates()
    if not labels.str.fullmatch(forms[0]).all():
        return {}
    spelt = _year_first(labels) if forms[0] == NUMERIC_DATE else dict.fromkeys(ORDERS, labels)
    zoned = bool(labels.str.fullmatch(f".*:.*{_ZONE}").any())
    found = {}
    for order, values in spelt.items():
        dates = pd.to_datetime(values, format="mixed", errors="coerce", utc=zoned)
        if dates.notna().all():
            found[order] = dates.set_axis(labels).reindex(text).set_axis(text.index)
    return found


def _year_first(labels: pd.Series) -> dict[str, pd.Series]:
    """Dates such as 31.01.24 written as 2024-01-31, under each order that leaves every month at 12 or less."""
    first, second, year, time = (part for _, part in labels.str.extract(NUMERIC_DATE).fillna("").items())
    unpadded = (first.str.len() < 2) | (second.str.len() < 2)
    if unpadded.any() and labels.str.fullmatch("[0-9]+[-.][0-9]+[-.][0-9]{2}").any():
        return {}  # such as the id 1-2-10
    century = year.map(lambda digits: "19" if digits >= "69" else "20")
    year = year.where(year.str.len() == 4, century + year)
    return {
        order: year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + time
        for order, (day, month) in zip(ORDERS, [(first, second), (second, first)], strict=True)
        if month.astype(int).max() <= 12
    }
