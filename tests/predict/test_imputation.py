from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jointcat as jc
from tests.support.leaving_trial import FORMULA, KEYS, fitted, scores_trial


def wide(frames):
    return np.array([frame["y"].to_numpy().reshape(-1, 3) for frame in frames])


def test_at_random_rubins_rules_give_the_likelihoods_risks_and_errors():
    fit = fitted()
    risks = wide(fit.impute(200))[..., 2].reshape(200, -1, 2).mean(1)
    error = np.sqrt((risks * (1 - risks) / 200).mean(0) + risks.var(0, ddof=1))
    likelihood = fit.with_covariance("model").marginal_probabilities("arm", at={"t": 2})
    # The Monte Carlo error of 200 imputations is about 5% of a standard error.
    assert (abs(risks.mean(0) - likelihood["estimate"]) < 0.2 * error).all()
    np.testing.assert_allclose(error, likelihood["std_error"], rtol=0.12)


def test_at_random_the_pooled_ordinal_fit_is_the_likelihoods():
    fit = fitted(3)
    pooled = jc.pool(jc.gee(FORMULA, frame, **KEYS) for frame in fit.impute(15))
    names = pooled.params.index
    assert ((pooled.params - fit.params[names]) / fit.bse[names]).abs().max() < 0.5


def test_the_strategies_agree_in_the_reference_arm_and_shrink_the_effect_in_the_other():
    fit = fitted(3)
    mar, jump, copy = (
        wide(fit.impute(8, strategy, arm="arm", reference=0))
        for strategy in ("mar", "jump-to-reference", "copy-reference")
    )
    assert (mar[:, ::2] == jump[:, ::2]).all() and (mar[:, ::2] == copy[:, ::2]).all()
    assert mar[:, 1::2, 2].mean() < copy[:, 1::2, 2].mean() < jump[:, 1::2, 2].mean()


@pytest.mark.parametrize("strategy", ["mar", "jump-to-reference", "copy-reference"])
@pytest.mark.parametrize("shift", [0, 1])
def test_ordinal_draws_follow_normal_scores_that_are_conditioned_by_hand(strategy, shift):
    fit, data = fitted(3, 20_000), scores_trial(20_000, 3)[0]
    y = data["y"].to_numpy().reshape(-1, 3)
    drawn = wide(fit.impute(2, strategy, arm="arm", reference=0, shift={1: shift}))
    for last in (0, 1):
        own = np.isnan(y[:, last + 1]) & (y[:, : last + 1] == 2).all(1) & (np.arange(len(y)) % 2 == 1)
        arm = {"mar": [1, 1, 1], "copy-reference": [0, 0, 0]}.get(strategy, np.arange(3) <= last)
        margins = fit.predict(pd.DataFrame({"t": range(3), "arm": np.array(arm, int)})).to_numpy()
        cuts = special.ndtri(np.c_[np.zeros(3), margins.cumsum(1)[:, :2], np.ones(3)])
        u, rho = np.linspace(-7, 7, 281), fit.params["rho"]
        given = np.diff(special.ndtr((cuts[..., None] - np.sqrt(rho) * u) / np.sqrt(1 - rho)), axis=1)
        joint = np.einsum("au,bu,cu,u->abc", *given, stats.norm.pdf(u))

        def shifted(p):
            return np.diff(
                special.expit(special.logit(p.cumsum()[:2] / p.sum()) - shift), prepend=0, append=1
            )

        second = shifted(joint[2].sum(1)) if last == 0 else np.eye(3)[2]
        expected = sum(second[b] * shifted(joint[2, b]) for b in range(3))
        found = np.bincount(drawn[:, own, 2].astype(int).ravel(), minlength=3)
        np.testing.assert_allclose(found / found.sum(), expected, atol=3.5 * np.sqrt(0.25 / found.sum()))


def test_jumping_to_reference_recovers_a_truth_that_imputing_at_random_misses():
    data, y, z, seen = scores_trial(6000, 4, seed=1)
    untreated = (special.logit(special.ndtr(z))[..., None] > np.array([-1, 0, 1])).sum(-1)
    truth = np.where(seen, y, untreated)[1::2, 2].mean()
    fit = jc.fit(FORMULA, data, association="gaussian", **KEYS)
    jump = wide(fit.impute(3, "jump-to-reference", arm="arm", reference=0))[:, 1::2, 2].mean()
    mar = wide(fit.impute(3))[:, 1::2, 2].mean()
    assert abs(jump - truth) < 0.03 and abs(mar - y[1::2, 2].mean()) < 0.03 and truth - mar > 0.1


def test_a_nominal_shift_moves_every_level_against_the_reference():
    data = scores_trial(3000, 3)[0]
    fit = jc.fit("y ~ arm + t", data, association="M-odds", margins="nominal", reference=1, **KEYS)
    own = (data["y"].isna() & (data["y"].shift() == 2) & (data["arm"] == 1)).to_numpy()
    plain, moved = (
        np.bincount(
            np.concatenate([frame["y"][own] for frame in fit.impute(12, arm="arm", shift={1: d})]).astype(int)
        )
        for d in (0, -1)
    )
    np.testing.assert_allclose(np.log(moved / moved[1] * plain[1] / plain), [-1, 0, -1], atol=0.15)


