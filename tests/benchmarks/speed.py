"""The forests on both cores, beside their peers and at scale. Use an idle machine.

usage: python speed.py {grf,econml,threads,scale} [--rows N ...]

A forest's time covers centring, growing, out-of-bag predictions, and intervals at 1,000 new rows.
"""

import argparse
import resource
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


CHECKS = {
    "grf": partial(race, "grf"),
    "econml": partial(race, "econml"),
    "threads": threads,
    "scale": scale,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000])
    args = parser.parse_args()
    for rows in args.rows:
        print(f"{rows:,} rows", CHECKS[args.check](rows).round(4).to_string(), sep="\n", flush=True)
