"""Synthetic studies whose marginal regression is known exactly, whatever their association."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

import jointcat as jc

EFFECT = 0.4
VISITS = {"cluster": "id", "unit": "visit"}


@dataclass(frozen=True)
class Truth:
    """How to draw a study of n clusters, how to state it, and the coefficient whose true value is `effect`."""

    draw: Callable[[int, np.random.Generator], pd.DataFrame]
    formula: str = "y ~ treated + visit"
    term: str = "treated"
    options: dict = field(default_factory=lambda: VISITS)
    effect: float = EFFECT
    risks: np.ndarray | None = None
    """(2, levels) those of the untreated and the treated, where their intervals are to be checked too."""


def trial(n, visits):
    person, visit = np.divmod(np.arange(n * visits), visits)
    return pd.DataFrame({"id": person, "visit": visit, "treated": person % 2})


def shared(keys, rng):
    """One standard normal for each distinct key."""
    code = np.unique(keys, return_inverse=True)[1]
    return rng.normal(size=code.max() + 1)[code]


def graded(data, predictor, loadings, rng, cuts=(0.0,)):
    """Levels with logistic margins, from noise plus each (loading, standard normal) scaled to unit variance."""
    scores = rng.normal(size=len(data)) + sum(load * z for load, z in loadings)
    uniform = special.ndtr(scores / np.sqrt(1 + sum(np.square(load) for load, _ in loadings)))
    return data.assign(y=np.digitize(predictor + special.logit(uniform), cuts))


def family(association, params, visits=4, levels=3, **options):
    """Drawn by the model itself, with a continuous covariate for the checks to test."""
    formula, keys = "y ~ treated + age", VISITS | options
    own = {"0|1": -0.4, "1|2": 0.9} if levels == 3 else {"Intercept": -0.3}
    params = own | {"treated": EFFECT, "age": 0.3} | params

    def draw(n, rng):
        data = trial(n, visits)
        data["age"] = shared(data["id"], rng)
        if "group" in keys:
            data = data.assign(eye=data["visit"] % 2, visit=data["visit"] // 2)
        return jc.simulate(
            formula, data, association=association, params=params, levels=range(levels), rng=rng, **keys
        )

    return Truth(draw, formula, options=keys)


def crossed_items(items, kept=1.0):
    """People answer items, half of which are treated. `kept` is the share of the answers that are seen."""

    def draw(n, rng):
        data = trial(n, items).rename(columns={"visit": "item"})
        data["treated"] = data["item"] % 2
        effects = [(1.0, shared(data["id"], rng)), (0.5, shared(data["item"], rng))]
        return graded(data, EFFECT * data["treated"], effects, rng)[rng.random(len(data)) < kept]

    return Truth(draw, "y ~ treated", options={"cluster": "id", "crossed": "item"})


def rare_exposure(effect, cuts=(-0.5,), both=True, **options):
    """Two eyes with a correlation of 0.8. One person in 20 is exposed, in `both` eyes or in one."""

    def draw(n, rng):
        data = trial(n, 2)
        data["treated"] = ((data["id"] % 20 == 0) & (both | (data["visit"] == 0))).astype(int)
        return graded(data, effect * data["treated"], [(2.0, shared(data["id"], rng))], rng, cuts)

    risks = np.diff(special.expit(np.r_[-np.inf, cuts, np.inf] - np.array([[0], [effect]])))
    term, options = "treated", VISITS | {"penalty": "firth"} | options
    if options.get("margins") == "nominal":
        term, effect = f"{len(cuts)}:treated", np.diff(np.log(risks[:, -1] / risks[:, 0]))[0]
    return Truth(draw, "y ~ treated", term, options, effect, risks)


def rare_given_person(effect, sd=2.5):
    """The same exposure under a random intercept. The coefficient is subject-specific, and the risks are not."""

    def draw(n, rng):
        data = trial(n, 2)
        data["treated"] = (data["id"] % 20 == 0).astype(int)
        latent = effect * data["treated"] + sd * shared(data["id"], rng) + rng.logistic(size=len(data))
        return data.assign(y=(latent > -0.5).astype(int))

    nodes, weights = special.roots_hermitenorm(80)
    risk = special.expit(0.5 + np.array([[0], [effect]]) + sd * nodes) @ weights / weights.sum()
    return Truth(
        draw, "y ~ treated + (1 | id)", "treated", {"penalty": "firth"}, effect, np.c_[1 - risk, risk]
    )


def with_dropout(truth):
    """Those at the lowest level are the most likely to leave, and more so if they are treated."""

    def draw(n, rng):
        data = truth.draw(n, rng)
        before = data.groupby("id")["y"].shift()
        leaves = rng.random(len(data)) < special.expit(-1.2 - 0.9 * before + 0.6 * data["treated"])
        return data.assign(y=data["y"].mask(leaves.groupby(data["id"]).cummax()))

    return Truth(draw, truth.formula)


def random_trends(n, rng):
    data = trial(n, 4)
    lines = [(0.7, shared(data["id"], rng)), (0.6 * data["visit"], shared(data["id"], rng))]
    return graded(
        data, -0.3 * data["visit"] + EFFECT * data["treated"] * data["visit"], lines, rng, (-0.8, 0.6)
    )


def eyes_at_visits(n, rng):
    data = trial(2 * n, 4).rename(columns={"id": "series"})
    data = data.assign(id=data["series"] // 2, eye=data["series"] % 2)
    data["treated"] = (data["id"] + data["eye"]) % 2
    factors = [(1.0, shared(data["id"], rng)), (1.4, shared(data["series"], rng))]
    return graded(data, EFFECT * data["treated"] - 0.1 * data["visit"], factors, rng)


def serial(n, rng):
    data, z = trial(n, 5), rng.normal(size=(n, 5))
    for k in range(1, 5):
        z[:, k] = 0.8 * z[:, k - 1] + 0.6 * z[:, k]
    predictor = -0.2 * data["visit"] + EFFECT * data["treated"] * data["visit"]
    return graded(data, predictor, [(3.0, z.ravel())], rng)


def unequal_sizes(n, rng):
    sizes = np.resize([2, 2, 3, 3, 4, 4, 6, 6, 12, 12, 40, 40], n)
    data = pd.DataFrame({"id": np.repeat(np.arange(n), sizes)})
    data = data.assign(visit=data.groupby("id").cumcount(), treated=data["id"] % 2)
    return graded(data, EFFECT * data["treated"] - 0.3, [(0.5, shared(data["id"], rng))], rng)


def many_units(n, rng):
    """A continuous propensity, which latent classes only approximate."""
    data = trial(n, 28)
    return graded(data, EFFECT * data["treated"] - 0.8, [(0.8, shared(data["id"], rng))], rng)


def few_exposed(n, rng):
    data = trial(n, 3).assign(treated=lambda d: (d["id"] % 10 == 0).astype(int))
    predictor = EFFECT * data["treated"] - 0.1 * data["visit"]
    return graded(data, predictor, [(0.8, shared(data["id"], rng))], rng, (-0.6, 0.7))


def stepped_wedge(n, rng):
    data = trial(n, 12)
    data["period"] = data["visit"] // 3
    data["treated"] = (data["period"] > data["id"] % 3).astype(int)
    factors = [(0.5, shared(data["id"], rng)), (0.5, shared(4 * data["id"] + data["period"], rng))]
    return graded(data, EFFECT * data["treated"] - 0.1 * data["period"], factors, rng)


def nominal(n, rng):
    data = trial(n, 3)
    data["x"] = shared(data["id"], rng)
    odds = np.exp([0 * data["x"], 1.2 * data["x"] + EFFECT * data["treated"], -1.0 * data["x"]])
    uniform = special.ndtr((shared(data["id"], rng) + rng.normal(size=len(data))) / np.sqrt(2))
    return data.assign(y=(np.cumsum(odds, axis=0)[:-1] / odds.sum(0) < uniform).sum(0))


def informative_survey(n, rng):
    """Ten strata of four PSUs, in which treated people with an event are three times as likely to be drawn."""
    data = trial(4 * n, 2)
    data["psu"] = data["id"] // 2 % 40
    factors = [(0.3, shared(data["psu"], rng)), (1.0, shared(data["id"], rng))]
    data = graded(data, EFFECT * data["treated"] - 0.1 * data["visit"], factors, rng)
    chance = np.where(data.groupby("id")["y"].transform("max") * data["treated"], 0.5, 1 / 6)
    return data.assign(weight=1 / chance, stratum=data["psu"] // 4)[
        special.ndtr(shared(data["id"], rng)) < chance
    ]


def missing_exposure(n, rng):
    """The exposure is missing for a fifth to a half of the people, by their number of events."""
    data = trial(n, 3)
    data = graded(data, EFFECT * data["treated"], [(1.0, shared(data["id"], rng))], rng)
    data["events"] = data.groupby("id")["y"].transform("sum")
    lost = special.ndtr(shared(data["id"], rng)) < 0.2 + 0.1 * data["events"]
    return data.assign(treated=data["treated"].mask(lost))


def imputed(data, rng):
    """One draw of the missing exposures from their posterior, given each person's number of events."""
    people = data.groupby("id")[["events", "treated"]].first()
    seen = people.groupby("events")["treated"].agg(["sum", "count"])
    share = pd.Series(rng.beta(seen["sum"] + 0.5, seen["count"] - seen["sum"] + 0.5), seen.index)
    drawn = (rng.random(len(people)) < people["events"].map(share)).astype(float)
    return data.assign(treated=data["treated"].fillna(data["id"].map(drawn)))


