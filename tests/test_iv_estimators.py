"""Identities and invariances of 2SLS, the bounds and their kin, and a little of their benchmark."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import super_dummy as sd
from super_dummy.iv.averages.distribution import contrast_weights, fit_response_weights
from super_dummy.scores.aipw import fit_scores
from super_dummy.study.reading import read_study

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}
DESIGN = {"weights": "weight", "strata": "stratum", "cluster": "cluster"}
TRIAL = sd.simulate_trial(1500, clusters=300, strata=3, weighted=True, attrition="outcome")
BENCHMARK = runpy.run_path(str(Path(__file__).parent / "benchmarks" / "iv_coverage.py"))


def effects(estimator, trial, **options):
    fit = estimator(trial, **ROLES, **DESIGN, **options)
    return (
        np.r_[fit.lower, fit.upper, fit.std_errors]
        if estimator is sd.attrition_bounds
        else fit.tidy().iloc[:, :2]
    )


@pytest.mark.parametrize(
    "estimator", [sd.tsls, sd.attrition_bounds, sd.quantile_effects, sd.partially_linear]
)
@pytest.mark.parametrize(
    ("change", "factor"),
    [
        ({"y": TRIAL.y * 1e-9}, 1e-9),
        ({"y": TRIAL.y * 1e9}, 1e9),
        ({"y": TRIAL.y + 1e9}, 1),
        ({"weight": TRIAL.weight * 1e-12}, 1),
        ({"z": 1 - TRIAL.z}, 1),
        ({"d": TRIAL.d.map({0: "No", 1: " yes"}), "cluster": "c" + TRIAL.cluster.astype(str)}, 1),
    ],
)
def test_same_answer_as_the_clean_input(estimator, change, factor):
    found, clean = effects(estimator, TRIAL.assign(**change)), effects(estimator, TRIAL)
    np.testing.assert_allclose(found / factor, clean, rtol=1e-4)


def test_tsls_is_the_textbook_sandwich():
    trial = TRIAL.dropna().assign(site=lambda t: pd.Categorical(t.index % 7), z2=lambda t: t.z * t.x1)
    fit = sd.tsls(trial, "y", "d", ["z", "z2"], covariates=["x0", "site"], **DESIGN)
    root = np.sqrt(trial[["weight"]].to_numpy())
    controls = np.c_[trial.x0, pd.get_dummies(trial.site), pd.get_dummies(trial.stratum, drop_first=True)]
    x, z, y = (
        root * np.c_[trial.d, controls],
        root * np.c_[trial.z, trial.z2, controls],
        root[:, 0] * trial.y.to_numpy(),
    )
    fitted = z @ np.linalg.lstsq(z, x)[0]
    loadings = fitted @ np.linalg.inv(fitted.T @ fitted)
    beta = y @ loadings
    totals = pd.Series(loadings[:, 0] * (y - x @ beta)).groupby(trial.cluster.to_numpy()).sum()
    (n, k), g = x.shape, len(totals)
    error = np.sqrt((totals**2).sum() * g / (g - 1) * (n - 1) / (n - k))
    np.testing.assert_allclose([fit.estimate, fit.std_error], [beta[0], error], rtol=1e-9)


def test_tsls_jackknife_leaves_each_cluster_out():
    trial = sd.simulate_trial(400, clusters=12)
    fit = sd.tsls(trial, "y", "z", covariates=["x0"], cluster="cluster")
    without = [sd.tsls(trial[trial.cluster != g], "y", "z", covariates=["x0"]).estimate for g in range(12)]
    error = np.sqrt(11 / 12 * ((np.array(without) - fit.estimate) ** 2).sum())
    np.testing.assert_allclose(fit.std_error, error, rtol=1e-3)
    assert sd.Result.from_dict(fit.to_dict()).conf_int() == fit.conf_int()
    assert fit.related["stata"].std_error < fit.std_error


def test_tsls_counts_what_it_drops_and_refuses_what_it_cannot_identify():
    gappy = TRIAL.assign(x0=TRIAL.x0.where(TRIAL.index >= 100))
    fit = sd.tsls(gappy, **ROLES, covariates=["x0"])
    assert fit.n_obs - fit.n_missing == len(gappy.dropna()) and "complete cases" in fit.estimand
    assert fit.details["left_out"] == {"missing covariate": TRIAL.y[:100].count()}
    with pytest.raises(ValueError, match="instrument 'z' does not vary"):
        sd.tsls(TRIAL, **ROLES, strata="cluster")


def test_a_first_stage_of_zero_is_explained():
    flat = pd.DataFrame({"z": [0, 0, 1, 1] * 50, "d": [0, 1] * 100, "y": np.sin(np.arange(200))})
    fit, bounds = sd.tsls(flat, **ROLES), sd.attrition_bounds(flat, **ROLES)
    assert np.isnan(fit.estimate) and "first stage is zero" in fit.notes[0]
    assert bounds.conf_int() == (-np.inf, np.inf) and "no such compliers" in bounds.notes[0]
    with pytest.raises(ValueError, match="No compliers"):
        sd.quantile_effects(flat, **ROLES)


def test_whole_weights_act_as_repeated_rows():
    trial = TRIAL.assign(count=1 + TRIAL.index % 3)
    weighted = sd.attrition_bounds(trial, **ROLES, weights="count", cluster="cluster")
    repeated = sd.attrition_bounds(trial.loc[trial.index.repeat(trial["count"])], **ROLES, cluster="cluster")
    np.testing.assert_allclose(weighted.tidy(), repeated.tidy())


def test_bounds_mirror_when_the_treatment_is_flipped():
    bounds, flipped = (
        sd.attrition_bounds(t, **ROLES, **DESIGN) for t in (TRIAL, TRIAL.assign(d=1 - TRIAL.d))
    )
    np.testing.assert_allclose(bounds.conf_int(), -np.array(flipped.conf_int())[::-1])


def test_manski_holds_the_truth_when_treatments_are_missing_too():
    trial = sd.simulate_trial(20_000, compliance=0.9)
    truth = trial.query("type == 'complier'").eval("(y1 > 0) * 1 - (y0 > 0) * 1").mean()
    lost = (trial.y > 2.5) & (trial.z == 1)
    seen = trial.assign(y=(1.0 * (trial.y > 0)).mask(lost), d=trial.d.mask(lost))
    manski = sd.attrition_bounds(seen, **ROLES).related["manski"]
    assert -1 < manski.lower < truth < manski.upper < 1
    with pytest.raises(ValueError, match="must be two finite numbers that enclose"):
        sd.attrition_bounds(seen, **ROLES, outcome_range=(0, 0.5))


def test_diagnostics_rarely_cry_wolf():
    trials = (sd.simulate_trial(600, clusters=60, attrition="mar", random_state=seed) for seed in range(60))
    assert sum(bool(sd.diagnose(trial, **ROLES, cluster="cluster").threats) for trial in trials) <= 3


@pytest.mark.parametrize("design", [*BENCHMARK["DESIGNS"], "continuous"])
def test_coverage(design):
    # Of 150 runs at 95%, under 134 cover about once in 1,500 tries. The mean of several is steadier.
    shares = BENCHMARK["coverage"](design, 150)
    assert shares.min() >= 134 / 150 and shares.mean() > 0.92


def test_one_weak_arm_is_not_hidden_by_strong_ones():
    rng = np.random.default_rng(0)
    offer = rng.choice(["control", "a", "b"], 900)
    took = np.where((offer == "a") & (rng.uniform(size=900) < 0.8), "a", "control")
    took[np.flatnonzero(offer == "b")[:3]] = "b"
    fit = sd.tsls(pd.DataFrame({"y": rng.normal(size=900), "d": took, "z": offer}), **ROLES)
    strength = fit.tables["first_stage"]["conditional F"]
    assert strength["d[b]"] < 10 < strength["d[a]"] and any("weak for 'd[b]'" in note for note in fit.notes)


def test_row_weights_agree_with_the_scores_under_attrition():
    scores = fit_scores(read_study(TRIAL, **ROLES, weights="weight"))
    weights, mean = contrast_weights(scores), scores.sampling.mean
    np.testing.assert_allclose(weights @ scores.study.d, mean(scores.of_treatment).value)
    reported = fit_response_weights(scores) * np.nan_to_num(scores.study.y)
    np.testing.assert_allclose(weights @ reported, mean(scores.of_outcome).value)
