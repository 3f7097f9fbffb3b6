"""The super estimate's variance, with the compliance score estimated from ten covariates.

python tests/benchmarks/super_precision.py [RUNS]
"""

import sys

import pandas as pd
from scipy.special import expit

import super_dummy as sd
from super_dummy.datasets.simulate import simulate_trial

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}
COMPLIANCE = {"rare compliers": lambda x: 0.03 + 0.9 * expit(3 * (x.x0 - 1)), "unpredictable": 0.5}


def one_run(compliance, seed):
    trial = simulate_trial(4000, n_covariates=10, compliance=compliance, baseline=0, random_state=seed)
    fit = sd.cace(trial, **ROLES, covariates=[f"x{j}" for j in range(10)], method="super", n_jobs=1)
    known = sd.tsls(trial, "y", "d", trial.compliance * (trial.z - trial.z.mean()))
    fits = {
        "Wald": sd.cace(trial, **ROLES),
        "adjusted": fit.related["cace"],
        "super": fit,
        "true score": known,
    }
    return [{"method": name, "estimate": f.estimate, "reported": f.std_error**2} for name, f in fits.items()]


if __name__ == "__main__":
    for name, compliance in COMPLIANCE.items():
        seeds = range(int(sys.argv[1]) if sys.argv[1:] else 500)
        runs = pd.DataFrame([row for seed in seeds for row in one_run(compliance, seed)])
        table = runs.groupby("method", sort=False).agg(
            mean=("estimate", "mean"), variance=("estimate", "var"), reported=("reported", "mean")
        )
        print(name, table.assign(against_wald=table.variance / table.variance["Wald"]).round(4), sep="\n")
