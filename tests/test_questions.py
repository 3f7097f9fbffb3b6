"""The identities and invariances of the questions that a fitted forest answers."""

import numpy as np
import pandas as pd
import pytest

import super_dummy as sd


@pytest.fixture(scope="module")
def trial():
    rng, n = np.random.default_rng(0), 1200
    X = pd.DataFrame({"age": rng.uniform(-1, 1, n), "region": rng.choice(["north", "south", None], n)})
    X["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(100, size=n), "D")
    z = rng.integers(0, 2, n)
    d = z * (rng.random(n) < 0.7)
    y = (1 + 2 * X.age.to_numpy()) * d + rng.normal(size=n)
    design = {
        "cluster": np.arange(n) // 3,
        "sample_weight": rng.uniform(1, 2, n),
        "strata": np.arange(n) // 600,
    }
    return X, np.where(rng.random(n) < 0.1, np.nan, y), d, z, design


@pytest.fixture(scope="module")
def forest(trial):
    return sd.InstrumentalForest(100).fit(*trial[:4], **trial[4])


def numbers(forest):
    results = [forest.average_effect(target) for target in ("all", "treated", "overlap")]
    results += [forest.best_linear_projection(["age"]), forest.sorted_effects(3), forest.ranking_curve()]
    return np.concatenate([result.tidy()[["estimate", "std_error"]] for result in results])


def test_the_average_is_the_cace(trial, forest):
    X, y, d, z, design = trial
    frame = X.assign(y=y, d=d, z=z, **design)
    fit = sd.cace(
        frame, "y", "d", "z", covariates=list(X), cluster="cluster", weights="sample_weight", strata="strata"
    )
    for same in (
        forest.average_effect(),
        forest.best_linear_projection([]),
        forest.average_effect(subset="age < 9"),
    ):
        np.testing.assert_allclose(same.tidy(), fit.tidy())
    scores = forest.doubly_robust_scores()
    np.testing.assert_allclose(np.average(scores.score, weights=scores.weight), fit.estimate)


def test_a_projection_on_a_dummy_gives_the_subsets(trial, forest):
    older = (trial[0].age > 0).rename("older")
    young, old = (forest.average_effect(subset=rows).estimate for rows in (~older, older[::-1]))
    np.testing.assert_allclose(forest.best_linear_projection(older).estimate, [young, old - young])
    assert list(forest.best_linear_projection(["region"]).terms)[-1] == "region is missing"


def test_reversing_the_instrument_changes_nothing(trial, forest):
    X, y, d, z, design = trial
    reverse = sd.InstrumentalForest(100).fit(X, y, d, 1 - z, **design)
    np.testing.assert_allclose(numbers(reverse), numbers(forest), atol=0.1)
    assert reverse.test_heterogeneity().p_value < 1e-4
    assert (reverse.policy_tree(1).predict(X) == (X.age > -0.5)).mean() > 0.8


def test_flipping_the_treatment_negates_effects(trial):
    X, y, _, z, _ = trial
    plain, flipped = (sd.CausalForest(100).fit(X, np.nan_to_num(y), d) for d in (z, 1 - z))
    np.testing.assert_allclose(
        flipped.average_effect("control").estimate, -plain.average_effect("treated").estimate
    )
    np.testing.assert_allclose(
        flipped.sorted_effects().estimate, -plain.sorted_effects().estimate[::-1], atol=0.02
    )


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_matter(trial, forest, scale, shift):
    X, y, d, z, design = trial
    other = sd.InstrumentalForest(100).fit(X, scale * y + shift, d, z, **design)
    # A shift of 1e9 rounds the outcome, which can move a row from one sorted group to the next.
    np.testing.assert_allclose(numbers(other) / scale, numbers(forest), atol=0.06 if shift else 0.03)
    np.testing.assert_allclose(
        other.test_heterogeneity().statistic, forest.test_heterogeneity().statistic, rtol=0.03
    )
    np.testing.assert_allclose(
        other.test_calibration().estimate, forest.test_calibration().estimate, rtol=0.03
    )


def test_rows_outside_the_study_keep_masks_aligned(trial):
    X, y, d, z, _ = trial
    kept = np.arange(len(X)) % 4 > 0
    whole = sd.InstrumentalForest(60).fit(X, y, d, z, sample_weight=kept * 1.0)
    part = sd.InstrumentalForest(60).fit(X[kept], y[kept], d[kept], z[kept])
    for ask in (
        lambda f, X: f.average_effect(subset=(X.age > 0).to_numpy()),
        lambda f, X: f.ranking_curve(X.age),
        lambda f, X: f.best_linear_projection(X[["age"]]),
    ):
        np.testing.assert_allclose(ask(whole, X).tidy(), ask(part, X[kept]).tidy())
    assert whole.doubly_robust_scores().index.equals(X.index[kept])


@pytest.mark.parametrize("kind", [sd.InstrumentalForest, sd.TransformedOutcomeForest])
def test_a_continuous_instrument(kind):
    rng = np.random.default_rng(0)
    X, (z, hidden, noise) = rng.normal(size=(2000, 2)), rng.normal(size=(3, 2000))
    d = z + X[:, 1] + hidden
    y = np.where(rng.random(2000) < 0.1, np.nan, (1 + X[:, 0] / 2) * d + hidden + noise)
    forest = kind(100).fit(X, y, d, z + X[:, 1])
    for result, truth in [(forest.average_effect(), 1), (forest.best_linear_projection(), [1, 0.5, 0])]:
        assert np.all(abs(result.estimate - truth) < 3 * result.std_error)
    assert forest.test_heterogeneity().p_value < 0.001 and "missing at random" in result.estimand
    assert forest.partial_dependence("x0", [-1, 1]).estimate.diff().iloc[1] > 0.5
    for ask in (forest.policy_tree, lambda: forest.average_effect("treated")):
        with pytest.raises(ValueError, match="binary"):
            ask()


def test_estimands_name_the_transformed_target(trial):
    X, y, d, z, _ = trial
    X = X.assign(w=(X.age > 0) * 1.0)
    forest = sd.TransformedOutcomeForest(60, alpha="w", beta=lambda X: -X.w).fit(X, y, d, z)
    average = forest.average_effect()
    assert abs(average.estimate - 1) < 3 * average.std_error
    others = [
        forest.test_calibration(),
        forest.sorted_effects(),
        forest.ranking_curve(),
        forest.policy_tree().value,
    ]
    for result in (average, forest.best_linear_projection(["age"]), *others):
        assert forest.target_ in result.estimand and "CACE" not in result.estimand
    assert forest.target_ in forest.test_heterogeneity().null
    assert forest.partial_dependence("w").estimate[0] == 0


def test_rows_with_the_same_covariates_tie():
    rng = np.random.default_rng(0)
    x, d = rng.integers(0, 2, (2, 2000))
    y = x * d / 2 + rng.normal(size=2000)
    forest = sd.CausalForest(400).fit(x[:, None], y, d)
    groups = forest.sorted_effects(4)
    assert (abs(groups.estimate - [0, 0, 0.5, 0.5]) < 2 * groups.std_error).all()
    assert forest.test_heterogeneity().p_value < 0.01
    blind = sd.CausalForest(60).fit(np.ones((2000, 1)), y, d)
    assert blind.test_heterogeneity().p_value == 1 and blind.test_calibration().terms == ("mean_prediction",)
    assert list(blind.policy_tree().rules.index) == ["everyone"]
    with pytest.raises(ValueError, match="same rank"):
        blind.ranking_curve()


def test_the_forests_own_predictions_are_not_outside_priorities(forest):
    np.testing.assert_array_equal(
        forest.ranking_curve(forest.oob_prediction_).tidy(), forest.ranking_curve().tidy()
    )


def test_partial_dependence_is_a_mean_of_predictions(trial, forest):
    X = trial[0].head(50)
    table = forest.partial_dependence("region", X=X)
    assert list(table.index) == ["north", "south"]
    np.testing.assert_allclose(
        table.estimate, [forest.predict(X.assign(region=r)).mean() for r in table.index]
    )
    assert forest.partial_dependence("joined").index.dtype.kind == "M"


def test_a_policy_uses_only_the_covariates_that_it_may(trial, forest):
    policy = forest.policy_tree(cost=1, covariates=["age"])
    assert all(rule.startswith("age") for rule in policy.rules.index)
    assert (policy.predict(trial[0][["age"]]) == (trial[0].age > 0)).mean() > 0.8


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda f: f.average_effect("treatd"), "target"),
        (lambda f: f.average_effect(subset="agee > 0"), "age"),
        (lambda f: f.average_effect(subset=np.arange(1200) < 2), "fewer than two"),
        (lambda f: f.best_linear_projection(["agee"]), "age"),
        (lambda f: f.sorted_effects(1), "n_groups"),
        (lambda f: f.ranking_curve(shares=[10]), "shares"),
        (lambda f: f.ranking_curve(shares=[0.001]), "fewer than ten"),
        (lambda f: f.ranking_curve(np.full(1200, np.nan)), "every row"),
        (lambda f: f.partial_dependence("region", ["west"]), "no level"),
        (lambda f: f.partial_dependence("agee"), "age"),
        (lambda f: f.policy_tree(covariates=["agee"]), "age"),
        (lambda f: sd.CausalForest().test_heterogeneity(), "not fitted"),
        (lambda f: sd.CausalForest().variable_importance(), "not fitted"),
    ],
)
def test_bad_questions_are_refused(forest, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(forest)


def test_few_events_in_a_small_arm_are_no_heterogeneity():
    rejections = []
    for rng in map(np.random.default_rng, range(40)):
        x, y, d = rng.random((1000, 10)) < 0.15, rng.random(1000) < 0.1, rng.random(1000) < 0.1
        rejections.append(sd.CausalForest(100, n_jobs=1).fit(x, y, d).test_heterogeneity().p_value < 0.05)
    assert sum(rejections) <= 5
