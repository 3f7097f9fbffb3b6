"""Awkward inputs give the clean input's answer, are handled in the open, or get a clear error."""

import json
import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import super_dummy as sd
from super_dummy.datasets.simulate import simulate_trial
from super_dummy.study.covariates import Schema

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}
X = ["x0", "x1"]
TRIAL = simulate_trial(
    800, n_covariates=3, compliance=lambda x: expit(2 * x.x0 + 0.5), random_state=3
).assign(
    school=np.arange(800) % 80,
    region=np.arange(800) % 4,
    w=1.0 + np.arange(800) % 3,
    group=np.arange(800) % 5 < 2,
)
LEAKY = TRIAL.assign(y=TRIAL.y.mask(np.random.default_rng(1).uniform(size=800) < 0.3 - 0.15 * TRIAL.d))

AVERAGES = {
    "standard": lambda df, **kw: sd.cace(df, **ROLES | kw, method="standard"),
    "adjusted": lambda df, **kw: sd.cace(df, **ROLES | {"covariates": X} | kw),
    "super": lambda df, **kw: sd.cace(df, **ROLES | {"covariates": X} | kw, method="super"),
    "subgroup": lambda df, **kw: sd.subgroup_effect(df, **ROLES | kw, membership="group"),
    "tsls": lambda df, **kw: sd.tsls(df, **ROLES | {"covariates": X} | kw),
}
every_average = pytest.mark.parametrize("average", AVERAGES.values(), ids=AVERAGES)
adjusted, standard = AVERAGES["adjusted"], AVERAGES["standard"]


def assert_same(fit, clean, scale=1.0, rtol=1e-7):
    np.testing.assert_allclose(
        [fit.estimate, fit.std_error], [scale * clean.estimate, abs(scale) * clean.std_error], rtol
    )


def said(fit):
    return " ".join(fit.notes)


# The same answer as the clean input


@every_average
@pytest.mark.parametrize("df", [TRIAL, LEAKY], ids=["complete", "attrition"])
def test_scale_and_offset(average, df):
    clean = average(df, weights="w")
    for scale in (1e-9, 1e9):
        fit = average(df.assign(y=df.y * scale, w=df.w * 1e-12), weights="w")
        assert_same(fit, clean, scale, rtol=1e-4)
        np.testing.assert_allclose(fit.robust_set(), scale * np.array(clean.robust_set()), rtol=1e-4)
    assert_same(average(df.assign(y=df.y + 1e9), weights="w"), clean, rtol=1e-3)


CODINGS = {
    "bool": lambda v: v.astype(bool),
    "object bool": lambda v: v.astype(bool).astype(object),
    "nullable": lambda v: v.astype("Int8"),
    "nullable bool": lambda v: v.astype("boolean"),
    "categorical": lambda v: v.astype("category"),
    "one and two": lambda v: v + 1,
    "digits": lambda v: v.astype(str),
    "yes": lambda v: v.map({0: " No", 1: "YES "}).where(v.index % 2 == 0, v.map({0: "no", 1: "yes"})),
    "true": lambda v: v.map({0: "False", 1: "TRUE"}),
    "treated": lambda v: pd.Categorical(v.map({0: "Control", 1: "Treated"}), ["Treated", "Control"]),
}


@every_average
@pytest.mark.parametrize("code", CODINGS.values(), ids=CODINGS)
def test_binary_codings(average, code):
    assert_same(average(TRIAL.assign(d=code(TRIAL.d), z=code(TRIAL.z))), average(TRIAL))


@every_average
def test_labels_of_no_known_order(average):
    df = TRIAL.assign(d=TRIAL.d.map({0: "red", 1: "blue"}), z=TRIAL.z.map({0: "A", 1: "B"}))
    with pytest.raises(ValueError, match=r"'blue', 'red'.*treated="):
        average(df)
    with pytest.raises(ValueError, match=r"'A', 'B'.*assigned="):
        average(df, treated="blue")
    fit = average(df, treated="blue", assigned="B")
    assert_same(fit, average(TRIAL))
    assert "'blue' counts as 1" in said(fit)


