"""Types and labels keep their meaning, and a code for missing is not taken for a value."""

import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression

import super_dummy as sd

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}
TRIAL = sd.simulate_trial(600, n_covariates=2, effect=lambda x: 1 + 2 * x.x0).iloc[:, :5]
TRIAL["town"] = np.resize(["Köln", "New York", "Accra"], 600)
X = ["x0", "x1", "town"]
ESTIMATORS = [sd.cace, sd.tsls, sd.partially_linear, sd.quantile_effects, sd.intention_to_treat]
OTHER_FRAMES = pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"]
)


def test_numbered_arms_in_a_categorical_are_arms():
    rng = np.random.default_rng(0)
    z = rng.choice([0, 10, 20], 3000)
    d = z * (rng.random(3000) < 0.7)
    df = pd.DataFrame({"y": 3.0 * (d == 10) + rng.normal(size=3000), "x": rng.random(3000)})
    df = df.assign(d=pd.Categorical(d, [20, 10, 0]), z=pd.Categorical(z))
    np.testing.assert_allclose(sd.tsls(df, **ROLES).estimate[["d[10]", "d[20]"]], [3, 0], atol=0.2)
    forest = sd.LinearModelForest(100).fit(df[["x"]], df.y, df.d, df.z)
    np.testing.assert_allclose(forest.predict().mean(axis=0), [0, 3], atol=0.3)
    with pytest.raises(ValueError, match="must be binary"):
        sd.cace(df, **ROLES)


@OTHER_FRAMES
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_other_libraries_frames_give_the_same_estimate(convert, estimator):
    found, clean = (estimator(df, **ROLES, covariates=X, subset="x1 > -1") for df in (convert(TRIAL), TRIAL))
    pd.testing.assert_frame_equal(found.tidy(), clean.tidy())


WHOLE = TRIAL.assign(gappy=TRIAL.y.mask(TRIAL.x1 > 1), days=np.exp(TRIAL.y / 3), died=TRIAL.x1 < 1, p=0.8)
TIMED = ROLES | {"outcome": "days", "event": "died", "horizon": 2}
CALLS = {
    "first_stage": lambda df: sd.first_stage(df, "d", "z"),
    "group_effects": lambda df: sd.group_effects(df, **ROLES, by="town"),
    "subgroup_effect": lambda df: sd.subgroup_effect(df, **ROLES, membership="died"),
    "complier_distribution": lambda df: sd.complier_distribution(df, **ROLES),
    "randomization_test": lambda df: sd.randomization_test(df, **ROLES),
    "attrition_bounds": lambda df: sd.attrition_bounds(df, "gappy", "d", "z"),
    "attrition_sensitivity": lambda df: sd.attrition_sensitivity(df, "gappy", "d", "z"),
    "diagnose": lambda df: sd.diagnose(df, **ROLES, covariates=X),
    "complier_profile": lambda df: sd.complier_profile(df, "d", "z", covariates=X),
    "compliance_score": lambda df: sd.compliance_score(df, "d", "z", covariates=X),
    "compliance_model": lambda df: sd.compliance_model(df, "d", "z", covariates=X).predict(df),
    "super_instrument": lambda df: sd.super_instrument(df, "d", "z", covariates=X),
    "membership": lambda df: np.asarray(sd.membership(df["town"], "Accra", confidence=df["p"])),
    "dose_dummy": lambda df: np.asarray(sd.dose_dummy(df["days"], 1)),
    "as_measured": lambda df: sd.cace(sd.as_measured(df, "y"), **ROLES),
    "earlier visits": lambda df: sd.cace(df, "gappy", "d", "z", auxiliary=["x1"]),
    "censoring": lambda df: sd.cace(df, **TIMED),
    "survival_curves": lambda df: sd.survival_curves(df, **TIMED),
    "effects_table": lambda df: sd.effects_table(df, ["y", "gappy"], "d", "z", by="town"),
    "analyze": lambda df: sd.analyze(df, **ROLES, covariates=X, by="town", forest=False),
    "SurvivalForest": lambda df: (
        sd.SurvivalForest(20).fit(columns_of(df), df["days"], event=df["died"]).predict(df)
    ),
    "a forest's endpoint": lambda df: (
        sd.CausalForest(20).fit(columns_of(df), df["days"], df["z"], event=df["died"], horizon=2).predict(df)
    ),
}


def columns_of(df):
    return df.select(X) if isinstance(df, pa.Table) else df[X]


@OTHER_FRAMES
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_other_libraries_frames_work_in_every_call(convert, call):
    assert repr(call(convert(WHOLE))) == repr(call(WHOLE))


@OTHER_FRAMES
@pytest.mark.parametrize("kind", [sd.TransformedOutcomeForest(50), sd.CausalTree()], ids=repr)
def test_other_libraries_columns_are_matched_by_name(convert, kind):
    other, expected = convert(TRIAL), kind.fit(TRIAL[X], TRIAL.y, TRIAL.d, TRIAL.z).predict(TRIAL[X])
    np.testing.assert_array_equal(kind.predict(convert(TRIAL[X[::-1]])), expected)
    labelled = TRIAL.y.set_axis(TRIAL.index + 1000)
    kind.fit(convert(TRIAL[X]), labelled, other["d"], other["z"])
    np.testing.assert_array_equal(kind.predict(TRIAL.iloc[:, ::-1]), expected)


