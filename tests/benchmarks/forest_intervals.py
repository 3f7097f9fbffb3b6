"""The forests' standard errors against their true spread, and robust sets where the first stage vanishes.

usage: python forest_intervals.py {spread,robust} [--runs N]
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import super_dummy as sd

METHODS = {
    "jackknife, subsamples": {"variance": "jackknife"},
    "jackknife, bootstrap": {"bootstrap": True},
    "jackknife, bootstrap, no honesty": {"bootstrap": True, "honesty": False, "min_samples_leaf": 25},
    "little bags": {},
}


def spread(runs):
    """The mean standard error over the estimate's standard deviation across samples, at 30 points."""
    points, ratios = np.random.default_rng(0).normal(0, 0.7, (30, 3)), {}
    for name, options in METHODS.items():
        tables = []
        for seed in range(runs):
            trial = sd.simulate_trial(
                500, n_covariates=3, effect=lambda x: x.x1, compliance=0.8, random_state=seed
            )
            forest = sd.TransformedOutcomeForest(4000, adaptive=False, **options)
            forest.fit(trial.filter(regex="^x").to_numpy(), trial.y, trial.d, trial.z)
            tables.append(forest.predict_interval(points))
        by_point = pd.concat(tables).groupby(level=0)
        ratios[name] = (by_point.std_error.mean() / by_point.estimate.std()).describe()[
            ["mean", "min", "max"]
        ]
    return pd.DataFrame(ratios).T


def robust(runs):
    """Coverage by local first stage. The effect is different where the instrument does not reach."""
    designs = {
        "fading with x0": lambda x: np.clip(0.4 * x.x0, 0, 0.8),
        "0.05 everywhere": lambda x: 0.05 + 0 * x.x0,
    }
    new, rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 5))).add_prefix("x"), []
    for name, compliance in designs.items():

        def effect(x, compliance=compliance):
            return 1 + 2.0 * (compliance(x) == 0)

        band = pd.cut(compliance(new), [-1, 0, 0.1, 1], labels=["0", "up to 0.1", "above 0.1"])
        for kind in (sd.TransformedOutcomeForest, sd.InstrumentalForest):
            for seed in range(runs):
                trial = sd.simulate_trial(2000, effect=effect, compliance=compliance, random_state=seed)
                forest, tau = kind(1000).fit(trial.filter(regex="^x"), trial.y, trial.d, trial.z), effect(new)
                sets, usual = forest.predict_robust(new), forest.predict_interval(new)
                above, below = tau >= sets.conf_low, tau <= sets.conf_high
                result = {
                    "robust": np.where(sets.form == "two rays", above | below, above & below),
                    "bounded": sets.form == "interval",
                    "usual": tau.between(usual.conf_low, usual.conf_high),
                }
                rows.append(pd.DataFrame(result).assign(design=name, forest=kind.__name__, first_stage=band))
    return pd.concat(rows).groupby(["design", "forest", "first_stage"], observed=True).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["spread", "robust"])
    parser.add_argument("--runs", type=int, default=60)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", message=".*undefined")
    print(globals()[args.check](args.runs).round(3).to_string())