@every_average
@pytest.mark.parametrize("df", [TRIAL, LEAKY], ids=["complete", "attrition"])
def test_reversed_instrument(average, df):
    fit = average(df.assign(z=1 - df.z))
    assert_same(fit, average(df), rtol=1e-5)
    assert fit.related["first_stage"].estimate < 0


def test_columns_at_predict_are_matched_by_name():
    model = sd.compliance_model(TRIAL, "d", "z", covariates=X)
    pd.testing.assert_series_equal(model.predict(TRIAL.iloc[:, ::-1]), model.predict(TRIAL[X]))
    with pytest.raises(ValueError, match="x1"):
        model.predict(TRIAL[["x0"]])


@every_average
def test_series_are_aligned_by_label(average):
    assert_same(
        average(TRIAL, outcome=TRIAL.y[::-1], weights=TRIAL.w.sample(frac=1, random_state=0)),
        average(TRIAL, weights="w"),
    )
    with pytest.raises(ValueError, match="different index labels"):
        average(TRIAL, weights=TRIAL.w.set_axis(TRIAL.index + 1))


@every_average
def test_text_ids(average):
    df, design = (
        TRIAL.assign(school="s" + TRIAL.school.astype(str), region=TRIAL.region.map(dict(enumerate("NESW")))),
        {"cluster": "school", "strata": "region"},
    )
    assert_same(average(df, **design), average(TRIAL, **design))


@every_average
def test_zero_weights_and_subsets_leave_rows_out(average):
    keep = TRIAL.x2 > -1
    clean = average(TRIAL[keep], weights="w")
    assert_same(average(TRIAL.assign(w=TRIAL.w * keep), weights="w"), clean)
    for subset in ("x2 > -1", keep, keep.to_numpy(), keep[::-1], keep.astype("boolean").where(keep)):
        assert_same(average(TRIAL, weights="w", subset=subset), clean)


def test_nonresponse_weights():
    fit = adjusted(LEAKY.assign(w=LEAKY.w * LEAKY.y.notna()), weights="w")
    assert_same(fit, adjusted(LEAKY.dropna(), weights="w"))
    assert "nonresponse weight" in said(fit) and "bounds" in fit.tables
    np.testing.assert_allclose(fit.tables["response"].rate, LEAKY.y.notna().groupby(LEAKY.z).mean()[::-1])


@pytest.mark.parametrize("name", ["adjusted", "super", "tsls"])
def test_useless_covariates_are_ignored_and_listed(name):
    df = TRIAL.assign(flat=1, void=np.nan, twin=TRIAL.x0)
    fit = AVERAGES[name](df, covariates=[*X, "flat", "void", "twin"])
    assert_same(fit, AVERAGES[name](TRIAL))
    assert "'flat', 'void', 'twin'" in said(fit)


def super_estimate(n_jobs):
    return AVERAGES["super"](LEAKY, n_jobs=n_jobs).estimate


def test_threads_and_forks_change_nothing():
    expected = super_estimate(1)
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(super_estimate, [8, 2])) == [expected] * 2
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as children:
            assert children.apply_async(super_estimate, [2]).get(120) == expected


# Handled


def test_missing_outcomes_are_attrition():
    fit = adjusted(LEAKY.assign(y=(LEAKY.y > 0).astype(float).where(LEAKY.y.notna())))
    saved = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert (fit.n_obs, fit.n_missing) == (800, LEAKY.y.isna().sum()) and "(mar)" in fit.estimand
    assert {"mar", "latent", "complete"} <= set(saved["related"]) and "response" in saved["tests"]
    assert set(saved["tables"]["bounds"]) == {"always_reporters", "lee", "manski"}
    assert repr(sd.Result.from_dict(saved)) == repr(fit)


@pytest.mark.parametrize("with_outcome", [True, False])
def test_missing_treatments(with_outcome):
    df = simulate_trial(40_000, n_covariates=1, random_state=1)
    lost = np.random.default_rng(2).uniform(size=len(df)) < 0.2 + 0.3 * df.z
    fit = standard(df.assign(d=df.d.mask(lost), y=df.y.mask(lost & with_outcome)))
    assert abs(fit.estimate - 1) < 3 * fit.std_error < 0.12
    assert (fit.n_obs, fit.details["n_missing_treatment"]) == (len(df), lost.sum())


