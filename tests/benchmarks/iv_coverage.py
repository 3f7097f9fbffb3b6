"""How often the 95% intervals of 2SLS, the bounds, quantile effects and complier profiles cover the truth.

python tests/benchmarks/iv_coverage.py [RUNS] [DESIGN ...]
"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from super_dummy.datasets.simulate import simulate_trial, true_cace
from super_dummy.iv.attrition.bounds import attrition_bounds
from super_dummy.iv.averages.compliers import complier_profile
from super_dummy.iv.averages.quantiles import quantile_effects
from super_dummy.iv.regression.marginal import marginal_effects
from super_dummy.iv.regression.partially_linear import partially_linear
from super_dummy.iv.regression.tsls import tsls

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}
# name: (the simulator's arguments, the estimators')
DESIGNS = {
    "plain": ({}, {}),
    "weighted": ({"weighted": True}, {"weights": "weight"}),
    "stratified": ({"strata": 4}, {"strata": "stratum"}),
    "20 clusters": ({"clusters": 20}, {"cluster": "cluster"}),
    "attrition": ({"attrition": "mar"}, {}),
}
SHARED = {"n_covariates": 2, "effect": lambda x: 1 + x.x1 / 2, "baseline": lambda x: x.x1}


def draw(design, seed, n=1000, **changes):
    return simulate_trial(n, random_state=seed, **SHARED | DESIGNS[design][0] | changes)


def worst_attrition(trial):
    """Only the treated report their lowest outcomes, which puts the true effect on the upper bound."""
    return trial.assign(y=trial.y1.where(trial.d == 1, trial.y0.where(trial.y1 > -0.5)))


@cache
def truths(design):
    population = draw(design, 10**6, 10**6, **({"clusters": 10**5} if design == "20 clusters" else {}))
    compliers = population[population.type == "complier"]
    weights = compliers.get("weight", pd.Series(1.0, compliers.index))
    y0, y1 = (np.quantile(compliers[y], 0.25, weights=weights, method="inverted_cdf") for y in ("y0", "y1"))
    always = compliers.y1 > -0.5
    return {
        "cace": true_cace(population),
        "always": np.average((compliers.y1 - compliers.y0)[always], weights=weights[always]),
        "quartile": y1 - y0,
    }


def covers(interval, truth):
    return bool(np.asarray(interval[0]).flat[0] <= truth <= np.asarray(interval[1]).flat[0])


def one_run(design, seed):
    trial, options, truth = draw(design, seed), DESIGNS[design][1], truths(design)
    if design == "attrition":  # complete cases are right only when outcomes go missing by chance alone
        linear = draw(design, seed, attrition=None).assign(y=lambda t: t.y.where(t.index % 3 > 0))
        bounded, always = draw(design, seed, attrition="outcome"), truth["cace"]
    else:
        linear, bounded, always = trial, worst_attrition(trial), truth["always"]
    fit = tsls(linear, **ROLES, **options, covariates=["x1"])
    weak = tsls(draw(design, seed, compliance=0.03, attrition=None), **ROLES, **options)
    quartile = quantile_effects(trial, **ROLES, **options, quantiles=[0.25])
    return {
        "2SLS": covers(fit.conf_int(), truth["cace"]),
        "robust set": any(covers(piece, truth["cace"]) for piece in fit.robust_set()),
        "robust set, F near 2": any(covers(piece, truth["cace"]) for piece in weak.robust_set()),
        "bounds": covers(attrition_bounds(bounded, **ROLES, **options).conf_int(), always),
        "quartile effect": covers(quartile.conf_int(), truth["quartile"]),
        "complier share": covers(complier_profile(trial, **ROLES, **options).conf_int(), 0.6),
    }


def adjusted_run(seed):
    """The instrument is random only given x1, which also moves the outcome and the effect."""
    trial, truth = draw("plain", seed, propensity=lambda x: expit(x.x1 / 2)), truths("plain")
    options = {"covariates": ["x1"], "n_jobs": 1}
    means = complier_profile(trial, **ROLES, **options).tables["covariate_means"].loc["x1"]
    bounds = attrition_bounds(worst_attrition(trial), **ROLES, **options)
    quartile = quantile_effects(trial, **ROLES, **options, quantiles=[0.25])
    return {
        "bounds": covers(bounds.conf_int(), truth["always"]),
        "quartile effect": covers(quartile.conf_int(), truth["quartile"]),
        "complier mean": abs(means["compliers"]) <= 1.96 * means["compliers s.e."],
        "partially linear": covers(partially_linear(trial, **ROLES, **options).conf_int(), truth["cace"]),
    }


def marginal_run(seed, n=3000):
    rng = np.random.default_rng(seed)
    z, x, u = rng.uniform(-2.5, 2.5, n), rng.normal(size=n), rng.uniform(size=n)
    d = u < expit(z + x / 2)
    people = pd.DataFrame({"y": x - u + d * (3 - 3 * u + x) + rng.normal(size=n), "d": d, "z": z, "x": x})
    fit = marginal_effects(people, **ROLES, covariates=["x"], points=5)
    low, high = fit.conf_int()
    return {"marginal effect": covers((low.iloc[1], high.iloc[1]), 3 - 3 * fit.details["resistance"][1])}


def coverage(design, runs):
    run = {"confounded": adjusted_run, "continuous": marginal_run}.get(design, lambda s: one_run(design, s))
    return pd.DataFrame(map(run, range(runs))).mean()


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    designs = sys.argv[2:] or [*DESIGNS, "confounded", "continuous"]
    # The confounded design fits forests, so it gets fewer runs.
    found = {name: coverage(name, runs * 3 // 10 if name == "confounded" else runs) for name in designs}
    print(pd.DataFrame(found).to_string(na_rep=""))
