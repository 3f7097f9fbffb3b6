"""How often the averages' 95% intervals and robust sets cover their stated estimands.

python tests/benchmarks/cace_coverage.py [RUNS] [DESIGN ...]
"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import super_dummy as sd
from super_dummy.datasets.simulate import simulate_trial
from super_dummy.dummies.instrument import fit_super_weights
from super_dummy.iv.attrition.assumptions import NEEDS
from super_dummy.iv.effect import Effect, weighted_by
from super_dummy.scores.aipw import fit_further, fit_scores
from super_dummy.study.reading import read_study

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}
POPULATION = pd.DataFrame({"x0": np.random.default_rng(0).normal(size=2_000_000)})


def sloped(x):
    return 1 + x.x0 / 2


def rare(x):
    return 0.03 + 0.9 * expit(3 * (x.x0 - 1))


def pocket(x):
    return 0.005 + 0.5 * (x.x0 > 1.5)


def paired(trial, rng):
    """Assign one of each pair of neighbours in x0."""
    trial = trial.sort_values("x0").assign(stratum=np.arange(len(trial)) // 2)
    z = (np.arange(len(trial)) + rng.integers(2, size=len(trial) // 2)[trial.stratum]) % 2
    d = np.where(trial.type == "complier", z, trial.type == "always")
    return trial.assign(z=z, d=d, y=np.where(d, trial.y1, trial.y0))


WEIGHTED_TRUTH = np.average(sloped(POPULATION), weights=0.25 + 1.5 * expit(2 * POPULATION.x0))
CLUSTERS, STRATA = {"cluster": "cluster"}, {"strata": "stratum"}

# name: (simulator's options, design's columns, methods, true CACE)
DESIGNS = {
    "plain": ({"effect": sloped}, {}, "standard adjusted", 1),
    "weighted": (
        {"effect": sloped, "weighted": True},
        {"weights": "weight"},
        "standard adjusted",
        WEIGHTED_TRUTH,
    ),
    "stratified": ({"strata": 5}, STRATA, "standard adjusted", 1),
    "matched pairs": ({}, STRATA, "standard", 1),
    "confounded": ({"propensity": lambda x: expit(x.x0)}, {}, "adjusted", 1),
    "known propensity": ({"propensity": lambda x: expit(x.x0)}, {"propensity": "propensity"}, "standard", 1),
    "20 clusters assigned": ({"clusters": 20}, CLUSTERS, "standard adjusted", 1),
    "20 clusters, people assigned": ({"clusters": 20, "assign_clusters": False}, CLUSTERS, "standard", 1),
    "2% assigned": ({"propensity": 0.02, "compliance": 1}, {}, "standard", 1),
    "mar": ({"attrition": "mar"}, {}, "adjusted", 1),
    "latent": ({"attrition": "latent"}, {}, "standard", 1),
    "rare compliers": ({"n": 2000, "compliance": rare, "effect": sloped}, {}, "super", None),
    "weak": ({"compliance": 0.03}, {}, "standard adjusted super", 1),
    "weak, compliers in a pocket": ({"compliance": pocket}, {}, "super", 1),
    "weak, 20 clusters": ({"compliance": 0.03, "clusters": 20}, CLUSTERS, "standard", 1),
    "weak, latent": ({"compliance": 0.03, "attrition": "latent"}, {}, "standard", 1),
}


def estimates(trial, design, methods, attrition, truth):
    """What `cace` reports first, without the estimates beside it; and its estimand's value."""
    plain, adjusted = (
        cache(lambda x=x: fit_scores(read_study(trial, **ROLES, covariates=x, **design), n_jobs=1))
        for x in (None, ["x0", "x1"])
    )
    for method in methods:
        scores = fit_further(plain() if method == "standard" else adjusted(), NEEDS[attrition])
        h = fit_super_weights(scores) if method == "super" else None
        value = np.average(trial.tau, weights=h * trial.compliance) if truth is None else truth
        yield method, Effect(scores, method, weighted_by(h), attrition).bare(), value


def covers(fit, truth):
    low, high = fit.conf_int()
    return {
        "interval": low <= truth <= high,
        "robust set": any(low <= truth <= high for low, high in fit.robust_set()),
        "F": fit.reduced_form.first_stage_f,
    }


def trial_runs(name, seed):
    options, design, methods, truth = DESIGNS[name]
    trial = simulate_trial(**{"n": 1000, "n_covariates": 2} | options, random_state=seed)
    trial = paired(trial, np.random.default_rng([seed, 1])) if name == "matched pairs" else trial
    for method, fit, value in estimates(
        trial, design, methods.split(), options.get("attrition", "mar"), truth
    ):
        if fit.reduced_form is not None:  # an undefined estimate claims nothing
            yield {"design": name, "method": method, **covers(fit, value)}


def smoker_runs(name, seed):
    def smokes(x):
        return x.x1 > 0.8416

    rules = {"effect": lambda x: 2 * smokes(x), "compliance": lambda x: 0.8 - 0.3 * smokes(x)}
    trial = simulate_trial(2000, n_covariates=3, **rules, random_state=seed)
    w = sd.membership(smokes(trial).where(trial.x2 < 0.2533), group=True)
    yield {"design": name, "method": "unmixed", **covers(sd.subgroup_effect(trial, **ROLES, membership=w), 2)}


def bounds_runs(name, seed):
    trial = simulate_trial(1000, n_covariates=1, attrition="outcome", random_state=seed)
    low, high = sd.attrition_bounds(trial, **ROLES).conf_int()
    yield {"design": name, "method": "bounds", "interval": low <= 1 <= high}


RUNNERS = dict.fromkeys(DESIGNS, trial_runs) | {"smokers": smoker_runs, "outcome decides": bounds_runs}
FORMATS = {"interval": ".1%", "robust set": ".1%", "F": ".1f"}


def coverage(name, runs):
    rows = pd.DataFrame([row for seed in range(runs) for row in RUNNERS[name](name, seed)])
    return rows.groupby(["design", "method"], sort=False).mean()


if __name__ == "__main__":
    print("| Design | Method | Interval | Robust set | Mean F |\n|---|---|---|---|---|")
    for name in sys.argv[2:] or RUNNERS:
        for labels, row in coverage(name, int(sys.argv[1]) if sys.argv[1:] else 1000).iterrows():
            figures = [f"{row[key]:{form}}" if key in row else "" for key, form in FORMATS.items()]
            print("|", " | ".join([*labels, *figures]), "|", flush=True)
