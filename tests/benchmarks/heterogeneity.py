"""How often the tests of a fitted forest reject at the 5% level, with a constant effect and a varying one.

python tests/benchmarks/heterogeneity.py [RUNS] [DESIGN ...]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import super_dummy as sd

ROWS, TREES = 800, 100


def confounded(rng, x, effect):
    d = rng.random(ROWS) < 0.15 + 0.7 * expit(2 * x[:, 0])
    return {"y": effect * d + 2 * x[:, 0] + np.abs(x[:, 1]) + rng.normal(size=ROWS), "treatment": d}


def clustered(rng, x, effect):
    """Forty schools, which differ in their level, their effect and a covariate."""
    school = rng.integers(40, size=ROWS)
    level, gain, x[:, 1] = rng.normal(size=(3, 40))[:, school]
    d = rng.random(ROWS) < 0.5
    y = (effect + gain / 2) * d + x[:, 0] + level + rng.normal(size=ROWS)
    return {"y": y, "treatment": d, "cluster": school}


def varying_compliance(rng, x, effect):
    """Compliance runs from 5% to 95%, and those who comply do better anyway."""
    z, rank = rng.random(ROWS) < 0.5, rng.random(ROWS)
    d = z & (rank < 0.05 + 0.9 * expit(3 * x[:, 1]))
    return {"y": effect * d + x[:, 0] - 2 * rank + rng.normal(size=ROWS), "treatment": d, "instrument": z}


def discrete(rng, x, effect):
    """Eight kinds of row, in which held-out predictions mirror the outcomes."""
    x[:], d = (x > 0) * [1, 1, 1, 0], rng.random(ROWS) < 0.5
    return {"y": effect * d + x[:, 0] + rng.normal(size=ROWS), "treatment": d}


def dose(rng, x, effect):
    d = x[:, 0] + (1 + (x[:, 1] > 0)) * rng.normal(size=ROWS) / 3
    return {"y": effect * d + x[:, 0] + rng.normal(size=ROWS), "treatment": d}


def attrition(rng, x, effect):
    """Weighted rows, skewed noise that grows with a covariate, and a third of the outcomes missing."""
    d = rng.random(ROWS) < 0.3
    y = effect * d + x[:, 0] + np.exp(x[:, 1] / 2) * rng.exponential(size=ROWS)
    y[rng.random(ROWS) > expit(0.5 + x[:, 0] / 2 + d)] = np.nan
    return {"y": y, "treatment": d, "sample_weight": rng.uniform(0.5, 2, ROWS)}


DESIGNS = {f.__name__: f for f in (confounded, clustered, varying_compliance, discrete, dose, attrition)}
FORESTS = {"plain": sd.InstrumentalForest, "default": sd.TransformedOutcomeForest}


def fitted(design, kind, seed, slope):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, 4))
    roles = DESIGNS[design](rng, x, 1 + slope * x[:, 2])
    return FORESTS[kind](TREES, n_jobs=1, random_state=seed).fit(x, **roles)


def rejections(forest):
    """Calibration counts where its slope's interval is above zero; the area where its interval omits zero."""
    return {
        "heterogeneity": forest.test_heterogeneity().p_value < 0.05,
        "calibration": (forest.test_calibration().tidy().conf_low.iloc[1:] > 0).any(),
        "groups": forest.sorted_effects(4).tests["equality"].p_value < 0.05,
        "area": forest.ranking_curve(shares=[0.5]).p_value.AUTOC < 0.05,
    }


def main(runs=200, *designs):
    for design in designs or DESIGNS:
        for kind in FORESTS:
            size = pd.DataFrame([rejections(fitted(design, kind, seed, 0)) for seed in range(int(runs))])
            varying = (fitted(design, kind, seed, 0.3) for seed in range(int(runs) // 6))
            power = np.mean([forest.test_heterogeneity().p_value < 0.05 for forest in varying])
            shown = "  ".join(f"{name} {share:.1%}" for name, share in size.mean().items())
            print(f"{design:19}{kind:8}{shown}  power {power:.0%}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
