"""Strata remove what they confound, at any size, and leave each row its own effect."""

import numpy as np
import pandas as pd
import pytest

import super_dummy as sd

COVARIATES = ["group", "proxy"]


def study(size, kind, n=3000):
    """The effect is 1 + 2 group. The stratum drives the treatment and the outcome, and so does its proxy."""
    rng, stratum = np.random.default_rng(size), np.arange(n) // size
    shared, noise = rng.normal(size=n)[stratum], rng.normal(size=n)
    t = pd.DataFrame(
        {"stratum": stratum, "group": np.arange(n) // 3 % 2, "proxy": shared + rng.normal(size=n)}
    )
    t["z"] = shared + 0.7 * t.proxy + rng.normal(size=n)
    if kind == "binary":
        t["z"] = (t.z > t.groupby("stratum").z.transform("median")) * 1.0
    t["d"] = t.z + noise / 2 * (kind == "instrumented")
    return t.assign(y=(1 + 2 * t.group) * t.d + 2 * shared + t.proxy + noise)


@pytest.mark.parametrize("size", [2, 300])
@pytest.mark.parametrize("kind", ["binary", "dose", "instrumented"])
@pytest.mark.parametrize("forest", [sd.TransformedOutcomeForest, sd.InstrumentalForest, sd.LinearModelForest])
def test_forests_find_each_groups_effect(forest, kind, size):
    t = study(size, kind)
    fitted = forest(60).fit(
        t[COVARIATES], t.y, t.d, t.z if kind == "instrumented" else None, strata=t.stratum
    )
    np.testing.assert_allclose(pd.Series(fitted.predict()).groupby(t.group).mean(), [1, 3], atol=0.3)


@pytest.mark.parametrize("kind", ["binary", "dose"])
def test_averages_in_pairs_use_the_slopes_within_them(kind):
    t = study(2, kind)
    forest = sd.CausalForest(20).fit(t[COVARIATES], t.y, t.d, strata=t.stratum)
    slope = sd.partially_linear(t, "y", "d", covariates=COVARIATES, strata="stratum")
    np.testing.assert_allclose([slope.estimate, forest.average_effect().estimate], 2, atol=0.15)
    np.testing.assert_allclose(forest.best_linear_projection(["group"]).estimate, [1, 2], atol=0.4)


def test_each_row_of_a_pair_keeps_its_own_effect():
    rng, z = np.random.default_rng(0), np.arange(4000) % 2
    group = rng.integers(0, 2, 4000)
    y = (1 + 2 * group) * z + rng.normal(size=4000)
    # The group is no covariate, so only the scores can carry it.
    forest = sd.CausalForest(20).fit(rng.normal(size=(4000, 1)), y, z, strata=np.arange(4000) // 2)
    np.testing.assert_allclose(forest.average_effect(subset=group == 1).estimate, 3, atol=0.15)


def test_few_clusters_do_not_inflate_a_subgroups_effect():
    rng, cluster = np.random.default_rng(0), np.arange(6000) // 1000
    t = pd.DataFrame({"cluster": cluster, "z": cluster % 2, "group": rng.integers(0, 2, 6000)})
    t["y"] = (1 + 2 * t.group) * t.z + rng.normal(size=6000) / 2
    found = sd.subgroup_effect(t, "y", "z", membership="group", cluster="cluster")
    np.testing.assert_allclose(found.estimate, 3, atol=0.08)


def test_compliance_is_predicted_for_new_rows_under_small_strata():
    t = sd.simulate_trial(2000, compliance=lambda x: 0.2 + 0.6 * (x.x0 > 0))
    t["block"] = t.groupby("z").cumcount() // 3
    model = sd.compliance_model(t, "d", "z", covariates=["x0"], strata="block")
    np.testing.assert_allclose(model.predict(pd.DataFrame({"x0": [-1, 1]})), [0.2, 0.8], atol=0.15)


def test_a_propensity_needs_a_binary_assignment():
    t = study(300, "dose")
    with pytest.raises(ValueError, match="one binary assignment"):
        sd.CausalForest(20).fit(t[COVARIATES], t.y, t.d, propensity=0.5)


def blocked(rng, size, n):
    "Strata of `size` rows, half of each assigned."
    return np.arange(n) // size, (rng.random((n // size, size)).argsort(axis=1) < size // 2).ravel() * 1


EFFECT_FORESTS = [
    sd.TransformedOutcomeForest,
    sd.CausalForest,
    sd.LocalLinearCausalForest,
    sd.LinearModelForest,
]


@pytest.mark.parametrize("forest", EFFECT_FORESTS)
@pytest.mark.parametrize("uneven", ["dose", "weights"])
def test_pairs_invent_no_variation(forest, uneven):
    rng = np.random.default_rng(0)
    (pair, d), group = blocked(rng, 2, 6000), rng.integers(0, 2, 6000)
    level, weights = rng.normal(size=3000)[pair] / 2, 1 + 4 * group * (uneven == "weights")
    d = level + rng.normal(0, 1 + 2 * group) if uneven == "dose" else d
    y = d + level + rng.normal(size=6000) / 2
    fitted = forest(40).fit(group[:, None], y, d, strata=pair, sample_weight=weights)
    np.testing.assert_allclose(fitted.predict(np.array([[0], [1]])), 1, atol=0.15)


def test_a_mate_does_not_reverse_the_ranking():
    rng = np.random.default_rng(0)
    pair, z = blocked(rng, 2, 3000)
    x, y = rng.normal(size=(1500, 3))[pair], z + 2 * rng.normal(size=1500)[pair] + rng.normal(size=3000)
    groups = sd.CausalForest(200).fit(x, y, z, strata=pair).sorted_effects()
    assert np.abs(groups.values[:5] - 1).max() < 0.5


@pytest.mark.parametrize("design", [{}, {"propensity": 0.5}])
def test_weights_that_differ_within_pairs_count(design):
    rng = np.random.default_rng(0)
    (pair, z), group = blocked(rng, 2, 12_000), rng.integers(0, 2, 12_000)
    t = pd.DataFrame({"pair": pair, "z": z, "w": 1 + 4 * group, "y": 2 * group * z + rng.normal(size=12_000)})
    np.testing.assert_allclose(
        sd.cace(t, "y", "z", strata="pair", weights="w", **design).estimate, 5 / 3, atol=0.08
    )


def test_a_propensity_that_differs_within_strata_counts():
    rng = np.random.default_rng(0)
    t = pd.DataFrame({"s": np.arange(20_000) // 20, "p": rng.choice([0.2, 0.8], 20_000)})
    t["z"] = rng.binomial(1, t.p)
    t["y"] = t.z + 5 * t.p + rng.normal(size=20_000)
    np.testing.assert_allclose(sd.cace(t, "y", "z", strata="s", propensity="p").estimate, 1, atol=0.1)


def test_an_idle_covariate_does_not_bias_a_slope_in_strata():
    rng, stratum = np.random.default_rng(0), np.arange(10_000) // 10
    t = pd.DataFrame(
        {"s": stratum, "x": rng.normal(size=10_000), "level": 3 * rng.normal(size=1000)[stratum]}
    )
    t["d"] = t.level + rng.normal(size=10_000)
    t["y"] = t.d + 2 * t.level + rng.normal(size=10_000)
    np.testing.assert_allclose(
        sd.partially_linear(t, "y", "d", covariates=["x"], strata="s").estimate, 1, atol=0.035
    )


def test_a_dose_is_completed_within_strata():
    rng = np.random.default_rng(0)
    site, dose = rng.integers(0, 2, 8000), rng.normal(size=8000)
    y = np.where(
        (site == 1) & (dose > 0) & (rng.random(8000) < 0.7), np.nan, dose + 4 * site + rng.normal(size=8000)
    )
    forest = sd.CausalForest(20).fit(rng.normal(size=(8000, 1)), y, dose, strata=site)
    np.testing.assert_allclose(forest.average_effect().estimate, 1, atol=0.08)


@pytest.mark.parametrize("design", [{"covariates": ["site"]}, {"strata": "site"}])
def test_quantiles_allow_for_reporting_that_differs_in_one_arm(design):
    rng = np.random.default_rng(0)
    t = pd.DataFrame(rng.integers(0, 2, (20_000, 2)), columns=["site", "z"])
    lost = np.where(t.z == 1, 0.1 + 0.6 * t.site, 0.7 - 0.6 * t.site)
    t["y"] = (t.z + 2 * t.site + rng.normal(size=20_000)).mask(rng.random(20_000) < lost)
    np.testing.assert_allclose(sd.quantile_effects(t, "y", "z", **design).values, 1, atol=0.15)
