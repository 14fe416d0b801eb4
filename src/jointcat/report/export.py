"""The findings, notices, effects, ranking and coefficients as one CSV table."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jointcat.inference.coefficients import effect_sizes, measure, parameter_table
from jointcat.inference.record import Record
from jointcat.render.phrases import joined
from jointcat.report.effects import Effects
from jointcat.report.methods import fault
from jointcat.report.subject import Subject

_COLUMNS = (
    "table name estimate std_error lower upper p_value odds_ratio odds_ratio_lower odds_ratio_upper "
    "rank n_params llf aic delta_aic bic note"
)
# Where the list separator is a semicolon, a spreadsheet starts a new cell there whatever the quotes.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def as_csv(subject: Subject, findings: Sequence[str], tables: Mapping[str, pd.DataFrame]) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run gets an apostrophe in front."""
    rows: list[dict[str, Any]] = [{"table": "findings", "note": sentence} for sentence in findings]
    rows += [{"table": "notices", "name": notice.kind, "note": str(notice)} for notice in subject.notices]
    for label, own in tables.items():
        # The columns before the estimate say what each row is.
        names = own.columns[: own.columns.get_loc("estimate")]
        for row in own.to_dict("records"):
            name = ", ".join(f"{key} = {joined(row[key])}" for key in names if row[key] != "")
            rows.append(row | {"table": label, "name": name, "note": row["over"]})
    for row in reported_effects(subject):
        rows.append(
            row
            | {"table": "effects", "name": f"{row['covariate']}, {row['comparison']}", "note": row["measure"]}
        )
    models = subject.ranking.table.rename(columns={"association": "name"})
    reasons = models["reason"]
    rows += models.assign(table="ranking", note=(models["flags"] + " " + reasons).str.strip()).to_dict(
        "records"
    )
    rows += _coefficients("coefficients", subject.fit)
    rows += _coefficients("gee", subject.ranking.gee) if subject.ranking.gee else []
    table = pd.DataFrame(rows, columns=_COLUMNS.split()).astype({"rank": "Int64", "n_params": "Int64"})
    for name in ("name", "note"):
        table[name] = [_FORMULA.sub(r"\1'", cell) for cell in table[name].fillna("")]
    return "\ufeff" + str(table.to_csv(index=False, lineterminator="\r\n"))


def effect_rows(effects: Effects) -> list[dict[str, Any]]:
    """Each comparison in words, with its numbers."""
    return [
        {
            "covariate": effects.words.name(effect.compared.name),
            "comparison": effect.comparison(row),
            "measure": effects.measure,
            **dict(zip(("estimate", "lower", "upper", "p_value"), row.size, strict=False)),
        }
        for effect in effects.covariates
        for row in effect.rows
    ]


def reported_effects(subject: Subject) -> list[dict[str, Any]]:
    """The `effect_rows` of an analysis, if it has findings."""
    return [] if fault(subject.fit) else effect_rows(subject.effects)


def _coefficients(label: str, fit: Record) -> list[dict[str, Any]]:
    table = parameter_table(fit).rename_axis("name").reset_index().assign(table=label, note="")
    if measure(fit) == "odds_ratio":
        names = {"lower": "odds_ratio_lower", "upper": "odds_ratio_upper"}
        table = table.join(
            effect_sizes(fit).drop(columns="p_value").dropna().rename(columns=names), on="name"
        )
    if not fit.estimand.marginal:
        table.loc[table["part"] == "margins", "note"] = f"Effects {fit.estimand.among()} only."
    table.loc[table["name"].isin(fit.status.separated), "note"] = "Do not report: it has no finite estimate."
    if why := fault(fit):
        table["note"] = f"Do not report: {why}."
    return list(table.to_dict("records"))
