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
