"""Seeded synthetic problems, from the well-behaved to the hopeless."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jointcat.data.prepare import prepare
from jointcat.data.specification import Specification
from jointcat.model.joint import Model
from jointcat.model.registry import resolve

ANY = ["I", "N", "N-marginal", "L", "L3", "D", "NL", "ND", "M", "NM", "LM", "NLM", "saturated"]
ANY += ["L-odds", "L3-odds", "M-odds", "M-odds-symmetric", "LM-odds", "NL-odds", "NM-odds"]
ORDINAL = ["gaussian", "odds-ratio", "gaussian-ar1", "gaussian-nested", "gaussian-slope", "M-odds-uniform"]
BINARY = ["M2", "NM2"]


@dataclass(frozen=True)
class Problem:
    formula: str
    data: pd.DataFrame
    options: dict
    association: str
    truth: dict | None
    """The generating parameters by name, where the fitted model is the true one."""
    description: str


def random_values(model, rng):
    """Association parameters from independence to near the extremes."""
    p = model.shape.frequencies

    def ratios(slot):
        kept = rng.uniform(-0.1, 0.9)
        pairs = np.ravel(1 - kept + np.diag(kept / p[1:]))
        if len(slot.tags) == len(pairs):
            return np.maximum(
                pairs ** {"tau13": 0.7, "tau123": 2}.get(slot.name, 1) if kept > 0 else pairs, 0.05
            )
        return np.exp(rng.normal(0.1, 0.1, len(slot.tags)))

    draw = {
        "nu": lambda slot: rng.uniform(0.15, 1, 1),
        "share": lambda slot: rng.dirichlet(np.full(len(slot.tags) + 1, 1.5))[:-1],
        "kappa": lambda slot: rng.uniform(0, 1.2, len(slot.tags)) ** 2,
        "xi": lambda slot: np.exp(rng.normal(0.3, 1.2, len(slot.tags))),
        "rho": lambda slot: rng.uniform(0, 0.95, len(slot.tags)),
        "rho_group": lambda slot: rng.uniform(0, 0.95, 1),
        "odds_ratio": lambda slot: np.exp(rng.normal(1.5, 1.5, len(slot.tags))),
        "class_odds": lambda slot: np.exp(rng.normal(-1.5, 1.5, len(slot.tags))),
        "decay": lambda slot: rng.uniform(0, 1.5, 1),
        "sd_intercept": lambda slot: np.exp(rng.normal(0, 0.6, 1)),
        "sd_slope": lambda slot: np.exp(rng.normal(-0.7, 0.6, 1)) / model.shape.times[1],
        "correlation": lambda slot: rng.uniform(-0.8, 0.8, 1),
    }
    values = {name: draw.get(name, ratios)(term.slot) for name, term in model.terms.items()}
    if "rho_group" in values:
        values["rho"], values["rho_group"] = np.sort([values["rho"], values["rho_group"]], axis=0)
    return values


def is_valid(model, theta, blocks, tolerance=0.0):
    within = (model.limits[0] <= theta).all() and (theta <= model.limits[1]).all()
    conditions = (c for block in model.sized(blocks) for c in model.at(theta, block).conditions())
    return within and all((c.value >= -tolerance).all() for c in conditions)


def generate(seed):
    rng = np.random.default_rng([9, seed])
    f = int(rng.choice([2, 2, 2, 3, 3, 4]))
    margins = str(rng.choice(["cumulative", "cumulative", "adjacent", "nominal"])) if f > 2 else "cumulative"
    link = str(rng.choice(["logit", "probit", "cloglog"])) if margins == "cumulative" else "logit"
    codes = ANY + ORDINAL * (margins != "nominal") + BINARY * (f == 2)
    fitted = str(rng.choice(codes))
    true = fitted if rng.random() < 0.6 else str(rng.choice(codes))
    true = "L" if {fitted, true} == {"gaussian-nested", "saturated"} else true
    q = int(rng.choice([2, 3, 4, 5, 7, 12] if f == 2 else [2, 3, 4, 5]))
    q = min(q, 5 - f + (f > 2)) if "saturated" in (fitted, true) else q
    q = (
        max(q, 3)
        if {"gaussian-nested", "gaussian-slope"} & {fitted, true} and "saturated" not in (fitted, true)
        else q
    )
    n = int(10 * 500 ** (rng.random() ** 1.5))

    data = pd.DataFrame({"id": np.repeat(np.arange(n), q), "t": np.tile(np.arange(q), n)})
    scale = 10.0 ** rng.uniform(-6, 6)
    x = rng.normal(size=n * q) if rng.random() < 0.5 else np.repeat(rng.normal(size=n), q)
    data["x"] = scale * (x + rng.choice([0, 0, 100]))
    data["g"] = np.repeat(np.arange(n) % 3 == 0, q).astype(int)
    formula = "y ~ " + str(rng.choice(["1", "g", "x", "x + g", "x + g + t", "g + C(t)"]))
    options = {"cluster": "id", "unit": "t", "margins": margins, "link": link, "levels": list(range(f))}
    if "gaussian-nested" in (fitted, true) or (
        q > 3 and "saturated" not in (fitted, true) and rng.random() < 0.1
    ):
        data["eye"], options["group"] = (data["t"] >= q // 2).astype(int), "eye"
    if "odds" in fitted and rng.random() < 0.3:
        data["day"], options["time"] = 30 * (data["t"] + rng.uniform(0, 0.8, len(data))), "day"

    affected = rng.choice([0.02, 0.1, 0.3, 0.5, 0.9])
    frequencies = np.r_[1 - affected, affected * rng.dirichlet(np.full(f - 1, 4))]
    data["y"] = np.r_[np.arange(f), rng.choice(f, n * q - f, p=frequencies)]
    association = resolve(true)
    study = prepare(Specification(formula, **options), data, association.needs)
    model = Model.of(study, association)
    flat = model.margins.flat(frequencies)
    slopes = rng.normal(0, rng.choice([0.1, 0.4, 1.0]), len(flat)) * (np.array(model.margins.columns) > 0)
    strong, none = model.theta(flat + slopes, random_values(model, rng)), model.theta(flat, {})
    retreats = (none + kept * (strong - none) for kept in np.r_[0.8 ** np.arange(30), 0])
    theta = next(theta for theta in retreats if is_valid(model, theta, study.blocks))
    y = np.empty(len(data))
    for block in study.arrange(data, collapse=False).clusters.blocks:
        state = model.at(theta, block)
        y[block.row] = model.kernel.draw(state.mu, state.values, block, rng)
    truth = dict(zip(model.names, model.natural(theta)[0], strict=True)) if true == fitted else None

    trouble = str(
        rng.choice(
            ["none", "separation", "empty level", "missing", "very missing"], p=[0.5, 0.1, 0.1, 0.2, 0.1]
        )
    )
    if trouble == "separation":
        y, truth = np.where(data["g"] == 1, 0, y), None
    elif trouble == "empty level":
        y, options["levels"] = y + (y > 0), list(range(f + 1))
        truth = truth if f == 2 else None
    elif trouble != "none":
        y[rng.random(len(y)) < (0.15 if trouble == "missing" else 0.6)] = np.nan
    description = f"{fitted} on {true}, {n} x {q}, {f} levels, {margins} {link}, {formula}"
    description += f", events {affected}, {trouble}" + "".join(
        f", {k}" for k in ("group", "time") if k in options
    )
    return Problem(formula, data.assign(y=y), options, fitted, truth, description)
