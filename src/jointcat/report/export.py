"""The notices, the ranking and the coefficients as one CSV table."""

import re

import pandas as pd

from jointcat.report.findings import findings, sentences
from jointcat.report.subject import Subject, fault
from jointcat.results.regression import Regression

_COLUMNS = (
    "table name estimate std_error lower upper p_value odds_ratio odds_ratio_lower odds_ratio_upper "
    "rank n_params llf aic delta_aic bic note"
)
# Where the list separator is a semicolon, a spreadsheet starts a new cell there whatever the quotes.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def as_csv(subject: Subject) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run gets an apostrophe in front."""
    notices = [{"table": "notices", "name": notice.kind, "note": str(notice)} for notice in subject.notices]
    notices += [{"table": "findings", "note": sentence} for sentence in sentences(findings(subject))]
    models = subject.ranking.table.rename(columns={"association": "name"})
    models = models.assign(table="ranking", note=(models["flags"] + " " + models["reason"]).str.strip())
    rows = [*notices, *models.to_dict("records"), *_coefficients("coefficients", subject.best)]
    rows += _coefficients("gee", subject.gee) if subject.gee else []
    table = pd.DataFrame(rows, columns=_COLUMNS.split()).astype({"rank": "Int64", "n_params": "Int64"})
    for name in ("name", "note"):
        table[name] = [_FORMULA.sub(r"\1'", cell) for cell in table[name].fillna("")]
    return "\ufeff" + str(table.to_csv(index=False, lineterminator="\r\n"))


def _coefficients(label: str, fit: Regression) -> list[dict[str, object]]:
    table = fit.tidy().rename(columns={"term": "name"}).assign(table=label, note="")
    if fit._record.model.margins.link == "logit":
        names = {"lower": "odds_ratio_lower", "upper": "odds_ratio_upper"}
        table = table.join(fit.odds_ratios().dropna().rename(columns=names), on="name")
    if fit._record.model.conditional:
        table.loc[table["part"] == "margins", "note"] = "Susceptible clusters only."
    if why := fault(fit):
        table["note"] = f"Do not report: {why}."
    return list(table.to_dict("records"))