def test_complete_cases_are_the_rows_that_reported():
    assert_same(standard(LEAKY, attrition="complete"), standard(LEAKY.dropna()), rtol=1e-3)


@every_average
@pytest.mark.parametrize("column", ["z", "school", "w"])
def test_rows_with_no_place_in_the_design(average, column):
    design = {"cluster": "school", "weights": "w"}
    with pytest.warns(UserWarning, match=f"10 of 800 rows.*'{column}'"):
        fit = average(TRIAL.assign(**{column: TRIAL[column].mask(TRIAL.index < 10)}), **design)
    assert_same(fit, average(TRIAL[10:], **design))
    assert fit.n_obs == 790 and list(fit.details["left_out"].values()) == [10]


def test_covariates_of_any_type_lose_no_row():
    df = TRIAL.assign(
        x0=TRIAL.x0.mask(TRIAL.x2 > 1),
        town=[f"town {j % 500}" for j in range(800)],
        born=pd.Timestamp("1990-01-01") + pd.to_timedelta(1000 * TRIAL.x1, unit="D"),
        serial=2**55 + np.arange(800),
    )
    covariates = ["x0", "town", "born", "serial"]
    fit = adjusted(df, covariates=covariates)
    assert fit.n_obs == 800 and abs(fit.estimate - 1) < 3 * fit.std_error and "4 covariates" in fit.estimand
    model = sd.compliance_model(df, "d", "z", covariates=covariates)
    strangers = model.predict(df.assign(town="elsewhere", born=pd.NaT))
    pd.testing.assert_series_equal(strangers, model.predict(df.assign(town=None, born=pd.NaT)))
    assert strangers.notna().all()


def test_numbers_as_text_stay_numbers():
    assert_same(adjusted(TRIAL.assign(x0=TRIAL.x0.map(repr), y=TRIAL.y.map(repr))), adjusted(TRIAL))
    for spoiled in (
        TRIAL.x0.astype(str).str.replace(".", ","),
        TRIAL.x0.astype(object).mask(TRIAL.index == 5, "oops"),
    ):
        with pytest.raises(ValueError, match=r"'x0' must be numeric.*category"):
            adjusted(TRIAL.assign(x0=spoiled))


@every_average
def test_perfect_and_one_sided_compliance(average):
    fit = average(TRIAL, instrument=None)
    assert_same(average(TRIAL, instrument="d"), fit)
    assert_same(average(TRIAL.assign(z=TRIAL.d)), fit, rtol=1e-4)
    one_sided = average(simulate_trial(800, always_takers=0).assign(group=TRIAL.group))
    assert abs(one_sided.estimate - 1) < 3 * one_sided.std_error


@every_average
def test_a_weak_first_stage_puts_the_robust_set_first(average):
    fit = average(simulate_trial(800, compliance=0).assign(group=TRIAL.group))
    assert fit.weak and np.isinf(fit.robust_set()).any() and "unbounded" in said(fit)
    assert repr(fit).index("Robust") < repr(fit).index("std. error")


