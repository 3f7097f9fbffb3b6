"""A study in Parquet files, on two Dask workers of 1.5 GB each. Use an idle machine.

usage: python partitions.py FOLDER [--rows N ...]

The folder needs about 90 bytes for each row. Times are also given in units of one pass that reads the files.
"""

import argparse
import resource
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import super_dummy as sd

COVARIATES, ROWS_A_DAY = [f"x{k}" for k in range(18)], 250_000


def effect(x):
    return 1 + 0.5 * x.x0 + np.maximum(x.x1, 0)


def day(number):
    """Outcomes drift from day to day. The compliers' mean effect is 1 + 1/√(2π)."""
    rng = np.random.default_rng(number)
    x = pd.DataFrame(rng.standard_normal((ROWS_A_DAY, len(COVARIATES)), np.float32), columns=COVARIATES)
    z, kind = rng.integers(0, 2, len(x)), rng.choice(3, len(x), p=[0.6, 0.1, 0.3])
    d = np.where(kind == 0, z, kind == 1)
    y = np.sin(number) / 2 + x.x2 + 0.5 * (kind == 1) + d * effect(x) + rng.normal(size=len(x))
    return x.assign(z=z.astype(np.int8), d=d.astype(np.int8), y=y)


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def run(files):
    ddf, new = dd.read_parquet(files), day(10**6)[:50_000]
    reading = timed(lambda: ddf.sum().compute())[1]
    fit, average = timed(lambda: sd.cace(ddf, "y", "d", "z", covariates=COVARIATES))
    forest, growing = timed(
        lambda: sd.TransformedOutcomeForest().fit(ddf[COVARIATES], ddf.y, treatment=ddf.d, instrument=ddf.z)
    )
    table, truth = forest.predict_interval(new[COVARIATES]), effect(new)
    print(
        f"{fit.n_used:,} rows: cace {fit.estimate:.5f} ± {fit.std_error:.5f} "
        f"(truth {1 + (2 * np.pi) ** -0.5:.5f}) in {average:.0f} s, {average / reading:.1f} readings; "
        f"forest in {growing:.0f} s, squared error "
        f"{np.mean((table.estimate - truth) ** 2):.2g}, median standard error "
        f"{table.std_error.median():.4f}, "
        f"coverage {truth.between(table.conf_low, table.conf_high).mean():.3f}; "
        f"the caller's peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 3_000_000, 10_000_000, 30_000_000])
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    files = [options.folder / f"day{k:04}.parquet" for k in range(max(options.rows) // ROWS_A_DAY)]
    for number, path in enumerate(files):
        if not path.exists():
            day(number).to_parquet(path)
    with Client(n_workers=2, threads_per_worker=1, memory_limit="1.5GB", dashboard_address=None):
        for rows in options.rows:
            run(files[: rows // ROWS_A_DAY])