def test_gaps_are_not_shifted_and_nothing_seen_changes():
    data = scores_trial(300, 2)[0]
    gap = (data["t"] == 1) & data["y"].shift(-1).notna() & (data["id"] % 3 == 0)
    data = data.assign(y=data["y"].mask(gap)).set_axis(data.index[::-1])
    fit, gap = jc.fit(FORMULA, data, association="odds-ratio", **KEYS), gap.to_numpy()
    [plain] = fit.impute(1)
    [moved] = fit.impute(1, "copy-reference", arm="arm", reference=0, shift={0: 40, 1: -40})
    left = data["y"].isna() & ~gap
    assert moved["y"][gap].equals(plain["y"][gap]) and (moved["y"][left] == 1 - data["arm"][left]).all()
    pd.testing.assert_frame_equal(moved.assign(y=moved["y"].where(data["y"].notna())), data)
    assert all(frame["y"].equals(data["y"].fillna(0)) for frame in fit.impute(2, level=0))


@pytest.mark.parametrize("kind", ["ordered", "bool", "int"])
def test_missed_visits_get_rows_in_the_datas_own_types(kind):
    data = scores_trial(200, 2)[0].dropna().assign(site=lambda d: "s" + (d["id"] % 3).astype(str))
    labels = pd.Categorical.from_codes(data["y"].astype(int), ["well", "ill"], ordered=True)
    data = data.assign(y=labels if kind == "ordered" else data["y"].astype(kind))
    data["baseline_only"] = data["id"].where(data["t"] == 0)
    fit = jc.fit(FORMULA, data, association="odds-ratio", **KEYS)
    [frame] = fit.impute(1)
    pd.testing.assert_frame_equal(frame[: len(data)], data.reset_index(drop=True))
    assert set(zip(frame["id"], frame["t"], strict=True)) == set(product(range(200), range(3)))
    assert (frame["site"] == "s" + (frame["id"] % 3).astype(str)).all() and (
        frame["arm"] == frame["id"] % 2
    ).all()
    assert frame["baseline_only"].count() == 200 and fit.refit(frame).nobs == 600


def test_someone_never_seen_is_imputed_and_someone_without_covariates_is_not():
    data = scores_trial(200, 2)[0].astype({"arm": float})
    data.loc[data["id"] == 0, "y"] = np.nan
    data.loc[data["id"] == 1, ["y", "arm"]] = np.nan
    data.loc[data["y"].isna() & (data["id"] > 1), "arm"] = np.nan
    [frame] = jc.fit(FORMULA, data, association="odds-ratio", **KEYS).impute(1, arm="arm", shift={1: 1})
    assert frame["y"].isna().equals(frame["id"] == 1) and frame["arm"].isna().equals(frame["id"] == 1)


def test_each_copy_of_a_weighted_cluster_has_its_own_draws():
    data = scores_trial(100, 2)[0].dropna().assign(w=20)
    [frame] = jc.fit(FORMULA, data, association="odds-ratio", weights="w", **KEYS).impute(1)
    assert len(frame) == 6000 and frame["id"].nunique() == 2000 and (frame["w"] == 1).all()
    patterns = frame.pivot(index="id", columns="t", values="y").value_counts()
    assert (patterns % 20 > 0).any()


def test_the_seed_decides_and_more_imputations_begin_alike():
    fit = fitted()
    assert (wide(fit.impute(2, rng=3)) == wide(fit.impute(3, rng=3))[:2]).all()
    assert (wide(fit.impute(2, rng=3)) != wide(fit.impute(2, rng=4))).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 0}, "whole number"),
        ({"strategy": "j2r"}, "strategy must be"),
        ({"strategy": "copy-reference", "arm": "arm"}, "needs reference="),
        ({"strategy": "copy-reference", "reference": 0}, "give arm="),
        ({"strategy": "copy-reference", "arm": "arm", "reference": 7}, "not among"),
        ({"strategy": "copy-reference", "arm": "id", "reference": 0}, "not a column that the fitted"),
        ({"shift": {1: 1}}, "give arm="),
        ({"shift": 1, "arm": "arm"}, "log odds by arm"),
        ({"shift": {1: np.nan}, "arm": "arm"}, "finite"),
        ({"shift": {"drug": 1}, "arm": "arm"}, "not among"),
        ({"level": 0, "shift": {1: 1}}, "takes no strategy or shift"),
        ({"level": 5}, "not among"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(jc.JointcatError, match=message):
        fitted().impute(**options)


def test_fits_that_cannot_impute_say_so():
    data = scores_trial(200, 2)[0]
    mnar = {"dropout": "mnar", "constraints": ["dropout:current = 0"]}
    with pytest.raises(jc.ModelError, match="missing at random"):
        jc.fit(FORMULA, data, association="odds-ratio", **mnar, **KEYS).impute()
    seen = data.dropna().assign(day=lambda d: d["t"] + d["id"] % 7 / 10)
    with pytest.raises(jc.DataError, match="needs 'day' there"):
        jc.fit("y ~ arm + day", seen, association="odds-ratio", **KEYS).impute()
    with pytest.raises(jc.DataError, match="No response is empty"):
        jc.fit("y ~ arm", seen[seen["t"] < 1 + seen["id"] % 2], cluster="id", association="gaussian").impute()
    independent = jc.fit(
        FORMULA, data[data["t"] < 2].assign(y=lambda d: d["id"] % 3 // 2), association="I", **KEYS
    )
    with pytest.warns(jc.DistortedMarginsWarning, match="ignore a cluster's own responses"):
        independent.impute(1)
