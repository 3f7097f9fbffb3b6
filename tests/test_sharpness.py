"""As much power as the standard analysis, and a coauthor's standard errors on request."""

import numpy as np
import pandas as pd
import pytest
from audit_standard import ancova
from scipy import stats

import super_dummy as sd

ROLES = ("y", "d", "z")


def two_by_two(treated, untreated, rows=100):
    events = np.r_[np.arange(rows) < treated, np.arange(rows) < untreated]
    return pd.DataFrame({"y": 1 * events, "z": np.repeat([1, 0], rows)})


@pytest.mark.parametrize("sizes, lost", [([14] * 11, 0.3), ([4] * 40, 0.3), ([4] * 40, 0)])
def test_small_sites_are_as_precise_as_ancova(sizes, lost):
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(len(sizes)), sizes)
    widths = []
    for _ in range(30):
        y = np.where(rng.random(len(site)) < lost, np.nan, site + rng.normal(size=len(site)))
        df = pd.DataFrame({"strata": site, "z": np.arange(len(site)) % 2, "y": y})
        fit = sd.cace(df, "y", "z", strata="strata")
        widths.append(np.ptp(fit.conf_int()) / 2 / ancova(df.dropna(), "z", []).margin)
        assert fit.dof > 40
    assert np.mean(widths) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("counts", [(0, 6), (1, 10), (3, 9), (97, 90)])
def test_few_events_get_the_score_test_in_every_call(counts):
    df = two_by_two(*counts)
    expected = stats.chi2_contingency(pd.crosstab(df.z, df.y), correction=False).pvalue
    groups = pd.concat([df.assign(g=0), two_by_two(40, 50).assign(g=1)], ignore_index=True)
    found = [
        sd.cace(df, "y", "z").p_value,
        sd.cace(df, "y", "z", scale="ratio").p_value,
        sd.cace(df.assign(y=df.y + 1), "y", "z").p_value,
        sd.cace(df.assign(d=df.z * (df.index % 5 > 0)), *ROLES).p_value,
        sd.intention_to_treat(df, "y", instrument="z").p_value,
        sd.effects_table(df, ["y"], "z").tidy().p_value[0],
        sd.group_effects(groups, "y", "z", by="g").p_value.iloc[0],
    ]
    np.testing.assert_allclose(found, expected, rtol=0.15)


def test_a_sensitivity_analysis_starts_from_what_the_score_test_found():
    df = two_by_two(0, 5)
    assert sd.cace(df, "y", "z").p_value < 0.05
    assert sd.confounding_sensitivity(df, "y", "z", shares=[0]).conf_high[0] < 0


@pytest.mark.parametrize("only_treated", [0, 1])
def test_pairs_that_agree_leave_room_for_an_effect(only_treated):
    df = two_by_two(10 + only_treated, 10).assign(pair=np.tile(np.arange(100), 2))
    low, high = sd.cace(df, "y", "z", strata="pair").conf_int()
    assert low < -0.015 and high > 0.02 + 0.02 * only_treated


def test_a_test_at_every_look_agrees_with_the_interval():
    fit = sd.cace(sd.simulate_trial(1000), *ROLES)
    for planned in (300, 1000, 2500):
        low, high = fit.conf_int(planned=planned)
        assert fit.test(low, planned=planned).p_value == pytest.approx(0.05)
        assert fit.test(high, "less", planned=planned).p_value == pytest.approx(0.025)
        assert fit.test(high, "greater", planned=planned).p_value == 1


@pytest.mark.parametrize("cluster", [None, "cluster"])
def test_conventional_errors_are_the_textbooks_wherever_tsls_is_the_method(cluster):
    df = sd.simulate_trial(400, clusters=12)
    expected = ancova((df if cluster else df.drop(columns="cluster")).assign(w=1.0), "d", ["x0"])
    given = {"covariates": ["x0"], "cluster": cluster, "variance": "conventional"}
    rows = [
        sd.tsls(df, *ROLES, **given).tidy(),
        sd.effects_table(df, ["y"], "d", "z", method="tsls", **given).tidy(),
        sd.analyze(df, *ROLES, method="tsls", forest=False, **given).effect.tidy(),
        sd.exclusion_sensitivity(df, formula="y ~ 1 | d ~ z", direct=0, **given),
    ]
    for row in rows:
        assert (row.conf_high - row.conf_low).iloc[0] == pytest.approx(2 * expected.margin)


