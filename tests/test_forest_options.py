"""Each option of the forests does what its page says."""

import inspect

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import super_dummy as sd

RNG = np.random.default_rng(0)
X = RNG.random((800, 6))
D = RNG.integers(0, 2, 800)
Y = 4 * (X[:, 0] > 0.5) + RNG.normal(size=800)
CLUSTER = np.repeat(np.arange(80), [4] * 40 + [16] * 40)


def fit(cluster=None, y=Y, **options):
    return sd.RegressionForest(**{"n_estimators": 40, "n_jobs": 1} | options).fit(X, y, cluster=cluster)


def samples(forest):
    "Each tree's splitting and honest rows, as rows of the input."
    training = forest.training_
    return [
        [training.study.positions[rows] for rows in tree] for tree in forest.ensemble_.samples(training.rows)
    ]


def leaf_sizes(forest, part):
    "The splitting (0) or honest (1) rows in every leaf."
    leaves = forest.apply(X).T
    found = np.concatenate([tree[rows[part]] for tree, rows in zip(leaves, samples(forest))])
    return np.bincount(found, minlength=leaves.max() + 1)


def test_trees_come_in_whole_bags_that_share_a_half():
    forest = fit(n_estimators=10, bag_size=4, sample_fraction=0.25)
    drawn = [np.concatenate(rows) for rows in samples(forest)]
    assert len(drawn) == 12
    assert 300 < len(np.unique(drawn[:4])) <= 400 < len(np.unique(drawn[2:6]))
    with pytest.raises(ValueError, match="bag_size of 2"):
        fit(bag_size=1).predict_interval(X)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, (200, 200)),
        ({"sample_fraction": 0.2}, (80, 80)),
        ({"honesty_fraction": 0.75}, (300, 100)),
        ({"sample_fraction": 0.8, "variance": "jackknife"}, (320, 320)),
    ],
)
def test_honest_halves(options, sizes):
    for split, fill in samples(fit(**options)):
        assert (len(split), len(fill)) == sizes and not set(split) & set(fill)


def test_without_honesty_one_sample_does_both():
    for split, fill in samples(fit(honesty=False)):
        assert len(split) == 400 and np.array_equal(split, fill)


def test_bootstrap_draws_with_replacement():
    for split, fill in samples(fit(bootstrap=True)):
        assert len(split) + len(fill) == 800 and not set(split) & set(fill)
        assert 450 < len({*split, *fill}) < 560


def test_empty_leaves_are_pruned_or_abstain():
    assert leaf_sizes(fit(), 1).min() > 0
    kept = fit(prune_leaves=False)
    assert leaf_sizes(kept, 1).min() == 0
    assert abs(fit(y=Y + 100, prune_leaves=False).predict(X) - 100 - kept.predict(X)).max() < 1e-3


def test_fewer_covariates_at_a_node_miss_the_best_one():
    at_root = [fit(n_estimators=400, max_features=k).ensemble_.usage[0, 0] / 400 for k in (1, 3, 60)]
    np.testing.assert_allclose(at_root, [0.25, 0.5, 1], atol=0.07)
    assert fit(n_estimators=400, n_candidates=1).ensemble_.usage[0, 0] / 400 == pytest.approx(1 / 6, abs=0.06)


def test_a_small_node_is_not_split():
    assert leaf_sizes(fit(min_samples_leaf=200), 0).min() == 200
    assert leaf_sizes(fit(min_samples_leaf=199), 0).max() < 200


def test_a_causal_leaf_keeps_both_arms():
    forest = sd.CausalForest(20, min_samples_leaf=12).fit(X, Y * D, D, propensity=0.5)
    for leaves, (split, _) in zip(forest.apply(X).T, samples(forest)):
        counts = [np.bincount(D[split][leaves[split] == leaf], minlength=2) for leaf in np.unique(leaves)]
        assert len(counts) > 1 and np.min(counts) >= 12


def test_depth_and_balance():
    assert len(np.unique(fit(max_depth=2).apply(X)[:, 0])) == 4
    rare = 1.0 * (X[:, 0] > 0.9)
    assert leaf_sizes(fit(y=rare, max_depth=1), 0).min() < 30
    assert leaf_sizes(fit(y=rare, max_depth=1, balance=0.3), 0).min() >= 60