GAUSSIAN, PLACKETT = family("gaussian", {"rho": 0.5}, 3), family("odds-ratio", {"odds_ratio": 5.0}, 3)
CLASSES = {"share": 0.4, "class_odds": 0.1}
TRUTHS = {
    "8 crossed items": crossed_items(8),
    "24 crossed items, a third seen": crossed_items(24, 1 / 3),
    "Rare exposure, odds ratio 7": rare_exposure(2.0),
    "Rare exposure, odds ratio 33": rare_exposure(3.5),
    "Rare exposure in one eye": rare_exposure(2.0, both=False),
    "Rare exposure, no effect": rare_exposure(0.0, (-1.5,)),
    "Rare exposure, ordinal": rare_exposure(2.5, (-1.5, -0.5)),
    "Rare exposure, nominal": rare_exposure(2.5, (-1.5, -0.5), margins="nominal"),
    "Rare, subject-specific odds ratio 7": rare_given_person(2.0),
    "Rare, subject-specific odds ratio 148": rare_given_person(5.0),
    "Gaussian": GAUSSIAN,
    "Odds-ratio chain": PLACKETT,
    "Random trends": Truth(random_trends, "y ~ treated * visit", "treated:visit"),
    "Eyes within visits": Truth(eyes_at_visits, options=VISITS | {"group": "eye"}),
    "Serial correlation": Truth(serial, "y ~ treated * visit", "treated:visit"),
    "Clusters of 2 to 40": Truth(unequal_sizes, "y ~ treated"),
    "One cluster in ten exposed": Truth(few_exposed),
    "Stepped wedge": Truth(stepped_wedge, "y ~ treated + C(period)"),
    "Nominal, strong covariate": Truth(
        nominal, "y ~ treated + x", "1:treated", VISITS | {"margins": "nominal"}
    ),
    "Gaussian, MAR dropout": with_dropout(GAUSSIAN),
    "Odds-ratio chain, MAR dropout": with_dropout(PLACKETT),
    "L-odds": family("L-odds", CLASSES, 5, 2),
    "M-odds": family(
        "M-odds-symmetric", {"odds_ratio[1,1]": 4, "odds_ratio[1,2]": 4, "odds_ratio[2,2]": 15}, 3
    ),
    "LM-odds": family("LM-odds", CLASSES | {"odds_ratio": 3.0}, 6, 2),
    "gaussian-nested": family("gaussian-nested", {"rho": 0.3, "rho_group": 0.6}, 6, 2, group="eye"),
    "gaussian-slope": family(
        "gaussian-slope", {"sd_intercept": 1.0, "sd_slope": 0.5, "correlation": 0.0}, 4, 2, time="visit"
    ),
    "Informative survey": Truth(
        informative_survey,
        options=VISITS | {"survey": jc.Survey(weights="weight", strata="stratum", psu="psu")},
    ),
    "Imputed exposure": Truth(missing_exposure, "y ~ treated"),
    "Clusters of 28": Truth(many_units, "y ~ treated"),
}
