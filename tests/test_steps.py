"""The four steps of an average: models are fitted once and first, and every call gives its declared type."""

import inspect
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import super_dummy as sd
from super_dummy.iv import cace
from super_dummy.learn.learner import Learner
from super_dummy.scores.steps import fit_models, read_studies
from super_dummy.study.request import Request

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}


def three_arms(n=900):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"z": rng.choice(["none", "cash", "tutor"], n), "x": rng.normal(size=n)})
    df["d"] = df.z.where(rng.random(n) < 0.7, "none")
    df["y"] = rng.poisson(np.exp(1 + 0.3 * df.x) + (df.d == "cash"))
    return df.assign(y=df.y.mask(rng.random(n) < 0.15), group=df.x > 0, years=rng.uniform(1, 2, n))


def with_visits(n=300):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(n), "z": rng.integers(2, size=n), "x": rng.normal(size=n)})
    people["d"] = people.z * (rng.random(n) < 0.8)
    people["last"] = rng.choice([1, 2, 3], n, p=[0.1, 0.1, 0.8])
    long = people.merge(pd.DataFrame({"week": [1, 2, 3]}), how="cross").query("week <= last")
    return long.assign(y=long.x + long.d + rng.normal(size=len(long)))


LEAKY = sd.simulate_trial(500, attrition="mar").rename(columns={"x0": "x"})
STUDIES = {
    "attrition": (LEAKY, {}),
    "latent": (LEAKY, {"attrition": "latent"}),
    "complete": (LEAKY, {"attrition": "complete"}),
    "super": (LEAKY, {"method": "super"}),
    "treatment missing": (LEAKY.assign(d=LEAKY.d.mask(LEAKY.x1 > 1)), {}),
    "arms": (three_arms(), {"control": "none", "scale": "ratio"}),
    "visits": (with_visits(), {"subject": "id", "visit": "week", "attrition": "copy_reference"}),
}


@pytest.mark.parametrize("name", STUDIES)
def test_cace_fits_each_model_once_and_in_one_step(name, monkeypatch):
    df, options = STUDIES[name]
    fits = Counter()
    fit, fit_models = Learner.fit, cace.fit_models

    def counted(self, target, train=None, *args, **kwargs):
        fits[target.tobytes(), None if train is None else train.tobytes()] += 1
        return fit(self, target, train, *args, **kwargs)

    def and_no_more(*args, **kwargs):
        fitted = fit_models(*args, **kwargs)
        monkeypatch.setattr(Learner, "__init__", None)
        monkeypatch.setattr(Learner, "fit", None)
        return fitted

    monkeypatch.setattr(Learner, "fit", counted)
    monkeypatch.setattr(cace, "fit_models", and_no_more)
    result = sd.cace(df, **ROLES, covariates=["x"], **options)
    assert np.isfinite(result.values).all() and max(fits.values()) == 1


@pytest.mark.parametrize("call", [sd.cace, sd.intention_to_treat])
def test_a_ratio_that_one_visit_lacks_names_that_visit_and_a_cure(call):
    long = with_visits()
    long["y"] = (long.y > 0) & (long.week > 1) | (long.y > 2) & (long.d == 1)
    options = {"subject": "id", "visit": "week", "scale": "ratio"}
    with pytest.raises(ValueError, match=r"At week 1: There is no ratio .* leave that visit out"):
        call(long, **ROLES, **options)
    assert call(long, **ROLES, **options, subset="week > 1").terms == ("2", "3")


@sd.average("the effect on the logarithm of $outcome", {"logarithm": lambda rows: np.log(rows.outcome)})
def mean_logarithm(logarithm):
    return logarithm.treated - logarithm.untreated


@pytest.mark.filterwarnings("ignore:invalid value encountered in log")
@pytest.mark.parametrize(
    "call, options",
    [(sd.analyze, {"scale": "ratio"}), (sd.effects_table, {"scale": "ratio"}), (mean_logarithm, {})],
)
def test_reports_and_a_users_average_name_the_visit_that_they_refuse(call, options):
    long = with_visits()
    long["y"] += np.where(long.week == 1, -10, 10)
    options = options | {"subject": "id", "visit": "week"}
    with pytest.raises(ValueError, match=r"^At week 1: .* leave that visit out"):
        call(long, "y", "d", "z", **options)
    assert np.isfinite(call(long, "y", "d", "z", **options, subset="week > 1").tidy().estimate).all()
    with pytest.raises(ValueError, match=r"^(There is no ratio|The variable)"):  # no one visit is the cause
        call(long.assign(y=long.y - 30), "y", "d", "z", **options)


@pytest.mark.parametrize("weighted", ["cash", "tutor"])
def test_a_weighting_in_either_arm_is_in_the_joined_estimand(weighted):
    df = three_arms(1500)
    df["d"] = df.z.where((df.z != weighted) | (df.x > 0.5), "none")
    df["y"] = df.x + np.random.default_rng(1).normal(size=len(df))
    fit = sd.cace(df, **ROLES, control="none", covariates=["x"], method="super")
    assert [arm for arm in fit.terms if fit.related[arm].details["weighting_strength"]] == [weighted]
    assert "weighted as in the effect" in fit.related["intention_to_treat"].estimand


