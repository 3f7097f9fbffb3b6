"""Valid studies on which features meet, each with the value that it must give."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import fisher_exact

import super_dummy as sd


def misses(fit, truth):
    """In standard errors."""
    return np.abs(np.ravel(fit.estimate)[0] - truth) / np.ravel(fit.std_error)[0]


def kinds(fit):
    return {threat.kind for threat in fit.threats}


@pytest.fixture
def rng():
    return np.random.default_rng(11)


# Strata and groups


@pytest.mark.parametrize("size", [3, 6, 12])
@pytest.mark.parametrize("attrition", ["mar", "complete"])
def test_blocks_keep_their_own_odds_and_response(rng, size, attrition):
    block, place = np.divmod(np.arange(9000), size)
    rich = block % 3 == 0
    df = pd.DataFrame({"block": block, "z": place < size / 3 * (1 + rich)})
    df["y"] = np.where(rng.random(9000) < 0.1 + 0.35 * rich, np.nan, 4 * rich + rng.normal(size=9000))
    assert misses(sd.cace(df, "y", "z", strata="block", attrition=attrition), 0) < 3


def test_pairs_with_gaps_give_the_complete_pairs_difference(rng):
    y = np.where(rng.random((80, 2)) < 0.25, np.nan, 3 * rng.normal(size=(80, 1)) + rng.normal(size=(80, 2)))
    df = pd.DataFrame({"y": y.ravel(), "z": [0, 1] * 80, "pair": np.arange(160) // 2})
    assert sd.cace(df, "y", "z", strata="pair").estimate == pytest.approx(np.nanmean(np.diff(y)))


def test_censoring_is_learned_in_many_sites(rng):
    site, z = np.arange(6000) // 40, np.arange(6000) % 2
    sick = site % 3 == 0
    dies, leaves = (
        rng.exponential(np.where(sick, 0.6, 8)),
        rng.exponential(np.where(sick & (z == 1), 0.8, 20)),
    )
    df = pd.DataFrame({"t": np.minimum(dies, leaves), "died": dies < leaves, "z": z, "site": site})
    assert misses(sd.cace(df, "t", "z", event="died", horizon=1, strata="site"), 0) < 3


@pytest.mark.parametrize("lost", [0, 0.3])
def test_two_crossed_categories_are_adjusted_for(rng, lost):
    shop, day = rng.integers(250, size=(2, 2000))
    z = rng.random(2000) < 0.15 + 0.35 * (shop % 2 + day % 2)
    y = np.where(rng.random(2000) < lost, np.nan, z + 2 * (shop % 2 + day % 2) + rng.normal(size=2000))
    df = pd.DataFrame({"y": y, "z": z, "shop": pd.Categorical(shop), "day": pd.Categorical(day)})
    assert misses(sd.cace(df, "y", "z", covariates=["shop", "day"]), 1) < 3


@pytest.mark.parametrize("said", [{}, {"randomized": True}])
def test_a_trait_of_the_class_drops_no_pupil(rng, said):
    room = np.arange(3200) // 20
    small = rng.random((40, 4)).argsort(axis=1).ravel()[room] < 2
    df = pd.DataFrame({"school": room // 4, "small": small, "teacher_age": rng.integers(25, 60, 160)[room]})
    df["y"] = 0.3 * small + rng.normal(size=3200)
    fit = sd.cace(df, "y", "small", strata="school", covariates=["teacher_age"], **said)
    assert not fit.threats and fit.std_error < 0.04 and misses(fit, 0.3) < 3


def test_families_may_cross_lotteries(rng):
    estimates, errors = [], []
    for _ in range(80):
        won, family = rng.random((150, 3)).argsort(axis=1).ravel() == 0, rng.permutation(450) // 2
        df = pd.DataFrame({"won": won, "family": family, "lottery": np.arange(450) // 3})
        df["y"] = rng.normal(size=225)[family] + rng.normal(size=150)[df.lottery] + rng.normal(size=450)
        fit = sd.cace(df, "y", "won", strata="lottery", cluster="family")
        estimates, errors = [*estimates, fit.estimate], [*errors, fit.std_error]
    assert np.mean(errors) / np.std(estimates) == pytest.approx(1, abs=0.2)
    test = sd.randomization_test(df.assign(y=df.y + won), "y", "won", strata="lottery", cluster="family")
    assert test.p_value < 0.01


# Arms


def test_a_few_crossovers_move_an_estimate_a_little(rng):
    site, draw = np.arange(6000) % 2, rng.random(6000)
    arm = np.select([draw < 0.4, draw < np.where(site, 0.9, 0.48)], ["strong", "inert"], "none")
    df = pd.DataFrame({"site": site, "arm": arm, "took": np.where(rng.random(6000) < 0.75, arm, "none")})
    df.loc[df.index[df.arm == "inert"][:3], "took"] = "strong"
    df["y"] = 4 * site * (df.took == "strong") + rng.normal(size=6000)
    fit = sd.cace(df, "y", "took", "arm", control="none", strata="site")
    assert (abs(fit.estimate - pd.Series({"inert": 0, "strong": 2})) < 3 * fit.std_error).all()


def test_leaving_out_is_exact_with_three_absorbed_sets(rng):
    sets = {name: rng.permutation(np.arange(480) % k) for name, k in zip("abcj", (60, 40, 24, 16))}
    d = np.sin(sets["j"]) + (u := rng.normal(size=480))
    y, dummies = d + u + rng.normal(size=480), [np.eye(codes.max() + 1)[codes] for codes in sets.values()]
    hats = [(x := np.hstack(columns)) @ np.linalg.pinv(x) for columns in (dummies[:3], dummies)]
    before, after = ((d - hat @ d) / (1 - hat.diagonal()) for hat in hats)
    instrument = before - after - hats[0] @ (before - after)
    df = pd.DataFrame(sets).astype({"j": "category"}).assign(y=y, d=d)
    fit = sd.tsls(df, "y", "d", "j", absorb=list("abc"), estimator="jackknife")
    assert fit.estimate == pytest.approx(instrument @ y / (instrument @ d), rel=1e-5)


# Events


@pytest.mark.parametrize("treated, control", [(0, 12), (1, 16), (2, 20), (18, 2), (4, 6)])
@pytest.mark.parametrize("scale", ["ratio", "odds_ratio"])
def test_a_ratio_of_few_events_agrees_with_fishers_test(treated, control, scale):
    df = pd.DataFrame(
        {"z": np.repeat([1, 0], 150), "y": np.r_[np.arange(150) < treated, np.arange(150) < control]}
    )
    exact, fit = fisher_exact(pd.crosstab(df.z, df.y)).pvalue, sd.cace(df, "y", "z", scale=scale)
    low, high = fit.conf_int()
    assert (fit.p_value < 0.01) == (exact < 0.01) == (not low < 1 < high)


def followed(rng, n=1500):
    z, dies = np.arange(n) % 2, np.ceil(rng.exponential(10, n))
    return pd.DataFrame({"z": z, "months": np.minimum(dies, 12), "died": dies <= 12})


def test_times_in_other_units_keep_the_events_at_the_horizon(rng):
    df = followed(rng)
    fit = sd.cace(df.assign(years=df.months * 0.1 / 1.2), "years", "z", event="died", horizon=0.5)
    assert fit.related["control_mean"].estimate == pytest.approx((df.months[df.z == 0] <= 6).mean())


def test_a_time_left_blank_for_survivors_is_refused(rng):
    df = followed(rng)
    with pytest.raises(ValueError, match="months"):
        sd.cace(df.assign(months=df.months.where(df.died)), "months", "z", event="died", horizon=6)


def test_a_small_cell_that_runs_out_does_not_cut_the_trial_short(rng):
    df = followed(rng, 120).assign(d=lambda t: t.z)
    df.loc[[0, 2, 4], ["d", "months", "died"]] = 1, 2, False
    assert misses(sd.cace(df, "months", "d", "z", event="died", horizon=10), 0) < 3


def test_late_switching_is_refused_and_early_leaving_is_not(rng):
    z, worse, leaves = np.arange(3000) % 2, rng.exponential(8, 3000), rng.exponential(20, 3000)
    dies, endpoint = worse + rng.exponential(8, 3000), {"event": "died", "horizon": 18}

    def trial(took, end):
        return pd.DataFrame({"z": z, "d": took, "t": np.minimum(dies, end), "died": dies < end})

    with pytest.raises(ValueError, match="switched"):
        sd.cace(trial(z | (worse < leaves), leaves), "t", "d", "z", **endpoint)
    took = z * (rng.random(3000) < 0.7)
    assert misses(sd.cace(trial(took, leaves / (1 + 3 * (z - took))), "t", "d", "z", **endpoint), 0) < 3


def test_a_policy_asks_which_way_a_risk_is_better(rng):
    X, z = pd.DataFrame({"x": rng.normal(size=2000)}), np.arange(2000) % 2
    dies = rng.exponential(np.exp(z * np.sign(X.x)))
    forest = sd.TransformedOutcomeForest(60).fit(X, np.minimum(dies, 2), z, event=dies < 2, horizon=1)
    with pytest.raises(ValueError, match="lower_is_better"):
        forest.policy_tree(depth=1)
    assert np.mean(forest.policy_tree(depth=1, lower_is_better=True).predict(X) == (X.x > 0)) > 0.9
    forest.fit(X, np.minimum(dies, 2), z, event=dies < 2, horizon=1, measure="restricted_mean")
    assert np.mean(forest.policy_tree(depth=1).predict(X) == (X.x > 0)) > 0.9


# Guesses


def test_a_treatment_of_zero_for_all_who_left_is_not_rewritten(rng):
    z, keen = np.arange(6000) % 2, rng.random(6000) < 0.5
    y = np.where((z == 1) & ~keen & (rng.random(6000) < 0.6), np.nan, keen * (1 + z) + rng.normal(size=6000))
    df = pd.DataFrame({"z": z, "took": z * keen, "y": y})
    with pytest.raises(ValueError, match="as_measured"):
        sd.intention_to_treat(df, "y", "took", "z")
    assert misses(sd.intention_to_treat(sd.as_measured(df, "took"), "y", "took", "z"), 0.5) < 3


def test_a_confounder_is_a_threat_only_in_a_randomized_study(rng):
    x = rng.normal(size=2000)
    z = rng.random(2000) < expit(x)
    df = pd.DataFrame(
        {"x": x, "z": z, "d": z * (rng.random(2000) < expit(x)), "y": x + rng.normal(size=2000)}
    )
    unsaid, said = (sd.cace(df, "y", "d", "z", covariates=["x"], randomized=r) for r in (None, True))
    assert "after_assignment" in kinds(said) - kinds(unsaid) and misses(unsaid, 0) < 3


def test_groups_on_different_scales_can_be_subsets(rng):
    df = pd.DataFrame({"z": np.arange(2000) % 2, "animal": rng.choice(["mouse", "cow"], 2000)})
    df["grams"] = np.where(df.animal == "cow", 6e5, 20) * (1 + 0.1 * df.z + 0.1 * rng.normal(size=2000))
    assert misses(sd.cace(df, "grams", "z", subset="animal == 'mouse'"), 2) < 3


# Tables and forests


def test_balance_has_every_covariate_and_each_arms_own_mean(rng):
    df = pd.DataFrame({"z": np.arange(300) % 2, "y": rng.normal(size=300), "twin": np.arange(300) == 7})
    df["age"] = np.where(rng.random(300) < 0.4 * df.z, np.nan, rng.normal(40 + 3 * df.z, 5))
    table = sd.effects_table(df, ["y"], "z", covariates=["age", "twin"]).balance()
    means = table.tidy().iloc[0][["control_mean", "assigned_mean"]]
    assert means.tolist() == pytest.approx(df.groupby("z").age.mean().tolist()) and "twin" in repr(table)


def test_an_interrupted_fit_leaves_the_old_forest(monkeypatch):
    trial = sd.simulate_trial(300)
    X, forest = trial[["x0", "x1"]], sd.CausalForest(20)
    before = forest.fit(X, trial.y, trial.z).predict(X), forest.average_effect().estimate

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(sd.CausalForest, "_keep", interrupt)
    with pytest.raises(KeyboardInterrupt):
        forest.fit(X, 9 * trial.y, trial.z)
    np.testing.assert_equal((forest.predict(X), forest.average_effect().estimate), before)


def test_the_tail_of_a_fitted_propensity_is_no_region_without_overlap():
    df = sd.example("401k").data
    fit = sd.cace(df, "nettfa", "p401k", "e401k", covariates=["inc", "age", "marr", "fsize"])
    assert not fit.threats
