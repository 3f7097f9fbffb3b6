"""The averages against known truth, hand calculation, and a quick part of the coverage benchmark."""

import numpy as np
import pandas as pd
import pytest
from benchmarks.cace_coverage import coverage
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import super_dummy as sd
from super_dummy.datasets.simulate import simulate_trial

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}
X = ["x0", "x1"]


def assert_near(fit, truth, error):
    assert np.all(abs(fit.estimate - truth) < 3 * fit.std_error) and np.all(fit.std_error < error)


@pytest.mark.parametrize(
    "design", ["matched pairs", "20 clusters, people assigned", "2% assigned", "latent", "smokers"]
)
def test_intervals_cover(design):
    # With 200 runs, a true 95% falls outside these limits about once in 200 seeds.
    assert coverage(design, 200)[["interval", "robust set"]].stack().between(0.905, 0.99).all()


def test_robust_sets_cover_with_few_clusters_and_a_weak_instrument():
    assert coverage("weak, 20 clusters", 200)["robust set"].between(0.905, 0.99).all()


def test_own_learners_give_the_textbook_estimate():
    df = simulate_trial(900, propensity=lambda x: expit(x.x0 / 2)).assign(fold=np.arange(900) % 3)
    p = cross_val_predict(
        LogisticRegression(), df[X], df.z, cv=PredefinedSplit(df.fold), method="predict_proba"
    )[:, 1]

    def arm_means(column):
        means = np.empty((900, 2))
        for fold, arm in np.ndindex(3, 2):
            train, out = df[(df.fold != fold) & (df.z == arm)], df.fold == fold
            means[out, arm] = LinearRegression().fit(train[X], train[column]).predict(df.loc[out, X])
        return means

    means = {column: arm_means(column) for column in "yd"}
    y, d = (
        m[:, 1] - m[:, 0] + df.z * (df[c] - m[:, 1]) / p - (1 - df.z) * (df[c] - m[:, 0]) / (1 - p)
        for c, m in means.items()
    )
    expected = [y.sum() / d.sum(), (y - d * y.sum() / d.sum()).std() / d.mean() / 30]
    learners = {
        "outcome": LinearRegression(),
        "treatment": LinearRegression(),
        "instrument": LogisticRegression(),
    }
    for fit in (
        sd.cace(df, **ROLES, covariates=X, learners=learners, folds="fold"),
        sd.cace(df, **ROLES, learners={"outcome": means["y"], "treatment": means["d"], "instrument": p}),
    ):
        np.testing.assert_allclose([fit.estimate, fit.std_error], expected)


def test_own_learners_with_attrition_repeat_exactly():
    df, forest = (
        simulate_trial(1500, attrition="mar", clusters=150),
        RandomForestRegressor(5, min_samples_leaf=40),
    )
    options = {"covariates": X, "cluster": "cluster", "learners": forest, "folds": 2}
    first, second = sd.cace(df, **ROLES, **options), sd.cace(df, **ROLES, **options)
    assert first.estimate == second.estimate
    assert_near(first, 1, 0.3)


def test_mar_corrects_dropout_that_the_covariates_drive():
    df = simulate_trial(12_000, effect=lambda x: 1 + x.x0)
    reports = np.random.default_rng(1).uniform(size=len(df)) < expit(1 + df.x0 * (2 * df.d - 0.5))
    fit = sd.cace(df, df.y.where(reports), "d", "z", covariates=X)
    assert_near(fit, 1, 0.06)
    assert fit.related["complete"].conf_int()[0] > 1 and any("disagree" in note for note in fit.notes)


def test_a_known_propensity_removes_confounding():
    df = simulate_trial(8000, propensity=lambda x: expit(x.x0))
    assert_near(sd.cace(df, **ROLES, propensity="propensity"), 1, 0.1)


def test_the_super_estimand_is_told_apart_from_the_cace():
    df = simulate_trial(12_000, compliance=lambda x: expit(2 * x.x0), effect=lambda x: 1 + x.x0)
    fit = sd.cace(df, **ROLES, covariates=X, method="super")
    assert_near(fit, np.average(df.tau, weights=df.compliance**2), 0.05)
    assert_near(fit.related["cace"], np.average(df.tau, weights=df.compliance), 0.06)
    assert fit.tests["super_equals_cace"].p_value < 0.01


def test_unpredictable_compliance_costs_nothing():
    fit = sd.cace(simulate_trial(2000), **ROLES, covariates=X, method="super")
    assert (fit.estimate, fit.details["variance_ratio"]) == (fit.related["cace"].estimate, 1)


def test_chances_of_three_categories_are_unmixed():
    rng = np.random.default_rng(1)
    probabilities = rng.dirichlet([0.5] * 3, size=10_000)
    kind = (rng.uniform(size=(10_000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    df = simulate_trial(10_000, effect=lambda x: 2.0 * kind, compliance=lambda x: 0.9 - 0.2 * kind)
    fit = sd.subgroup_effect(df, **ROLES, membership=pd.DataFrame(probabilities[:, 1:], columns=["b", "c"]))
    assert list(fit.estimate.index) == ["b", "c", "everyone else"]
    assert_near(fit, [2, 4, 0], 0.25)


def test_groups_with_unknowns_and_attrition():
    df = simulate_trial(10_000, effect=lambda x: 1 + (x.x1 > 0), attrition="latent")
    df["side"] = pd.Series(np.where(df.x1 > 0, "right", "left")).mask(df.x2 > 0.5)
    fit = sd.group_effects(df, **ROLES, by="side", attrition="latent")
    assert_near(fit, [1, 2], 0.15)
    one = sd.subgroup_effect(df, **ROLES, membership=sd.membership(df.side, "right"), attrition="latent")
    np.testing.assert_allclose(one.estimate, fit.estimate["side[right]"])
    assert {"response", "bounds"} <= set(fit.tables) and set(fit.related["mar"].terms) == set(fit.terms)


def test_a_threshold_is_checked_against_the_others():
    df = simulate_trial(3000)
    noise = np.random.default_rng(1).integers(2, size=3000)
    sharp = df.assign(
        dose=np.where(df.d == 1, 2, 1) + np.select([df.type == "always", df.type == "never"], [noise, -noise])
    )
    fit = sd.cace(sharp, "y", "dose", "z", threshold=2)
    assert fit.estimate == pytest.approx(sd.cace(df, **ROLES).estimate) and not fit.notes
    spread = df.assign(dose=noise + df.d)
    assert "other thresholds" in sd.cace(spread, "y", sd.dose_dummy(spread.dose, 2), "z").notes[0]


def test_two_doses_keep_their_unit():
    df = simulate_trial(500)
    per_unit = sd.cace(df, "y", 50 * df.d, "z", treatment_kind="dose").estimate
    np.testing.assert_allclose(
        [per_unit, sd.tsls(df, "y", 50 * df.d, "z").estimate], sd.cace(df, **ROLES).estimate / 50
    )