def test_clusters_are_sampled_whole_or_in_part():
    for options, sizes in [
        ({}, {4, 16}),
        ({"samples_per_cluster": 6}, {4, 6}),
        ({"equalize_clusters": True}, {4}),
    ]:
        for split, fill in samples(fit(CLUSTER, **options)):
            assert len(set(CLUSTER[split]) | set(CLUSTER[fill])) == 40
            assert set(np.bincount(CLUSTER[np.r_[split, fill]])) - {0} == sizes
    with pytest.raises(ValueError, match="need clusters"):
        fit(equalize_clusters=True)


@pytest.mark.parametrize("rows", [None, 2, 8, 100])
def test_equalized_clusters_count_equally(rows):
    large = 1.0 * (CLUSTER >= 40)
    options = {"y": large, "n_estimators": 200, "min_samples_leaf": 800}
    assert fit(CLUSTER, **options).predict(X).mean() == pytest.approx(0.8, abs=0.02)
    equal = fit(CLUSTER, equalize_clusters=True, samples_per_cluster=rows, **options)
    assert equal.predict(X).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    "options", [{}, {"bag_size": 5}, {"variance": "jackknife"}, {"bootstrap": True}], ids=str
)
def test_each_variance_is_that_of_a_mean_when_nothing_splits(options):
    table = fit(n_estimators=6000, min_samples_leaf=800, **options).predict_interval(X[:1])
    assert table.std_error[0] == pytest.approx(Y.std() / 800**0.5, rel=0.15)


def test_seeds():
    assert np.array_equal(fit().predict(X), fit().predict(X))
    assert not np.array_equal(fit().predict(X), fit(random_state=1).predict(X))
    assert not np.array_equal(fit(random_state=None).predict(X), fit(random_state=None).predict(X))


def test_a_dose_has_its_slope_in_its_own_units():
    dose = X[:, 1] + np.random.default_rng(1).normal(size=800)
    slope = 1 + 2 * (X[:, 0] > 0.5)
    forests = [sd.CausalForest(200).fit(X, Y + slope * dose, unit * dose) for unit in (1, 1000)]
    assert np.mean((forests[0].predict() - slope) ** 2) < 0.1
    np.testing.assert_allclose(forests[0].predict(), 1000 * forests[1].predict(), atol=1e-3)


def test_a_learner_is_cross_fitted_on_the_given_folds():
    folds, centres = np.arange(800) % 2, {}
    for role, target in {"outcome": Y, "treatment": D}.items():
        by_fold = [LinearRegression().fit(X[folds != k], target[folds != k]).predict(X) for k in (0, 1)]
        centres[role] = np.choose(folds, by_fold)
    learned = sd.CausalForest(40).fit(X, Y, D, centring=LinearRegression(), folds=folds)
    np.testing.assert_allclose(
        learned.predict(), sd.CausalForest(40).fit(X, Y, D, centring=centres).predict(), atol=1e-5
    )
    with pytest.raises(ValueError, match="adaptive=False"):
        sd.TransformedOutcomeForest(40).fit(X, Y, D, folds=3)


@pytest.mark.parametrize("kind", [sd.CausalForest, sd.TransformedOutcomeForest, sd.CausalTree])
def test_a_misspelt_option_gets_a_suggestion(kind):
    with pytest.raises(ValueError, match="Did you mean 'min_samples_leaf'"):
        kind(min_sample_leaf=5)
    assert "min_samples_leaf" in inspect.signature(kind).parameters


def test_a_local_effects_error_is_at_least_that_of_its_fixed_weights():
    y, zero = Y - Y.mean(), np.zeros(800)
    forest = sd.LocalLinearCausalForest(2000, penalty=1e9, baseline_penalty=1e9)
    forest.fit(X, y, D, cluster=CLUSTER, centring={"outcome": zero, "treatment": zero})
    floors = []
    for w in forest.forest_weights(X[:60]).toarray():
        d, rest = D - w @ D, y - w @ y
        rest = rest - d * (w @ (d * rest)) / (w @ d**2)
        floors.append(np.linalg.norm(np.bincount(CLUSTER, w * d * rest)) / (w @ d**2))
    ratios = forest.predict_interval(X[:60]).std_error / floors
    np.testing.assert_allclose(ratios.min(), 1, atol=1e-3)
