"""Time and memory, each beside its peer in one run. Use an idle machine.

usage: python speed.py {grf,econml,threads,scale,averages,start} [--rows N ...]

A forest's time covers centring, growing, out-of-bag predictions, and intervals at 1,000 new rows.
"""

import argparse
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from forest_designs import TUNING
from forest_peers import FORESTS, covariates

import super_dummy as sd

DESIGN = TUNING["iv_add4"]


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.median(times)


def timed(forest, rows, threads=2, repeats=3):
    study, new = DESIGN.draw(0, rows)
    if forest in ("plain", "default"):
        FORESTS[forest](study.head(500), new, threads)
    runs = [FORESTS[forest](study, new, threads) for _ in range(repeats)]
    return {
        "seconds": np.median([run[1] for run in runs]),
        "mse": np.mean((runs[0][0].estimate - new.tau) ** 2),
    }


def race(peer, rows):
    table = pd.DataFrame(
        {peer: timed(peer, rows, repeats=1), **{name: timed(name, rows) for name in ("plain", "default")}}
    ).T
    return table.assign(times_faster=table.seconds[peer] / table.seconds)


def threads(rows):
    table = pd.DataFrame(
        {n: {name: timed(name, rows, n)["seconds"] for name in ("plain", "default")} for n in (1, 2)}
    )
    return table.assign(gain=table[1] / table[2])


def _fit_at_scale(rows):
    timed("default", 500, repeats=1)
    study, new = DESIGN.draw(0, rows)
    x, start = covariates(study), time.perf_counter()
    forest = sd.TransformedOutcomeForest().fit(x, study.y, study.d, study.z)
    forest.predict()
    error = np.mean((forest.predict_interval(covariates(new)).estimate - new.tau) ** 2)
    result = {"seconds": time.perf_counter() - start, "mse": error}
    result["seconds to predict every row"] = seconds(lambda: forest.predict_interval(x), 1)
    return result | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}


def scale(rows):
    with ProcessPoolExecutor(1) as alone:  # so that the peak is this fit's own
        return pd.Series(alone.submit(_fit_at_scale, rows).result()).to_frame("default").T


def averages(rows):
    """cace and tsls on a million rows, then cace with covariates on `rows`."""
    import doubleml
    from linearmodels import IV2SLS
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    big, study = DESIGN.draw(0, 1_000_000)[0].assign(one=1.0), DESIGN.draw(0, rows)[0]
    names, roles = list(covariates(study)), {"outcome": "y", "treatment": "d", "instrument": "z"}

    def linearmodels(controls):
        return IV2SLS(big.y, big[["one", *controls]], big.d, big.z).fit().std_errors

    def double_ml():
        data = doubleml.DoubleMLData(study, "y", "d", names, z_cols="z")
        learners = (
            RandomForestRegressor(n_jobs=2),
            RandomForestClassifier(n_jobs=2),
            RandomForestClassifier(n_jobs=2),
        )
        doubleml.DoubleMLIIVM(data, *learners, subgroups={"always_takers": False, "never_takers": True}).fit()

    pairs = {
        "cace, linearmodels": (partial(sd.cace, big, **roles), partial(linearmodels, [])),
        "tsls, linearmodels": (partial(sd.tsls, big, **roles), partial(linearmodels, [])),
        "tsls with 20 controls, linearmodels": (
            partial(sd.tsls, big, **roles, covariates=names),
            partial(linearmodels, names),
        ),
        "cace with 20 covariates, DoubleML": (partial(sd.cace, study, **roles, covariates=names), double_ml),
    }
    times = {
        name: (seconds(ours), seconds(peer, 1 if peer is double_ml else 3))
        for name, (ours, peer) in pairs.items()
    }
    table = pd.DataFrame(times, index=["ours", "peer"]).T
    return table.assign(times_faster=table.peer / table.ours)


def start(rows):
    """A new process: importing the dependencies, and reaching a first fit of `rows` rows."""
    programs = {
        "imports": "import numpy, pandas, numba, scipy, sklearn, matplotlib, fastcore, joblib, tqdm",
        "first fit": f"import super_dummy as sd; t = sd.simulate_trial({rows}); "
        "sd.TransformedOutcomeForest().fit(t.filter(regex='^x'), t.y, t.d, t.z)",
    }
    times = pd.Series(
        {
            name: seconds(partial(subprocess.check_call, [sys.executable, "-c", text]), 5)
            for name, text in programs.items()
        }
    )
    return pd.DataFrame({"seconds": times, "ratio": times / times["imports"]})


CHECKS = {
    "grf": partial(race, "grf"),
    "econml": partial(race, "econml"),
    "threads": threads,
    "scale": scale,
    "averages": averages,
    "start": start,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000])
    args = parser.parse_args()
    for rows in args.rows:
        print(f"{rows:,} rows", CHECKS[args.check](rows).round(4).to_string(), sep="\n", flush=True)