def test_conventional_strata_are_fixed_effects():
    df = sd.simulate_trial(400, attrition="mar").assign(pair=np.arange(400) // 2)
    given = {"cluster": "pair", "variance": "conventional"}
    by_strata, absorbed = (sd.tsls(df, *ROLES, **given, **{name: "pair"}) for name in ("strata", "absorb"))
    assert (by_strata.std_error, by_strata.dof) == pytest.approx((absorbed.std_error, absorbed.dof))


def test_a_table_says_which_errors_each_column_has():
    df = sd.simulate_trial(400, clusters=12)
    fits = {
        kind: sd.tsls(df, *ROLES, cluster="cluster", variance=kind) for kind in ("corrected", "conventional")
    }
    notes = {note.partition(" — ")[0]: note for note in sd.compare(fits).notes}
    assert "jackknife" in notes["corrected"] and "11 degrees of freedom" in notes["conventional"]


def test_a_formula_with_no_instrument_has_its_treatment_first():
    df = sd.simulate_trial(400)
    by_roles = sd.confounding_sensitivity(df, "y", "d", covariates=["x0", "x1"], method="tsls")
    pd.testing.assert_frame_equal(sd.confounding_sensitivity(df, formula="y ~ d + x0 + x1"), by_roles)
    with pytest.raises(ValueError, match="taken as the treatment"):
        sd.confounding_sensitivity(df, formula="y ~ d * x0")


def test_tables_with_arms_groups_and_families_side_by_side():
    df = sd.simulate_trial(900).assign(arm=np.resize(["none", "a", "b"], 900), old=lambda t: t.x2 > 0)
    given = {"control": "none", "by": "old"}
    tables = {
        "Plain": sd.effects_table(df, {"All": ["y", "x3"]}, "arm", **given),
        "Adjusted": sd.effects_table(df, {"All": ["y"]}, "arm", covariates=["x0"], **given),
    }
    both = sd.compare(tables, labels={"y": "Score"})
    for name, table in tables.items():
        columns = ["estimate", "std_error", "p_adjusted"]
        np.testing.assert_allclose(both.to_frame().loc[name, columns], table.tidy()[columns])
    assert [row[2] for row in both.rows if row[0] == "x3: a"] == [""] * 3
    assert sum(row[0] == "Score: b" for row in both.rows) == 3


@pytest.mark.parametrize(
    "call, given, pointer",
    [
        (sd.cace, {"scale": "hazard_ratio"}, "CoxPHFitter"),
        (sd.cace, {"scale": "RD"}, "scale='difference'"),
        (sd.cace, {"attrition": "MNAR"}, "tipping_grid"),
        (sd.cace, {"method": "matching"}, "MatchIt"),
        (sd.tsls, {"vcov": "hetero"}, "variance='conventional'"),
        (sd.attrition_sensitivity, {"delta": [1]}, "shifts="),
        (sd.cace, {"alpha": 0.1}, "level=0.95"),
    ],
)
def test_another_packages_words_are_told_what_to_use(call, given, pointer):
    with pytest.raises(ValueError, match=pointer) as refusal:
        call(sd.simulate_trial(100), *ROLES, **given)
    assert "Did you mean" not in str(refusal.value)


def test_an_event_of_little_weight_does_not_make_its_arm_precise():
    df = two_by_two(1, 0, rows=30).assign(w=np.r_[0.02, np.ones(59)])
    assert sd.cace(df, "y", "z", weights="w").conf_int()[1] > 0.06


def test_a_group_with_a_weak_instrument_shows_its_robust_set():
    df = sd.simulate_trial(800, compliance=lambda x: 0.01 + 0.7 * (x.x0 > 0)).eval("g = x0 > 0")
    weak, strong = sd.group_effects(df, *ROLES, by="g").shown_sets()
    assert np.isinf(weak).any() and np.isfinite(strong).all()


def test_small_and_large_strata_count_by_their_sizes_under_dropout():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(1100), [4] * 1000 + [40] * 100)
    z = np.arange(len(site)) % 2
    y = rng.normal(size=1100)[site] + 2 * (site >= 1000) * z + rng.normal(size=len(site))
    df = pd.DataFrame({"site": site, "z": z, "y": np.where(rng.random(len(site)) < 0.3, np.nan, y)})
    fit = sd.cace(df, "y", "z", strata="site")
    assert abs(fit.estimate - 1) < 3 * fit.std_error