@pytest.mark.parametrize("typed", ["köln", " KÖLN ", unicodedata.normalize("NFD", "Köln"), "Ｋöln", "Köln."])
def test_a_label_in_another_form_is_the_same_level(typed):
    spoilt = TRIAL.assign(town=TRIAL.town.mask(TRIAL.index == 0, typed))
    for design in ({"covariates": X}, {"strata": "town"}):
        assert sd.tsls(spoilt, **ROLES, **design).estimate == sd.tsls(TRIAL, **ROLES, **design).estimate
    forest = sd.RegressionForest(20).fit(TRIAL[X], TRIAL.y + 9 * (TRIAL.town == "Köln"))
    assert forest.predict(spoilt[:1]) == forest.predict(TRIAL[:1])


def test_ids_of_clusters_stay_exact():
    fit = sd.cace(TRIAL.assign(id=np.resize(["aB", "Ab", "AB", "ab"] * 3, 600)), **ROLES, cluster="id")
    assert fit.details["n_clusters"] == 4


def test_dates_as_text_are_dates_and_numbers_are_not():
    days = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta((50 * TRIAL.x0).round(), "D"), name="day")
    fits = [sd.tsls(TRIAL, **ROLES, covariates=[day]) for day in (days, days.dt.strftime("%d/%m/%Y"))]
    assert fits[0].estimate == fits[1].estimate
    with pytest.raises(ValueError, match="'day' must hold dates"):
        sd.RegressionForest(20).fit(days, TRIAL.y).predict(pd.DataFrame({"day": [45323]}))


@pytest.mark.parametrize("values", [["a", "b", None], [1.0, 2.0, np.nan]])
def test_a_gap_is_a_level_for_a_users_learner(values):
    rng = np.random.default_rng(0)
    g = pd.Series(values).iloc[rng.integers(3, size=3000)].reset_index(drop=True)
    d = rng.random(3000) < np.where(g.isna(), 0.8, 0.3)
    df = pd.DataFrame({"g": g, "d": d, "y": d + 3 * g.isna() + rng.normal(size=3000)})
    assert sd.cace(df, "y", "d", covariates=["g"], learners=LinearRegression()).estimate == pytest.approx(
        1, abs=0.12
    )


def test_classes_are_sorted_by_value():
    labels = pd.Categorical(np.where(TRIAL.x0 > 0, "high", "low"), ["low", "high"])
    forest = sd.ProbabilityForest(50).fit(TRIAL[["x0"]], pd.Series(labels))
    assert list(forest.classes_) == ["high", "low"]
    assert forest.predict_proba(pd.DataFrame({"x0": [2.0]}))[0, 0] > 0.9


def test_statas_codes_say_which_label_counts_as_one(tmp_path):
    df = TRIAL.assign(y=(TRIAL.y > 1) * 1)[list("ydz")]
    labels = {
        "y": {0: "Well", 1: "Ill"},
        "d": {0: "Standard", 1: "Voucher"},
        "z": {0: "Waiting", 1: "Lottery"},
    }
    df.to_stata(tmp_path / "t.dta", value_labels=labels)
    table = sd.read_table(tmp_path / "t.dta")
    for estimator in (sd.cace, sd.tsls, sd.intention_to_treat):
        assert estimator(table, **ROLES).estimate == pytest.approx(estimator(df, **ROLES).estimate)


CODED = {
    "y": TRIAL.y.mask(TRIAL.index % 25 == 0, -99),
    "d": TRIAL.d.mask(TRIAL.index % 50 == 0, 9),
    "x0": (40 + 10 * TRIAL.x0).round().mask(TRIAL.index == 7, 999),
    "x1": TRIAL.x1.mask(TRIAL.index < 3, 999.9).astype("float32"),
}


@pytest.mark.parametrize("name", CODED)
def test_a_code_for_missing_is_refused_unless_it_is_vouched_for(name):
    df = TRIAL.assign(**{name: CODED[name]})
    calls = [
        lambda t: sd.tsls(t, **ROLES, covariates=X),
        lambda t: sd.analyze(t, **ROLES, covariates=X, treatment_kind="dose", forest=name == "y"),
        lambda t: sd.InstrumentalForest(20).fit(t[X], t.y, t.d, t.z),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=rf"'{name}' is -?9+(\.9)? in .*--missing="):
            call(df)
    assert all(call(sd.as_measured(df, name)) is not None for call in calls)


@pytest.mark.parametrize("code", [-2, -5, -66, 666, 9])
def test_other_codes_in_a_binary_outcome(code):
    with pytest.raises(ValueError, match=f"--missing={code}"):
        sd.cace(TRIAL.assign(y=np.resize([0, 1, 1, 0, code], 600)), **ROLES)


@pytest.mark.parametrize(
    "y",
    [
        np.random.default_rng(0).integers(40, 100, 600),
        np.resize([0, 0, 0, 19, 29, 99], 600),
        np.r_[np.random.default_rng(0).poisson(1, 598), 9, 9],
        np.resize(np.arange(-9, 10), 600),
        np.resize([0, 1, 3, 9, 9], 600),
        np.resize([-2, 0, 2, 4, 6], 600),
    ],
    ids=["score", "price", "count", "change", "dose", "even"],
)
def test_a_real_99_is_not_refused(y):
    difference = np.diff(pd.Series(y).groupby(TRIAL.z).mean())[0]
    assert sd.cace(TRIAL.assign(y=y), "y", "z").estimate == pytest.approx(difference)


def test_a_zero_for_the_treatment_of_nonrespondents_has_two_readings():
    df = sd.simulate_trial(6000)
    lost = np.random.default_rng(0).random(6000) < 0.4
    recorded = df.assign(y=df.y.mask(lost), d=df.d.mask(lost, 0))
    with pytest.raises(ValueError, match="make it missing"):
        sd.cace(recorded, **ROLES)
    assert abs(sd.cace(recorded.assign(d=df.d.mask(lost)), **ROLES).estimate - 1) < 0.15
    assert sd.cace(sd.as_measured(recorded, "d"), **ROLES).related["first_stage"].estimate < 0.4