def test_a_first_stage_of_exactly_zero():
    fit = standard(TRIAL.assign(z=np.arange(800) % 2, d=np.arange(800) // 2 % 2))
    assert np.isnan(fit.estimate) and "first stage is zero" in said(fit) and np.isinf(fit.robust_set()).any()
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["estimate"] is None


def test_no_compliers_in_half_of_the_space():
    fit = adjusted(simulate_trial(3000, compliance=lambda x: 0.8 * (x.x1 > 0)))
    assert abs(fit.estimate - 1) < 3 * fit.std_error < 0.45 and "defiers" not in said(fit)


@pytest.mark.parametrize("method", ["standard", "adjusted", "super"])
def test_few_rows_widen_the_interval(method):
    for df in (simulate_trial(20, compliance=0.9), simulate_trial(800, propensity=0.02, compliance=1)):
        fit = AVERAGES[method](df)
        assert fit.conf_int()[1] - fit.estimate > 2.05 * fit.std_error > 0


def test_no_overlap_in_a_region():
    df = simulate_trial(3000, propensity=lambda x: 0.5 * (x.x1 < 0.5), effect=lambda x: 1 + 5 * (x.x1 > 0.5))
    fit = adjusted(df)
    assert "overlap" in fit.estimand and "'x1' is above 0." in said(fit)
    assert (
        abs(fit.details["n_no_overlap"] - (df.x1 > 0.5).sum()) < 20
        and abs(fit.estimate - 1) < 3 * fit.std_error
    )


def test_a_stratum_with_one_arm():
    df = TRIAL.assign(region=TRIAL.region.astype(str).mask((TRIAL.z == 1) & (TRIAL.x2 > 1), "lonely"))
    fit = standard(df, strata="region")
    assert_same(fit, standard(df[df.region != "lonely"], strata="region"), rtol=1e-3)
    assert "'lonely'" in said(fit) and "%" in said(fit) and "overlap" in fit.estimand


def test_few_or_lopsided_clusters():
    few = standard(TRIAL.assign(school=TRIAL.school % 10), cluster="school")
    assert 7 < few.dof <= 9 and "jackknife" in said(few)
    lopsided = standard(TRIAL.assign(school=TRIAL.school.where(TRIAL.index < 160, 999)), cluster="school")
    assert "may not keep its coverage" in said(lopsided)


def test_names_stay_text_in_html():
    name = "<script>$x$ & up_"
    fit = standard(LEAKY.rename(columns={"d": name}), treatment=name)
    assert "<script>" not in fit._repr_html_() and "&lt;script&gt;" in fit._repr_html_() and name in repr(fit)


# A clear error

ERRORS = {
    "infinity": (TRIAL.assign(y=TRIAL.y.mask(TRIAL.index == 7, np.inf)), {}, "'y' holds infinity.*row 7"),
    "text": (TRIAL.assign(y=TRIAL.y.astype(object).mask(TRIAL.index == 7, "ten")), {}, "'y'.*'ten' in row 7"),
    "negative weights": (TRIAL, {"weights": "x2"}, "'x2' hold a negative"),
    "one cluster": (TRIAL.assign(school=1), {"cluster": "school"}, "'school' has only one cluster"),
    "nobody treated": (TRIAL.assign(d=0), {}, "Nobody is treated"),
    "nobody treated, in words": (TRIAL.assign(d="no"), {}, "Nobody is treated"),
    "constant instrument": (TRIAL.assign(z=1), {}, "'z' is constant"),
    "empty": (TRIAL[:0], {}, "empty"),
    "empty subset": (TRIAL, {"subset": "x0 > 99"}, "selects no rows"),
    "misspelt query": (TRIAL, {"subset": "regoin == 1"}, "Did you mean 'region'"),
    "misspelt column": (TRIAL, {"cluster": "shcool"}, "Did you mean 'school'"),
    "misspelt argument": (TRIAL, {"clusters": "school"}, "Did you mean 'cluster'"),
    "duplicate names": (TRIAL.rename(columns={"x2": "x1"}), {}, "Duplicate column names: 'x1'"),
    "outcome as covariate": (TRIAL, {"covariates": ["x0", "y"]}, "'y' is the outcome"),
    "treatment as covariate": (TRIAL, {"covariates": ["d"]}, "'d' is the treatment"),
    "copy of the outcome": (TRIAL.assign(x1=TRIAL.y), {"covariates": X}, "'x1' is a copy of the outcome"),
    "propensity": (TRIAL, {"propensity": "w"}, r"'w' must be a probability"),
    "no outcomes": (TRIAL.assign(y=np.nan), {}, "'y' is missing in every row"),
}


@every_average
@pytest.mark.parametrize(("df", "arguments", "message"), ERRORS.values(), ids=ERRORS)
def test_clear_errors(average, df, arguments, message):
    with pytest.raises(ValueError, match=message):
        average(df, **arguments)


def test_probabilities_are_checked():
    df = TRIAL.assign(a=expit(TRIAL.x0), b=expit(TRIAL.x1))
    with pytest.raises(ValueError, match=r"'x0' must be a probability in \[0, 1\]"):
        sd.subgroup_effect(df, **ROLES, membership="x0")
    with pytest.raises(ValueError, match="'a', 'b' sum above 1"):
        sd.subgroup_effect(df, **ROLES, membership=["a", "b"])
    with pytest.raises(ValueError, match="treatment_kind="):
        standard(df, treatment="a")
    with pytest.raises(ValueError, match="'a' is a probability"):
        standard(df, treatment="a", treatment_kind="probability", attrition="latent")


def test_an_arm_of_one_cluster_is_too_few():
    with pytest.raises(ValueError, match="single cluster: too few"):
        standard(TRIAL.assign(school=TRIAL.school.where(TRIAL.z == 0, 999)), cluster="school")


def test_limits_are_refused_before_memory_is_taken():
    with pytest.raises(ValueError, match="past the limit"):
        Schema.infer(TRIAL[X]).encode(np.broadcast_to(0.0, (10**9, 2)))
    with pytest.raises(ValueError, match="'name' has 60,000 levels"):
        Schema.infer(pd.DataFrame({"name": [f"person {j}" for j in range(60_000)]}))


# Invariances, on drawn studies


@st.composite
def studies(draw):
    options = {"strata": draw(st.sampled_from([None, 3])), "clusters": draw(st.sampled_from([None, 30, 100]))}
    options |= {"weighted": draw(st.booleans()), "attrition": draw(st.sampled_from([None, "mar", "outcome"]))}
    df = simulate_trial(
        draw(st.integers(200, 400)),
        **options,
        assign_clusters=False,
        random_state=draw(st.integers(0, 10**6)),
    )
    columns = {"strata": "stratum", "cluster": "cluster", "weights": "weight"}
    design = {role: column for role, column in columns.items() if column in df}
    return df, design | {"attrition": draw(st.sampled_from(["mar", "latent", "complete"]))}


seeded = settings(max_examples=20, derandomize=True, deadline=None, database=None)


@seeded
@given(studies(), st.floats(-9, 9), st.sampled_from([-1, 1]), st.floats(-1e3, 1e3))
def test_the_effect_is_linear_in_the_outcome(study, power, sign, offset):
    df, design = study
    scale = sign * 10**power
    assert_same(standard(df.assign(y=scale * (df.y + offset)), **design), standard(df, **design), scale)


@seeded
@given(studies())
def test_flips_and_row_order(study):
    df, design = study
    clean = standard(df, **design)
    assert_same(standard(df.assign(z=1 - df.z), **design), clean)
    assert_same(standard(df.assign(d=1 - df.d), **design), clean, -1)
    assert_same(standard(df.sample(frac=1, random_state=0), **design), clean)


@seeded
@given(studies())
def test_whole_weights_are_repeated_rows(study):
    df, design = study
    df, design = df.assign(weight=1 + df.index % 3), design | {"weights": "weight", "attrition": "complete"}
    repeated = standard(df.loc[df.index.repeat(df.weight)].assign(weight=1), **design)
    np.testing.assert_allclose(standard(df, **design).estimate, repeated.estimate)


@seeded
@given(studies(), st.floats(0.5, 0.98))
def test_robust_sets_hold_the_estimate_and_grow_with_the_level(study, level):
    fit = standard(study[0], **study[1])
    narrow, wide = fit.robust_set(level=level), fit.robust_set(level=0.99)
    assert any(low <= fit.estimate <= high for low, high in narrow)
    assert all(any(a <= low and high <= b for a, b in wide) for low, high in narrow)


@settings(seeded, max_examples=60)
@given(
    st.integers(4, 30), st.integers(0, 10**6), st.sampled_from(["standard", "adjusted", "super", "subgroup"])
)
def test_tiny_studies_answer_or_say_why_not(n, seed, name):
    df = simulate_trial(n, attrition="mar", random_state=seed).assign(group=np.arange(n) % 2)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            fit = AVERAGES[name](df)
        except ValueError as error:
            assert any(column in str(error) for column in ("'y'", "'d'", "'z'", "'group'", "'everyone else'"))
        else:
            assert np.isfinite([fit.estimate, fit.std_error]).all() or "undefined" in said(fit)
            json.dumps(fit.to_dict(), allow_nan=False)
