"""The default forest's error and coverage, on studies whose effects are known."""

import numpy as np
import pandas as pd
import pytest
from forest_designs import RARE
from scipy.special import expit

import super_dummy as sd

# Each design needs another part of the pipeline: the trend, the splines, the compliance weights,
# the centring, and the shrinkage. Beside it is its mean squared error over the draws below.
DESIGNS = {
    "line": ({"effect": lambda x: 1 + (x.x1 + x.x2 + x.x3) / 2}, 0.032),
    "step": ({"effect": lambda x: 2.0 * (x.x1 > 0.3) * (x.x2 > -0.5)}, 0.1),
    "few comply": ({"effect": lambda x: abs(x.x1), "compliance": lambda x: expit(3 * x.x2)}, 0.025),
    "confounded": ({"effect": lambda x: 1 + x.x1, "propensity": lambda x: expit(x.x0)}, 0.035),
    "constant": ({"effect": 1.0}, 0.0059),
}


def predictions(design, seed):
    trial = sd.simulate_trial(3000, random_state=seed, **design)
    forest = sd.TransformedOutcomeForest(400).fit(trial.filter(regex="^x"), trial.y, trial.d, trial.z)
    return forest.predict_interval().assign(truth=trial.tau)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_default_forest_keeps_its_accuracy(name):
    design, error = DESIGNS[name]
    table = pd.concat(predictions(design, seed) for seed in range(6))
    # Another stream of trees moves the error by a few percent, so 30% more is a real loss.
    assert np.mean((table.estimate - table.truth) ** 2) < 1.3 * error
    assert table.truth.between(table.conf_low, table.conf_high).mean() > 0.9


def test_intervals_cover_on_a_rare_outcome():
    covered = []
    for seed in range(3):
        study, new = RARE["same_odds_ratio"].draw(seed)
        forest = sd.TransformedOutcomeForest().fit(study.filter(regex="^x"), study.y, study.d)
        table = forest.predict_interval(new.filter(regex="^x"))
        covered.append(new.tau.between(table.conf_low, table.conf_high).mean())
    assert np.mean(covered) > 0.92


def test_the_mean_prediction_follows_the_average_where_the_noisy_gain_most():
    for rng in map(np.random.default_rng, range(3)):
        x, d = rng.normal(size=(4000, 6)), rng.integers(0, 2, 4000)
        y = np.exp(x[:, 0] + x[:, 1] / 2 + 0.5 * d + rng.normal(0, 0.7, 4000))
        forest = sd.TransformedOutcomeForest().fit(x, y, d)
        average = forest.average_effect()
        assert abs(forest.predict().mean() - average.estimate) < 2 * average.std_error


def test_another_seed_gives_the_same_answer_on_skewed_data():
    for rng in map(np.random.default_rng, range(3)):
        x = rng.lognormal(0, 1.5, (1500, 8))
        z = rng.integers(0, 2, 1500)
        d = z * (rng.random(1500) < 0.7)
        untreated = x[:, 0] * x[:, 1] ** 0.5 * rng.lognormal(0, 0.3, 1500)
        y = untreated + d * untreated.std() * (0.2 + 0.5 * (x[:, 2] > 1))
        first, second = (
            sd.TransformedOutcomeForest(random_state=seed).fit(x, y, d, z).predict_interval(x)
            for seed in (0, 1)
        )
        assert np.mean((first.estimate - second.estimate) ** 2) < np.mean(first.std_error**2)


@pytest.mark.parametrize(
    ("options", "trees"),
    [({}, 200), ({"adaptive": False}, 2000), ({"n_estimators": 60}, 60), ({"bag_size": 5}, 500)],
)
def test_only_the_stack_grows_few_trees(options, trees):
    trial = sd.simulate_trial(300)
    forest = sd.TransformedOutcomeForest(**options).fit(trial.filter(regex="^x"), trial.y, trial.d, trial.z)
    assert forest.ensemble_.n_trees == trees


def observational(seed, rows=2500):
    """Steps and interactions decide treatment, the baseline follows the propensity, and noise is slight."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, 15))).add_prefix("x")
    propensity = expit(3 * (x.x0 > 0) * x.x1 + 3 * (x.x2 > 0.5) + 2 * x.x3 - 1)
    d, tau = rng.binomial(1, propensity), 0.5 + (x.x4 > 0) * (x.x5 > -0.5) + 0.3 * x.x3
    y = np.sin(3 * propensity) + 2 * propensity + (x.x6 > 0) * x.x0 + d * tau + rng.normal(0, 0.2, rows)
    return x, y, d, tau, propensity.between(0.01, 0.99)


@pytest.mark.filterwarnings("ignore:Left out")
def test_sharp_effects_are_learned_where_overlap_is_poor():
    # A processor's rounding sends the spline sampler down another path, which can double one draw's error.
    errors = []
    for seed in range(4):
        x, y, d, tau, _ = observational(seed)
        table = sd.TransformedOutcomeForest(200).fit(x, y, d).predict_interval(x)
        errors.append(np.mean((table.estimate - tau) ** 2) / tau.var())
        assert tau.between(table.conf_low, table.conf_high).mean() > 0.9
    assert np.mean(errors) < 0.03


def test_strong_confounding_is_removed_and_the_overlap_is_steady():
    for seed in range(4):
        x, y, d, tau, overlap = observational(seed)
        fit = sd.cace(x.assign(y=y, d=d), "y", "d", covariates=list(x))
        assert abs(fit.estimate - tau[overlap].mean()) < min(3 * fit.std_error, 0.08)
        assert abs(fit.n_used / len(x) - overlap.mean()) < 0.06


def test_local_linear_intervals_cover():
    def truth(x):
        return 20 * (x[:, 0] - 0.5) ** 3 + x @ [0, 10, 10, 5, 5, 2, 2, 2, 2, 2]

    covered = []
    for rng in map(np.random.default_rng, range(8)):
        x, new = rng.random((600, 10)), rng.random((100, 10))
        table = sd.LocalLinearForest(400).fit(x, truth(x) + rng.normal(size=600)).predict_interval(new)
        covered.append((table.conf_low < truth(new)) & (truth(new) < table.conf_high))
    assert 0.9 < np.mean(covered) < 0.99
