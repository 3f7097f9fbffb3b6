"""Awkward inputs, invariances and scikit-learn's protocol, on every forest."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import super_dummy as sd


class RatioForest(sd.LinearMomentForest):
    def equations(self, data):
        return data.y[:, None], 1 + data.d[:, :, None]


class SlopeForest(sd.MomentForest):
    def moment(self, theta, data):
        design = np.column_stack([data.d, np.ones(len(data.y))])
        return design * (data.y - design @ theta)[:, None]

    def start(self, data):
        return [data.y.std(), data.y.mean()]


MEANS = [sd.RegressionForest, sd.BoostedRegressionForest, sd.LocalLinearForest, sd.QuantileForest]
INSTRUMENTED = [sd.InstrumentalForest, sd.TransformedOutcomeForest, sd.LinearModelForest, sd.CausalTree]
EFFECTS = [sd.CausalForest, sd.LocalLinearCausalForest, *INSTRUMENTED]
TREATED = [*EFFECTS, RatioForest, SlopeForest]
NUMERIC = [*MEANS, *TREATED]
ALL = [*NUMERIC, sd.ProbabilityForest]
FORESTS = [kind for kind in ALL if kind is not sd.CausalTree]
WITH_INTERVALS = [kind for kind in ALL if kind is not sd.BoostedRegressionForest]
N = 300


def each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


def trial(n=N):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=n), "income": rng.random(n), "city": rng.choice(list("abc"), n)})
    z = pd.Series(rng.integers(0, 2, n), name="z")
    d = (z * (rng.random(n) < 0.85)).rename("d")
    y = (4 * d * (X.age > 0) + X.income + rng.normal(size=n)).rename("y")
    cluster, weight = pd.Series(rng.integers(0, 100, n), name="g"), pd.Series(rng.uniform(1, 2, n), name="w")
    return {"X": X, "y": y, "treatment": d, "instrument": z, "cluster": cluster, "sample_weight": weight}


DATA = trial()
X, NEW = DATA["X"], DATA["X"][:25]


def make(kind, n_estimators=60, **options):
    size = {"min_samples_leaf": 10} if kind is sd.CausalTree else {"n_estimators": n_estimators}
    return kind(**size | {"n_jobs": 1} | options)


def roles(kind, **changes):
    given = DATA | changes
    if kind is sd.ProbabilityForest and given["y"].dtype == float and np.isfinite(given["y"].fillna(0)).all():
        given["y"] = given["y"].round().clip(0, 2)
    unused = ["treatment"] * (kind not in TREATED) + ["instrument"] * (kind not in INSTRUMENTED)
    return {role: values for role, values in given.items() if role not in unused}


def fit(kind, options=None, **changes):
    return make(kind, **options or {}).fit(**roles(kind, **changes))


def answers(forest, new=NEW):
    if isinstance(forest, sd.BoostedRegressionForest):
        return forest.predict(new)[:, None]
    return forest.predict_interval(new)[["estimate", "std_error"]].to_numpy()


@cache
def clean(kind):
    return fit(kind)


def assert_same(forest, kind, new=NEW, scale=1):
    np.testing.assert_allclose(answers(forest, new) / scale, answers(clean(kind)), rtol=2e-3, atol=2e-4)


@each(NUMERIC)
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_outcome_and_weights_have_no_units(kind, scale):
    forest = fit(kind, y=DATA["y"] * scale, sample_weight=DATA["sample_weight"] * 1e-12)
    assert_same(forest, kind, scale=scale)


@each([*MEANS, *EFFECTS])
def test_a_shifted_outcome(kind):
    shifted = fit(kind, y=DATA["y"] + 1e9).predict(NEW) - 1e9 * (kind in MEANS)
    np.testing.assert_allclose(shifted, clean(kind).predict(NEW), atol=0.02)


@each(EFFECTS)
@pytest.mark.parametrize("labels", [[False, True], [1, 2], [" No", "YES "], ["control", "Treated"]], ids=str)
def test_codings_of_the_arms(kind, labels):
    coded = {role: DATA[role].map(dict(enumerate(labels))) for role in ("treatment", "instrument")}
    assert_same(fit(kind, **coded), kind)


@each(EFFECTS)
def test_labels_of_no_known_order_can_be_picked(kind):
    pills = DATA["treatment"].map({0: "red", 1: "blue"})
    with pytest.raises(ValueError, match="treated="):
        fit(kind, treatment=pills)
    assert_same(fit(kind, treatment=pills, treated="blue"), kind)


@each(EFFECTS)
def test_flipping_the_treatment_negates_effects(kind):
    flipped = fit(kind, treatment=1 - DATA["treatment"]).predict(NEW)
    np.testing.assert_allclose(flipped, -clean(kind).predict(NEW), atol=1e-4)


@each(INSTRUMENTED)
def test_a_reversed_instrument_gives_the_same_effects(kind):
    np.testing.assert_allclose(
        fit(kind, instrument=1 - DATA["instrument"]).predict(NEW), clean(kind).predict(NEW), atol=1e-4
    )


@each(INSTRUMENTED)
def test_the_treatment_as_its_own_instrument(kind):
    np.testing.assert_array_equal(
        answers(fit(kind, instrument=DATA["treatment"])), answers(fit(kind, instrument=None))
    )


@each(ALL)
def test_columns_are_matched_by_name(kind):
    assert_same(clean(kind), kind, NEW[["city", "income", "age"]].assign(extra=1))
    with pytest.raises(ValueError, match="'income'"):
        clean(kind).predict(NEW.drop(columns="income"))


@each(ALL)
def test_series_are_aligned_and_ids_may_be_text(kind):
    backwards = {role: values[::-1] for role, values in DATA.items() if role != "X"}
    assert_same(fit(kind, **backwards | {"cluster": backwards["cluster"].map("school {}".format)}), kind)
    with pytest.raises(ValueError, match="index"):
        fit(kind, y=DATA["y"].set_axis(range(1, N + 1)))


@each(ALL)
@pytest.mark.parametrize("weight", [0, np.nan])
@pytest.mark.filterwarnings("ignore:.*not in the study")
def test_rows_without_weight_are_left_out(kind, weight):
    longer = {role: pd.concat([values[:30], values], ignore_index=True) for role, values in DATA.items()}
    longer["sample_weight"] = longer["sample_weight"].mask(longer["X"].index < 30, weight)
    assert_same(forest := fit(kind, **longer), kind)
    if kind in FORESTS:
        np.testing.assert_allclose(forest.oob_prediction_[30:], clean(kind).oob_prediction_, atol=1e-3)
        np.testing.assert_allclose(forest.oob_prediction_[:25], clean(kind).predict(NEW), atol=1e-3)


@each(ALL)
def test_useless_covariates_are_ignored_and_listed(kind):
    more = X.assign(constant=1, blank=np.nan, copy=X.age)
    assert_same(forest := fit(kind, X=more), kind, more[:25])
    assert forest.schema_.ignored == ("constant", "blank", "copy")


def threaded_answers(kind, n_jobs=8):
    return answers(fit(kind, {"n_jobs": n_jobs}))


@each(ALL)
def test_identical_on_any_threads(kind):
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(threaded_answers, [kind, kind]):
            np.testing.assert_array_equal(found, answers(clean(kind)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_identical_in_a_forked_child():
    here = [threaded_answers(kind) for kind in ALL]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.map_async(threaded_answers, ALL).get(300), here)


@each(ALL)
@pytest.mark.filterwarnings("ignore:.*not trained on")
def test_missing_outcomes_are_counted(kind):
    forest = fit(kind, y=DATA["y"].mask(X.index % 10 == 0))
    assert forest.n_missing_ == 30 and np.isfinite(answers(forest)).all()
    assert kind not in EFFECTS or "missing at random" in forest.estimand_


@each(INSTRUMENTED)
def test_missing_treatments_and_instruments(kind):
    gaps = {"treatment": DATA["treatment"].mask(X.index % 10 == 0), "y": DATA["y"].mask(X.index % 15 == 0)}
    with pytest.warns(UserWarning, match="3 of 300 rows are not in the study"):
        forest = fit(kind, **gaps, instrument=DATA["instrument"].mask(X.index < 3))
    assert np.isfinite(answers(forest)).all()


@each(ALL)
def test_awkward_covariates(kind):
    awkward = X.assign(
        age=X.age.mask(X.index % 7 == 0),
        joined=pd.date_range("2020-01-01", periods=N),
        id=2**60 + np.arange(N)[::-1],
        street=[f"street {k % 280}" for k in range(N)],
    )
    forest, new = fit(kind, X=awkward), awkward[:25].assign(income=np.nan)
    with pytest.warns(UserWarning, match="not seen at fit: 'never seen'"):
        unseen = answers(forest, new.assign(city="never seen"))
    assert np.isfinite(unseen).all()
    np.testing.assert_array_equal(unseen, answers(forest, new.assign(city=None)))
    assert len(forest.predict(new[:0])) == 0


@each(ALL)
def test_no_useful_covariate(kind):
    found = answers(fit(kind, X=X[["age"]] * 0))
    assert np.isfinite(found).all() and not np.ptp(found, axis=0).any()


@each(NUMERIC)
def test_a_constant_outcome(kind):
    expected = 3 if kind in MEANS else 0
    found = fit(kind, y=0 * DATA["y"] + 3 * (kind not in (RatioForest, SlopeForest))).predict(NEW)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@each([kind for kind in WITH_INTERVALS if kind is not sd.CausalTree])
@pytest.mark.parametrize("n_trees", [1, 7])
def test_few_trees_give_no_intervals(kind, n_trees):
    with pytest.raises(ValueError, match=r"(?i)too few"):
        fit(kind, {"n_estimators": n_trees}).predict_interval(NEW)


LITTLE = {
    "20 rows": trial(20),
    "2% treated": {"treatment": (X.index.to_series() % 50 == 0).astype(int), "instrument": None},
    "5 clusters": {"cluster": DATA["cluster"] % 5},
}


def width(forest):
    table = forest.predict_interval(NEW)
    assert np.isfinite(table.to_numpy()).all() and (table.std_error.to_numpy() > 0).all()
    return np.median(table.conf_high - table.conf_low)


@each(EFFECTS)
@pytest.mark.parametrize("case", LITTLE)
@pytest.mark.filterwarnings("ignore")
def test_too_little_data_widen_an_effects_intervals(kind, case):
    if kind is sd.CausalTree and case == "2% treated":
        with pytest.raises(ValueError, match="Too few rows or clusters in one arm"):
            fit(kind, **LITTLE[case])
    else:
        least = 1.1 if kind is sd.CausalTree else 1.5  # a tree with few clusters also has fewer leaves
        seeds = [{"random_state": seed} for seed in range(3)]  # so few trees give noisy widths
        ratios = [width(fit(kind, seed, **LITTLE[case])) / width(fit(kind, seed)) for seed in seeds]
        assert np.median(ratios) > least


@each([kind for kind in WITH_INTERVALS if kind not in EFFECTS])
@pytest.mark.filterwarnings("ignore")
def test_few_clusters_widen_the_other_forests_intervals(kind):
    enough = {"n_estimators": 400}  # or the trees' own noise is most of the width
    assert width(fit(kind, enough, **LITTLE["5 clusters"])) > 1.1 * width(fit(kind, enough))


@each([sd.RegressionForest, sd.LocalLinearForest])
def test_twenty_rows_tell_no_more_than_their_mean(kind):
    error = fit(kind, {"n_estimators": 400}, **trial(20)).predict_interval(NEW).std_error.median()
    assert error > 0.7 * trial(20)["y"].sem()


BAD = {
    "infinity": {"y": DATA["y"].mask(X.index == 3, np.inf)},
    "negative": {"sample_weight": -DATA["sample_weight"]},
    "one cluster": {"cluster": np.zeros(N)},
    "empty": {role: values[:0] for role, values in DATA.items()},
    "Duplicate": {"X": X.set_axis(["age", "age", "city"], axis=1)},
    "Did you mean 'cluster'": {"clusters": DATA["cluster"]},
    "'high' in row 3": {"y": DATA["y"].astype(object).mask(X.index == 3, "high")},
    "is the outcome": {"X": X.assign(y=DATA["y"])},
    "Nobody is treated": {"treatment": 0 * DATA["treatment"]},
    "is the treatment": {"X": X.assign(d=DATA["treatment"])},
    "is constant": {"instrument": 0 * DATA["instrument"]},
}


@each(NUMERIC)
def test_bad_input_is_a_clear_error(kind):
    for message, changes in BAD.items():
        if set(changes) & set(roles(kind, **changes)) and (kind in TREATED or "treatment" not in message):
            with pytest.raises(ValueError, match=message):
                fit(kind, **changes)


@each(FORESTS)
def test_forest_weights_sum_to_one_and_leave_out_the_cluster(kind):
    weights, cluster = clean(kind).forest_weights().toarray(), DATA["cluster"].to_numpy()
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert weights.min() == 0 and not weights[cluster[:, None] == cluster].any()
    np.testing.assert_allclose(clean(kind).proximity(NEW).diagonal(), 1)


@pytest.mark.parametrize(
    "options",
    [{}, {"bootstrap": True}, {"honesty": False}, {"prune_leaves": False}, {"equalize_clusters": True}],
    ids=str,
)
def test_forest_weights_reproduce_the_plain_forests(options):
    y, d, z = (DATA[role].to_numpy() for role in ("y", "treatment", "instrument"))
    forest = fit(sd.RegressionForest, options)
    np.testing.assert_allclose(forest.forest_weights() @ y, forest.oob_prediction_, atol=1e-5)
    forest = fit(sd.ProbabilityForest, options)
    classes = np.eye(3)[y.round().clip(0, 2).astype(int)]
    np.testing.assert_allclose(forest.forest_weights(NEW) @ classes, forest.predict_proba(NEW), atol=1e-5)
    forest = fit(
        sd.InstrumentalForest, options, centring=dict.fromkeys(["outcome", "treatment", "instrument"], 0 * y)
    )
    covariances = np.array([np.cov([z, y, d], aweights=w)[0] for w in forest.forest_weights(NEW).toarray()])
    np.testing.assert_allclose(covariances[:, 1] / covariances[:, 2], forest.predict(NEW), atol=1e-4)


@each([kind for kind in FORESTS if kind in WITH_INTERVALS])
def test_more_trees(kind):
    merged = clean(kind).merge(fit(kind, {"random_state": 1})).add_trees(20)
    assert merged.apply(NEW).shape == (25, 140)
    assert np.corrcoef(answers(merged)[:, 0], answers(clean(kind))[:, 0])[0, 1] > 0.8


@each(ALL)
def test_clone_pickle_and_pipeline(kind):
    numeric, given = X[["age", "income"]], roles(kind)
    pipeline = clone(make_pipeline(StandardScaler(), make(kind)))
    passed = {f"{kind.__name__.lower()}__{role}": given[role] for role in given.keys() - {"X", "y"}}
    predicted = pickle.loads(pickle.dumps(pipeline.fit(numeric, given["y"], **passed))).predict(numeric)
    np.testing.assert_allclose(predicted, fit(kind, X=numeric).predict(numeric), atol=0.01)


@each([kind for kind in EFFECTS if kind in FORESTS])
def test_the_average_is_the_cace(kind):
    frame = X.assign(**{DATA[role].name: DATA[role] for role in DATA.keys() - {"X"}})
    instrument = "z" if kind in INSTRUMENTED and kind is not sd.LinearModelForest else None
    average = (clean(kind) if instrument else fit(kind, instrument=None)).average_effect()
    expected = sd.cace(frame, "y", "d", instrument, covariates=list(X), cluster="g", weights="w")
    np.testing.assert_allclose(
        [average.estimate, average.std_error], [expected.estimate, expected.std_error], rtol=0.01
    )


def test_cross_validation():
    assert cross_val_score(make(sd.LocalLinearForest), X, 2 * X.age + X.income, cv=2).min() > 0.95


def with_a_treatment(kind):
    "The same estimator, with a treatment made up, since scikit-learn's checks pass none."

    def fit(self, X, y, sample_weight=None):
        n_rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        treatment = np.random.default_rng(0).permutation(n_rows) % 2
        return kind.fit(self, X, y, treatment, sample_weight=sample_weight)

    name = f"Treated{kind.__name__}"
    globals()[name] = type(name, (kind,), {"fit": fit, "__module__": __name__})
    return globals()[name]


NOT_APPLICABLE = {
    "check_sample_weight_equivalence_on_dense_data": "rows are subsampled, so weights are not copies",
    "check_estimators_empty_data_messages": "a forest may have no covariate",
    "check_supervised_y_2d": "an outcome of one column is taken without a warning",
    "check_fit2d_1sample": "an effect forest refuses one row for its constant treatment",
}


@each([kind for kind in FORESTS if kind not in (RatioForest, SlopeForest)])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(kind):
    estimator = make(with_a_treatment(kind) if kind in TREATED else kind, 16)
    results = check_estimator(estimator, expected_failed_checks=NOT_APPLICABLE, on_fail=None, on_skip=None)
    assert not {r["check_name"]: repr(r["exception"])[:230] for r in results if r["status"] == "failed"}


def test_a_survival_forests_allowance_for_few_events_follows_its_real_neighbours():
    rng = np.random.default_rng(0)
    X, time, end = rng.normal(size=(2000, 3)), rng.exponential(100, 2000), rng.uniform(0, 2, 2000)
    forest = sd.SurvivalForest(200, n_jobs=1).fit(X, np.minimum(time, end), time < end)
    weights = forest.forest_weights(X[:50])
    neighbours = np.median(1 / (weights * weights).sum(axis=1))
    errors = np.ravel(forest.survival_interval(X[:50], 0.2).filter(like="std_error"))
    # With next to no events, the error is that of the 2.5 pseudo-events.
    assert 0.8 < np.median(errors) / (2.5**0.5 / neighbours) < 1.5
