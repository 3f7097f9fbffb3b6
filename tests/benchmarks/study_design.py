"""Sizes, powers and coverages of the tools for a whole study, by simulation; and `tsls` beside its peers.

usage: python study_design.py {errors,power,judges,peers} [--runs N]

`peers` needs pyfixest and linearmodels.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd

import super_dummy as sd


def villages(rng, count, effect=0.0, n_outcomes=6):
    """Pairs of unequal villages, with one of each assigned, and outcomes that share a factor."""
    village = np.repeat(np.arange(count), rng.integers(10, 40, count))
    z = 1 * (village % 2 == rng.integers(0, 2, count // 2)[village // 2])
    d = z * (rng.random(len(z)) < 0.7)
    shocks = 0.4 * rng.normal(size=(count, n_outcomes + 1))[village] + rng.normal(
        size=(len(z), n_outcomes + 1)
    )
    y = pd.DataFrame(shocks[:, :1] + shocks[:, 1:] + effect * d[:, None]).add_prefix("y")
    return y.assign(z=z, d=d, village=village, pair=village // 2)


def errors(runs):
    """How often a true null is rejected at 5%."""
    found = {}
    for name, count, strata in [
        ("8 pairs", 16, "pair"),
        ("16 villages", 16, None),
        ("100 villages", 100, None),
    ]:
        rng, rejected, roles = np.random.default_rng(0), [], {"treatment": "d", "instrument": "z"}
        for _ in range(runs):
            df, design = villages(rng, count), roles | {"cluster": "village", "strata": strata}
            outcomes = list(df.filter(regex="^y"))
            p_values = {
                "any of six outcomes": sd.effects_table(df, outcomes, **design).tidy().p_adjusted.min(),
                "the same by 2SLS": sd.effects_table(df, outcomes, **design, method="tsls")
                .tidy()
                .p_adjusted.min(),
                "randomization test": sd.randomization_test(df, "y0", **design, n_draws=499).p_value,
                "wild bootstrap": sd.tsls(df, "y0", **design, bootstrap=499).tests["bootstrap"].p_value,
            }
            rejected.append({test: p <= 0.05 for test, p in p_values.items()})
        found[name] = pd.DataFrame(rejected).mean()
    return pd.DataFrame(found)


def power(runs):
    """How often `cace` detects the effect that `power` says it will detect 80% of the time."""
    plans = {
        "plain": {},
        "noncompliance and attrition": {"compliance": 0.6, "response": 0.7},
        "covariates": {"compliance": 0.6, "r_squared": 0.5},
        "30 clusters": {"compliance": 0.6, "response": 0.8, "cluster_size": 40, "icc": 0.05},
        "120 clusters": {"compliance": 0.6, "response": 0.8, "cluster_size": 10, "icc": 0.2},
    }
    found, n = {}, 1200
    for name, plan in plans.items():
        rng, effect, detected = np.random.default_rng(0), sd.power(n, power=0.8, **plan), []
        cluster, icc, explained = (
            np.arange(n) // plan.get("cluster_size", 1),
            plan.get("icc", 0),
            plan.get("r_squared", 0),
        )
        for _ in range(runs):
            z, (x, own, shared) = cluster % 2, rng.normal(size=(3, n))
            d = z * (rng.random(n) < plan.get("compliance", 1))
            y = (
                effect * d
                + explained**0.5 * x
                + (1 - explained) ** 0.5 * (icc**0.5 * shared[cluster] + (1 - icc) ** 0.5 * own)
            )
            df = pd.DataFrame(
                {"z": z, "d": d, "x": x, "y": np.where(rng.random(n) < plan.get("response", 1), y, np.nan)}
            )
            design = {"cluster": cluster if icc else None, "covariates": ["x"] if explained else None}
            detected.append(sd.cace(df, "y", "d", "z", **design, n_jobs=1).p_value < 0.05)
        found[name] = np.mean(detected)
    return pd.Series(found)


def cases(rng):
    """150 judges of 40 cases each, in ten courts. The true effect is 1."""
    judge, month, person = (
        np.repeat(np.arange(150), 40),
        rng.integers(0, 12, 6000),
        rng.integers(0, 3000, 6000),
    )
    risk = (rng.normal(size=3000)[person] + rng.normal(size=6000)) / 2**0.5
    d = risk + rng.normal(0, 0.25, 150)[judge] + month / 24 > 0.5
    groups = {"judge": pd.Categorical(judge), "court": judge // 15, "month": month, "person": person}
    return pd.DataFrame(groups).assign(
        d=1.0 * d, y=d + risk + np.sin(month) + judge // 15 + rng.normal(size=6000) / 2
    )


def judges(runs):
    rng, rows = np.random.default_rng(0), []
    for _ in range(runs):
        df = cases(rng)
        for estimator, cluster in [
            ("2sls", None),
            ("liml", None),
            ("jackknife", None),
            ("jackknife", ["judge", "person"]),
        ]:
            fit = sd.tsls(
                df, "y", "d", "judge", absorb=["court", "month"], cluster=cluster, estimator=estimator
            )
            rows.append(
                (
                    estimator + ", two-way" * bool(cluster),
                    fit.estimate - 1,
                    fit.conf_int()[0] < 1 < fit.conf_int()[1],
                )
            )
    table = pd.DataFrame(rows, columns=["estimator", "error", "covers"]).groupby("estimator")
    return table.agg(bias=("error", "mean"), its_error=("error", "sem"), coverage=("covers", "mean"))


def workers(n, n_firms):
    rng = np.random.default_rng(0)
    df = pd.DataFrame(
        {name: rng.integers(0, k, n) for name, k in [("firm", n_firms), ("year", 100), ("town", 300)]}
    )
    z, z2, x, keen = rng.normal(size=(4, n))
    d = 0.3 * z + 0.1 * z2 + keen + df.year / 50
    y = d + x + keen + rng.normal(size=n_firms)[df.firm] + rng.normal(size=300)[df.town] * z
    return df.assign(z=z, z2=z2, x=x, d=d, y=y, w=rng.uniform(1, 2, n))


def peers(runs):
    """Our estimate, standard error and time, each over the peer's."""
    import pyfixest
    from linearmodels.iv import IVLIML

    def timed(call):
        call()
        start = time.perf_counter()
        return call(), time.perf_counter() - start

    found = {}
    for n, n_firms, cluster, weights in [
        (6000, 1500, None, "w"),
        (6000, 500, ["firm"], None),
        (6000, 500, ["town", "year"], "w"),
        (10**6, 10**5, ["firm"], None),
    ]:
        df, errors = workers(n, n_firms), {"CRV1": "+".join(cluster)} if cluster else "hetero"
        design = {"covariates": "x", "absorb": ["firm", "year"], "cluster": cluster, "weights": weights}
        ours, our_time = timed(partial(sd.tsls, df, "y", "d", "z", **design))
        theirs, their_time = timed(
            partial(pyfixest.feols, "y ~ x | firm + year | d ~ z", df, vcov=errors, weights=weights)
        )
        error = ours.related.get("stata", ours).std_error
        ratios = ours.estimate / theirs.coef()["d"], error / theirs.se()["d"], our_time / their_time
        found[f"pyfixest, {n:,} rows, clusters {cluster}"] = *ratios, our_time
    df = workers(3000, 100).assign(one=1.0)
    ours = sd.tsls(df, "y", "d", ["z", "z2"], covariates="x", estimator="liml")
    theirs = IVLIML(df.y, df[["one", "x"]], df.d, df[["z", "z2"]]).fit(debiased=True)
    found["linearmodels, LIML"] = (
        ours.estimate / theirs.params["d"],
        ours.std_error / theirs.std_errors["d"],
        np.nan,
        np.nan,
    )
    return pd.DataFrame(found, index=["estimate", "std_error", "time", "our seconds"]).T


if __name__ == "__main__":
    checks = {check.__name__: check for check in (errors, power, judges, peers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--runs", type=int, default=400)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(checks[args.check](args.runs).round(5).to_string())
