"""Errors, intervals and p-values hold and agree, no figure is impossible, and no option is ignored."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, stdtr
from scipy.stats import binom
from sklearn.linear_model import LinearRegression

import super_dummy as sd
from super_dummy.inference.variance import critical_value

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}
TRIAL = sd.simulate_trial(600, n_covariates=2)
X = TRIAL[["x0", "x1"]]


def villages(rng, n_strata, size):
    "Half of each stratum's villages are assigned, and the effect is zero."
    village = np.repeat(np.arange(count := n_strata * size), rng.integers(5, 20, count))
    z = rng.permuted(np.tile(np.arange(size) % 2, (n_strata, 1)), axis=1).ravel()[village]
    y = rng.normal(size=n_strata)[village // size] + rng.normal(size=count)[village] + rng.normal(size=len(z))
    d = z * (rng.random(len(z)) < 0.8)
    return pd.DataFrame({"y": y, "d": d, "z": z, "village": village, "block": village // size})


@pytest.mark.parametrize(
    ("n_strata", "size", "cluster"),
    [(8, 2, "village"), (80, 2, "village"), (80, 2, "block"), (30, 6, "village")],
)
def test_the_printed_error_is_the_true_spread_in_small_strata(n_strata, size, cluster):
    rng = np.random.default_rng(0)
    fits = [
        sd.tsls(villages(rng, n_strata, size), **ROLES, strata="block", cluster=cluster) for _ in range(300)
    ]
    assert 0.9 < np.sqrt(np.mean([f.std_error**2 for f in fits])) / np.std([f.estimate for f in fits]) < 1.12
    assert 0.02 < np.mean([f.p_value < 0.05 for f in fits]) < 0.08


def test_the_printed_error_is_behind_the_interval_and_the_p_value():
    fit = sd.tsls(sd.simulate_trial(clusters=12), **ROLES, cluster="cluster")
    assert fit.conf_int()[1] == pytest.approx(fit.estimate + critical_value(0.95, fit.dof) * fit.std_error)
    assert fit.p_value == pytest.approx(2 * stdtr(fit.dof, -abs(fit.estimate) / fit.std_error))
    assert "stata" in repr(fit) and "stata" not in sd.tsls(TRIAL, **ROLES).related


def cases(rng, n_judges=40, each=20):
    "The effect is zero. Judges sit in courts, and cases come in pairs that share a judge and a risk."
    pair = np.arange(n_judges * each) // 2
    judge, risk = rng.integers(n_judges, size=pair[-1] + 1)[pair], rng.normal(size=len(pair))
    risk = (risk + rng.normal(size=pair[-1] + 1)[pair]) / 2**0.5
    d = risk + 0.7 * rng.normal(size=n_judges)[judge] > 0
    y = risk + judge % 8 + rng.normal(size=len(pair)) / 2
    return pd.DataFrame({"y": y, "d": d, "z": pd.Categorical(judge), "court": judge % 8, "pair": pair})


def test_many_instruments_keep_their_coverage():
    rng = np.random.default_rng(0)
    fits = [sd.tsls(cases(rng), **ROLES, strata="court", cluster="pair") for _ in range(100)]
    assert all("Leave-out" in fit.estimand for fit in fits)
    assert (
        abs(np.median([f.estimate for f in fits]))
        < 0.1
        < np.median([f.related["2sls"].estimate for f in fits]) / 3
    )
    assert np.mean([f.p_value > 0.05 for f in fits]) >= 0.9


@pytest.mark.parametrize("cluster", [None, "pair", "z"])
def test_the_leave_out_estimate_is_what_refitting_gives(cluster):
    df = cases(np.random.default_rng(1), 6, 20).assign(
        x=lambda t: np.sin(t.index), w=lambda t: 1 + t.index % 3
    )
    small = np.column_stack([np.ones(120), df.x])
    large, root = np.column_stack([df.x, pd.get_dummies(df.z)]).astype(float), np.sqrt(df.w.to_numpy())

    def fitted(columns, target, rows):
        return columns @ np.linalg.lstsq((root[:, None] * columns)[rows], (root * target)[rows])[0]

    units, (y, d) = df.pair if cluster == "pair" else df.index, df[["y", "d"]].to_numpy(float).T
    z = np.array(
        [(fitted(large, d, units != u) - fitted(small, d, units != u))[i] for i, u in enumerate(units)]
    )
    y, d = (df.w * z @ (v - fitted(small, v, slice(None))) for v in (y, d))
    fit = sd.tsls(df, **ROLES, covariates=["x"], weights="w", cluster=cluster, estimator="jackknife")
    assert fit.estimate == pytest.approx(y / d)


@pytest.mark.parametrize("estimator", [sd.cace, sd.tsls])
def test_exact_coverage_with_few_events(estimator):
    n, risks, covered = 60, (0.06, 0.005), 0.0
    for a, b in np.ndindex(12, 4):
        df = pd.DataFrame({"z": np.repeat([1, 0], n), "y": np.r_[np.arange(n) < a, np.arange(n) < b] * 1})
        low, high = estimator(df, "y", "z").conf_int()
        covered += binom.pmf([a, b], n, risks).prod() * (low <= risks[0] - risks[1] <= high)
    assert covered >= 0.95


def test_few_events_keep_their_coverage_with_many_instruments_and_in_a_forest():
    rng, held, local = np.random.default_rng(0), [], []
    for run in range(60):
        judge = rng.integers(20, size=600)
        d = rng.random(600) < np.linspace(0.1, 0.9, 20)[judge]
        df = pd.DataFrame({"z": pd.Categorical(judge), "d": d, "y": rng.random(600) < 0.008 * d})
        low, high = sd.tsls(df, **ROLES).conf_int()
        held.append(low <= 0.008 <= high)
        if run < 6:
            table = sd.RegressionForest(100).fit(X, rng.random(600) < 0.01).predict_interval()
            local.append(np.mean((table.conf_low <= 0.01) & (table.conf_high >= 0.01)))
    assert min(np.mean(held), np.mean(local)) >= 0.93


def test_the_allowance_for_few_events_ignores_the_outcomes_sign():
    y = np.r_[1.0, 2, 3, np.zeros(597)]
    assert sd.cace(TRIAL, 5 + y, "z").std_error == pytest.approx(sd.cace(TRIAL, 5 - y, "z").std_error)


def test_no_events_give_no_interval_of_no_width():
    df = TRIAL.assign(y=(TRIAL.x0 > 1) & (TRIAL.x1 > 0), g=TRIAL.x0 > 0)
    forest = sd.TransformedOutcomeForest(40).fit(X, df.y, df.d, df.z)
    fits = [sd.group_effects(df, **ROLES, by="g"), forest.average_effect(subset="x0 < 0")]
    fits += [
        sd.intention_to_treat(df.assign(y=0), **ROLES),
        sd.complier_distribution(df[~df.g], **ROLES, at=[0]),
    ]
    assert min(np.min(fit.std_error) for fit in fits) > 0.005
    assert sd.RegressionForest(40).fit(X, df.y).predict_interval().std_error.min() > 1 / 600


def test_a_quantile_effect_on_a_score_with_ties_keeps_its_coverage():
    rng, held = np.random.default_rng(0), []
    for _ in range(100):  # both medians are 1, and the treated's is nearly 0
        d = rng.integers(2, size=400)
        y = rng.random(400) < np.where(d, 0.53, 0.9)
        low, high = sd.quantile_effects(pd.DataFrame({"y": y, "d": d}), "y", "d", quantiles=[0.5]).conf_int()
        held.append(low <= 0 <= high)
    assert np.mean(held) >= 0.95


def test_predictions_of_risks_and_effects_are_possible():
    rng = np.random.default_rng(0)
    x, d = rng.normal(size=(1000, 2)), rng.integers(2, size=1000)
    y = rng.random(1000) < expit((2 * d - 1) * (4 * x[:, 0] + 1))
    for model, roles, limits in [
        (sd.TransformedOutcomeForest(100), (y, d), (-1, 1)),
        (sd.TransformedOutcomeForest(100, beta=0), (y, d), (0, 1)),
        (sd.LocalLinearCausalForest(40), (y, d), (-1, 1)),
        (sd.CausalTree(), (y, d), (-1, 1)),
        (sd.LocalLinearForest(40), (x[:, 0] > 0,), (0, 1)),
    ]:
        table = model.fit(x, *roles).predict_interval(x[:200])
        values = np.column_stack([table.drop(columns="std_error"), model.predict(x[:200])])
        assert (
            limits[0] <= values.min() < values.max() <= limits[1] and (table.conf_low < table.conf_high).all()
        )


def test_an_impossible_average_or_risk_is_told():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=4000)
    df = pd.DataFrame({"z": z, "d": z * (rng.random(4000) < 0.2), "y": rng.random(4000) < 0.3 + 0.3 * z})
    assert all("not possible" in estimator(df, **ROLES).threats[0] for estimator in (sd.cace, sd.tsls))
    flu = sd.example("flu_shot")
    effect, shares = sd.cace(flu.data, **flu.roles), sd.complier_distribution(flu.data, **flu.roles)
    assert all("-0.00454" in " ".join(fit.notes) and not fit.threats for fit in (effect, shares))
    assert shares.estimate == pytest.approx(-effect.estimate)


def test_no_tipping_point_asks_for_an_impossible_outcome():
    events = [[1] * count + [0] * (80 - count) + [np.nan] * 20 for count in (40, 32)]
    df = pd.DataFrame({"y": np.ravel(events), "d": np.repeat([1, 0], 100)})
    assert sd.cace(df, "y", "d").tables["tipping_points"].to_zero["control"] == pytest.approx(0.5)
    fit = sd.cace(df.assign(y=df.y.mask(df.index.isin(range(100, 110)), 0)), "y", "d")
    assert fit.tables["tipping_points"].to_zero.isna().tolist() == [True, True, False]
    curve = sd.attrition_sensitivity(df, "y", "d")
    np.testing.assert_allclose([curve.estimate.min(), curve.estimate.max()], [0.4 - 0.52, 0.6 - 0.32])


@pytest.mark.parametrize(
    "kind", [sd.TransformedOutcomeForest, sd.CausalForest, sd.LinearModelForest, sd.RegressionForest]
)
def test_an_interval_far_outside_the_data_is_not_confident(kind):
    roles = (
        (TRIAL.x0 + TRIAL.x1 / 9,)
        if kind is sd.RegressionForest
        else (TRIAL.z * TRIAL.x0 + TRIAL.x1 / 9, TRIAL.z)
    )
    forest, points = kind(100).fit(X[["x0"]], *roles), pd.DataFrame({"x0": [0.0, -8, 30]})
    with pytest.warns(UserWarning, match="2 rows lie far outside the values of 'x0'"):
        table = forest.predict_interval(points)
    assert points.x0.between(table.conf_low, table.conf_high).all() and table.std_error[0] < 0.3


@pytest.mark.parametrize("kind", [sd.TransformedOutcomeForest, sd.InstrumentalForest])
def test_groups_made_from_a_forests_own_predictions(kind):
    forest = kind(100).fit(X, TRIAL.y + TRIAL.d * X.sum(axis=1) / 2, TRIAL.d, TRIAL.z)
    held_out, in_sample, table = forest.predict(), forest.predict(X), forest.predict_interval()
    middle = np.abs(held_out - held_out.mean()) < held_out.std()
    for mask in (
        held_out > np.median(held_out),
        in_sample < in_sample.mean(),
        middle,
        table.conf_low > 0,
        (held_out > np.median(held_out)) & (X.x1 > -2),
    ):
        with pytest.raises(ValueError, match="sorted_effects"):
            forest.average_effect(subset=mask)
    with pytest.raises(ValueError, match="own predictions"):
        forest.best_linear_projection(pd.Series(held_out, name="predicted"))
    with pytest.raises(ValueError, match="own predictions"):
        forest.best_linear_projection(pd.Series(pd.qcut(held_out, 3, ["low", "mid", "high"]), name="third"))
    np.testing.assert_array_equal(forest.ranking_curve(2 * in_sample).values, forest.ranking_curve().values)
    assert (
        forest.average_effect(subset=(X.x0 > 0) & (X.x1 < 0)).estimate
        == forest.average_effect(subset="x0 > 0 and x1 < 0").estimate
    )


def test_a_known_propensity_is_checked_against_the_arms():
    df = sd.simulate_trial(5000, propensity=lambda x: expit(x.x0))
    for estimator in (sd.cace, sd.tsls, sd.diagnose):
        assert not any("propensity" in t for t in estimator(df, **ROLES, propensity="propensity").threats)
        for rows, given in [((df.z == 0) | (df.y > 0), df.propensity), (df.y.notna(), 1 - df.propensity)]:
            assert any(
                "propensity" in t for t in estimator(df[rows], **ROLES, propensity=given[rows]).threats
            )


def test_rows_dropped_from_one_arm_are_a_threat():
    evenly, by_arm = (
        TRIAL.assign(x0=TRIAL.x0.mask(lost)) for lost in (TRIAL.x1 > 1, (TRIAL.z == 1) & (TRIAL.y > 2))
    )
    assert not sd.tsls(evenly, **ROLES, covariates=["x0"]).threats
    assert "unevenly" in sd.tsls(by_arm, **ROLES, covariates=["x0"]).threats[0]
    assert "Response differs" in " ".join(sd.cace(by_arm, "x0", "d", "z").threats)


@pytest.mark.parametrize("kind", [sd.InstrumentalForest, sd.TransformedOutcomeForest, sd.LinearModelForest])
def test_a_forest_says_when_its_instrument_is_weak(kind):
    weak = sd.simulate_trial(600, compliance=0.03)
    with pytest.warns(UserWarning, match="instrument is weak"):
        kind(20).fit(X, weak.y, weak.d, weak.z)
    assert kind(20).fit(X, TRIAL.y, TRIAL.d, TRIAL.z).threats_ == ()


LINE = LinearRegression()
UNUSED = {
    "tune": lambda: sd.CausalForest(20, tune="none").fit(X, TRIAL.y, TRIAL.d),
    "tunes itself": lambda: sd.TransformedOutcomeForest(20, tune=True).fit(X, TRIAL.y, TRIAL.d),
    "honesty_fraction": lambda: sd.RegressionForest(20, honesty=False, honesty_fraction=0.7).fit(X, TRIAL.y),
    "max_steps": lambda: sd.BoostedRegressionForest(20, steps=2, max_steps=3).fit(X, TRIAL.y),
    "'treatment'": lambda: sd.cace(TRIAL, "y", "d", learners={"treatment": LINE, "instrument": LINE}),
    "'instrument'": lambda: sd.cace(TRIAL, **ROLES, propensity=0.5, learners={"instrument": LINE}),
    "'response'": lambda: sd.partially_linear(TRIAL, **ROLES, learners={"response": LINE}),
    "folds": lambda: sd.partially_linear(TRIAL, **ROLES, learners={"outcome": "x0"}, folds=3),
    "assigned=": lambda: sd.cace(TRIAL, "y", "d", assigned=0),
    "treated=": lambda: sd.intention_to_treat(TRIAL, "y", instrument="z", treated=0),
    "attrition=": lambda: sd.analyze(TRIAL, **ROLES, method="tsls", attrition="latent"),
    "estimator=": lambda: sd.analyze(TRIAL, **ROLES, estimator="jackknife"),
}


@pytest.mark.parametrize("name", UNUSED)
def test_an_option_with_no_effect_is_refused(name):
    with pytest.raises(ValueError, match=name):
        UNUSED[name]()


def test_with_no_instrument_the_treatments_learner_gives_the_propensity():
    learners = [{"treatment": LINE}, {"instrument": LINE}, None]
    found = [sd.cace(TRIAL, "y", "d", covariates=list(X), learners=given).estimate for given in learners]
    assert found[0] == found[1] != found[2]


def test_one_quantity_has_one_value():
    df = sd.simulate_trial(1500, attrition="outcome", clusters=700, assign_clusters=False)
    df = df.assign(w=df.y.notna() * (1.0 + df.z))
    for design in ({"covariates": ["x0"]}, {"weights": "w", "cluster": "cluster"}):
        fit, report = sd.cace(df, **ROLES, **design), sd.analyze(df, **ROLES, **design, forest=False)
        for bounds in (sd.attrition_bounds(df, **ROLES, **design), report.findings["y"].bounds):
            pd.testing.assert_frame_equal(bounds.tidy(), fit.tables["bounds"])
        assert (
            sd.intention_to_treat(df, **ROLES, **design).estimate
            == fit.related["intention_to_treat"].estimate
        )
        assert sd.first_stage(df, "d", "z", **design).estimate == fit.related["first_stage"].estimate
        assert not any("cluster size" in threat for threat in report.threats)
    report = sd.analyze(df, **ROLES, attrition="latent")
    curve = report.findings["y"].sensitivity
    np.testing.assert_allclose(curve.estimate[curve["shift"] == 0], report.effect.estimate)


def test_a_tables_n_is_the_rows_that_were_used():
    df = TRIAL.assign(y=TRIAL.y.mask(TRIAL.index >= 500))
    fits = {
        "2SLS": sd.tsls(df, **ROLES),
        "MAR": sd.cace(df, **ROLES),
        "complete": sd.cace(df, **ROLES, attrition="complete"),
    }
    assert "| Rows used | 500 | 600 | 500 |" in sd.compare(fits).to_markdown()