@pytest.mark.parametrize("call", [sd.attrition_sensitivity, sd.tipping_grid])
def test_outcomes_missing_in_one_arm_alone_can_be_shifted(call):
    df = three_arms()
    df["y"] = df.y.fillna(2).mask(df.y.isna() & (df.z == "cash"))
    table = call(df, **ROLES, control="none", shifts=[0, 1])
    assert set(table.index.get_level_values(0)) == {"cash"}
    alone = call(df[df.z != "tutor"], **ROLES, control="none", shifts=[0, 1])
    np.testing.assert_allclose(table.estimate, alone.estimate)


ARGUMENTS = {"group_effects": {"by": "group"}, "subgroup_effect": {"membership": "group"}}
ARGUMENTS |= {"rate_ratio": {"exposure": "years"}, "complier_distribution": {"at": [3]}}
ARGUMENTS |= {"randomization_test": {"n_draws": 99}, "analyze": {"forest": False}}
TWO_ARMS = {"marginal_effects", "switching_effect"}
TIMED = {"survival_curves"}
WITH_ARMS = [
    name
    for name in sd.__all__
    if inspect.isfunction(call := getattr(sd, name))
    and {"df", "outcome", "control"} <= set(inspect.signature(call).parameters)
    and name not in TWO_ARMS | TIMED | {"evaluate"}
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WITH_ARMS)
def test_a_call_with_several_arms_gives_its_declared_type(name):
    call = getattr(sd, name)
    answer = call(three_arms(), **ROLES, control="none", **ARGUMENTS.get(name, {}))
    assert isinstance(answer, inspect.signature(call).return_annotation)
    assert "cash" in repr(answer) and "tutor" in repr(answer)


def test_each_arms_bounds_are_those_of_its_own_study():
    df = three_arms()
    together = sd.attrition_bounds(df, **ROLES, control="none")
    alone = sd.attrition_bounds(df[df.z != "tutor"], **ROLES, treated="cash", assigned="cash")
    np.testing.assert_allclose([together.lower.cash, together.upper.cash], [alone.lower, alone.upper])
    np.testing.assert_allclose([end.cash for end in together.conf_int()], alone.conf_int())
    pd.testing.assert_frame_equal(together.tidy().loc["cash"], alone.tidy())


@sd.average("the share with $outcome over 2$among", {"high": lambda rows: rows.outcome > 2}, ratio=True)
def risk_ratio(high):
    return high.treated / high.untreated


def test_a_users_average_is_the_packages_own_where_they_are_the_same():
    df = three_arms(3000)
    design = {"control": "none", "covariates": ["x"], "weights": "years"}
    ours = risk_ratio(df, **ROLES, **design)
    theirs = sd.cace(df.assign(y=(df.y > 2).where(df.y.notna())), **ROLES, **design, scale="ratio")
    assert (abs(ours.estimate - theirs.estimate) < 0.2 * theirs.std_error).all()
    np.testing.assert_allclose(ours.std_error, theirs.std_error, rtol=0.03)
    assert ours.null == 1 and "(mar)" in ours.estimand and "contrasts" in ours.related


def test_a_users_variable_may_use_other_columns_in_any_order_of_rows():
    @sd.average("the effect times x", {"product": lambda rows: rows.outcome * (rows.x > 0)})
    def among_positive(product):
        return product.treated - product.untreated

    df = LEAKY.sample(frac=1, random_state=0)
    by_hand = sd.cace(df.assign(y=df.y * (df.x > 0)), **ROLES)
    np.testing.assert_allclose(among_positive(df, **ROLES).estimate, by_hand.estimate)


def test_a_users_variable_that_is_not_a_number_is_refused():
    call = sd.average("a logarithm", {"log": lambda rows: rows.outcome.where(rows.outcome > 0)})
    with pytest.raises(ValueError, match="'log' is not a finite number"):
        call(lambda log: log.treated)(LEAKY, **ROLES)


@pytest.mark.parametrize("weight", [1, 1000])
def test_a_covariate_that_says_nothing_of_response_does_not_shrink_its_standard_error(weight):
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        df = pd.DataFrame({"x": rng.normal(size=200), "z": rng.integers(2, size=200), "w": weight})
        df["d"] = df.z * (rng.random(200) < 0.75)
        df["y"] = (df.x + df.d + rng.normal(size=200)).mask(rng.random(200) < 0.2)
        options = {"covariates": "x", "weights": "w", "n_jobs": 1}
        (scores,) = fit_models(read_studies(Request.of("cace", df, ["y"], "d", "z", options))).values()
        missing = 1.0 * np.isnan(scores.study.y)
        adjusted = scores.sampling.mean(scores.of(missing))
        plain = scores.sampling.mean(scores.unadjusted(missing))
        ratios.append(adjusted.std_error[0] / plain.std_error[0])
    assert np.mean(ratios) == pytest.approx(1, abs=0.015)
