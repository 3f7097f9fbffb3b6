"""Censoring, earlier visits and ratios against known truth; and the survival forests beside grf.

usage: python clinical.py {coverage,forests,instrument,small_trials} [--runs N] [--rows N]

`forests` needs grf, and `small_trials` mmrm: `Rscript` on the path, or its place in the variable RSCRIPT.
"""

import argparse
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import super_dummy as sd


def people(rng, n, design):
    """A trial with always-takers and never-takers; with clusters of ten, or weights that follow x1."""
    cluster, x = np.arange(n) // (10 if design == "clusters" else 1), rng.normal(size=(n, 3))
    z, shock = rng.integers(0, 2, n)[cluster], 0.4 * rng.normal(size=n)[cluster]
    kind = rng.choice(3, n, p=[0.7, 0.1, 0.2])
    df = pd.DataFrame(x).add_prefix("x").assign(z=z, d=np.where(kind == 0, z, kind == 1), cluster=cluster)
    return df.assign(
        w=0.3 + expit(x[:, 1]) if design == "weights" else 1.0,
        complier=kind == 0,
        level=shock + 0.4 * (kind == 2),
    )


def censored(rng, n, design):
    """Censoring depends on x0 and on the treatment, and the hazards are not proportional."""
    df = people(rng, n, design)
    untreated = np.exp(-0.6 * df.x0 - df.level + 0.9 * rng.normal(size=n))
    treated = untreated * np.exp(0.5 + 0.2 * df.x1)
    dies, leaves = np.where(df.d, treated, untreated), rng.exponential(3 * np.exp(-0.7 * df.x0 - 0.6 * df.d))
    return df.assign(y=np.minimum(dies, leaves), died=dies <= leaves, y0=untreated, y1=treated)


def visits(rng, n, design):
    """Leaving depends on the last visit seen and on the treatment, and a tenth of the visits are skipped."""
    df = people(rng, n, design)
    path = (df.x0 + df.level + rng.normal(size=n)).to_numpy() + rng.normal(0, 0.5, (3, n)).cumsum(axis=0)
    values, seen, last, stays = path + np.outer([0.5, 0.8, 1], df.d), [], df.x0.to_numpy(), np.ones(n, bool)
    for k, value in enumerate(values):
        stays = stays & (rng.random(n) < expit(2 + 0.7 * last - 0.4 * df.d.to_numpy()))
        seen.append(np.where(stays & ((rng.random(n) < 0.9) | (k == 2)), value, np.nan))
        last = np.where(np.isnan(seen[-1]), last, value)
    return df.assign(v1=seen[0], v2=seen[1], y=seen[2], y0=path[2], y1=path[2] + 1)


TIME = {"event": "died", "horizon": 1.5}
CASES = {
    "risk": (censored, TIME, lambda y0, y1, mean: mean(y1 <= 1.5) - mean(y0 <= 1.5)),
    "risk ratio": (
        censored,
        TIME | {"scale": "ratio"},
        lambda y0, y1, mean: mean(y1 <= 1.5) / mean(y0 <= 1.5),
    ),
    "restricted mean": (
        censored,
        TIME | {"measure": "restricted_mean"},
        lambda y0, y1, mean: mean(y1.clip(0, 1.5) - y0.clip(0, 1.5)),
    ),
    "earlier visits": (visits, {"auxiliary": ["v1", "v2"]}, lambda y0, y1, mean: mean(y1 - y0)),
}


def covered(name, design, runs, rows):
    draw, options, estimand = CASES[name]
    many = draw(np.random.default_rng(1), 2_000_000, design).query("complier")
    truth, fits = estimand(many.y0, many.y1, lambda v: np.average(v, weights=many.w)), []
    for seed in range(runs):
        df = draw(np.random.default_rng([seed, 2]), rows, design)
        fit = sd.effects_table(
            df,
            ["y"],
            "d",
            "z",
            covariates=["x0", "x1", "x2"],
            cluster="cluster",
            weights="w",
            n_jobs=1,
            **options,
        )
        fits.append(fit.tidy()[["estimate", "std_error"]].iloc[0])
    value, error = np.array(fits).T
    gap = np.log(value / truth) * value if "scale" in options else value - truth
    return {
        "truth": truth,
        "bias": value.mean() - truth,
        "its error": stats.sem(value),
        "coverage": np.mean(abs(gap) < 1.96 * error),
    }


def coverage(runs, rows):
    from joblib import Parallel, delayed

    keys = [
        (name, design)
        for name in CASES
        for design in ("plain", "clusters", "weights")
        if name != "risk ratio" or design == "plain"
    ]
    return pd.DataFrame(
        Parallel(2)(delayed(covered)(*key, runs, rows) for key in keys), pd.MultiIndex.from_tuples(keys)
    )


def humped(v):
    return (1 + stats.beta.pdf(v, 2, 4)) / 4


def cui(setting, x, d):
    """The laws of the event and of censoring, the propensity and the horizon, in Cui and others (2023)."""
    low, root, (x0, x1, x2) = x[:, 0] < 0.5, np.sqrt(x[:, 1]), x[:, :3].T
    if setting == 1:
        mean = -1.85 - 0.8 * low + 0.7 * root + 0.2 * x2 + (0.7 - 0.4 * low - 0.4 * root) * d
        rate = np.exp(-1.75 - 0.5 * root + 0.2 * x2 + (1.15 + 0.5 * low - 0.3 * root) * d)
        return stats.lognorm(1, scale=np.exp(mean)), stats.weibull_min(2, scale=rate**-0.5), humped(x0), 1.5
    if setting == 2:
        return (
            stats.weibull_min(0.5, scale=np.exp(x0 + (x1 - 0.5) * d) ** -2),
            stats.uniform(0 * x0, 3),
            humped(x1),
            2,
        )
    if setting == 3:
        return (
            stats.poisson(x1**2 + x2 + 6 + 2 * (np.sqrt(x0) - 0.3) * d),
            stats.poisson(12 + np.logaddexp(0, x2)),
            humped(x0),
            15,
        )
    return (
        stats.poisson(x1 + x2 + np.maximum(x0 - 0.3, 0) * d),
        stats.poisson(1 + np.logaddexp(0, x2)),
        expit(x0) * expit(x1),
        3,
    )


def restricted_effect(setting, x):
    (treated, *_, horizon), untreated = cui(setting, x, 1), cui(setting, x, 0)[0]
    grid = (np.arange(600)[:, None] + 0.5) * horizon / 600
    return horizon * (treated.sf(grid) - untreated.sf(grid)).mean(axis=0)


GRF = """
a <- commandArgs(TRUE); s <- read.csv(a[1]); new <- read.csv(a[2]); x <- names(new)
horizon <- as.numeric(a[4]); times <- as.numeric(a[5:7]); start <- proc.time()
causal <- grf::causal_survival_forest(s[x], s$y, s$d, s$died, horizon = horizon, num.threads = 2, seed = 1)
out <- predict(causal, new, estimate.variance = TRUE, num.threads = 2)
out$seconds <- (proc.time() - start)[["elapsed"]]
plain <- grf::survival_forest(s[c(x, "d")], s$y, s$died, num.threads = 2, seed = 1)
write.csv(cbind(out, curve = predict(plain, cbind(new, d = 1), failure.times = times)$predictions), a[3])
"""


def in_grf(study, new, *numbers):
    with tempfile.TemporaryDirectory() as folder:
        script, *paths = (Path(folder, name) for name in ("fit.R", "study.csv", "new.csv", "out.csv"))
        script.write_text(GRF)
        study.to_csv(paths[0], index=False)
        new.to_csv(paths[1], index=False)
        subprocess.run([os.environ.get("RSCRIPT", "Rscript"), script, *paths, *map(str, numbers)], check=True)
        return pd.read_csv(paths[2])


def race(setting, seed, rows, columns=15):
    rng = np.random.default_rng([seed, setting])
    X, new = (pd.DataFrame(rng.random((n, columns))).add_prefix("x") for n in (rows, 1000))
    d = 1 * (rng.random(rows) < cui(setting, X.to_numpy(), 0)[2])
    dying, leaving, _, horizon = cui(setting, X.to_numpy(), d)
    dies, leaves = dying.rvs(random_state=rng), leaving.rvs(random_state=rng)
    y, died, tau = np.minimum(dies, leaves), 1 * (dies <= leaves), restricted_effect(setting, new.to_numpy())
    times = np.quantile(y[died == 1], [0.25, 0.5, 0.75], method="lower") + np.arange(1, 4) * 1e-9
    start = time.perf_counter()
    forest = sd.TransformedOutcomeForest(n_jobs=2).fit(
        X, y, d, event=died, horizon=horizon, measure="restricted_mean"
    )
    ours, seconds = forest.predict_interval(new), time.perf_counter() - start
    curves = (
        sd.SurvivalForest(n_jobs=2).fit(X.assign(d=d), y, event=died).predict_survival(new.assign(d=1), times)
    )
    theirs, alive = (
        in_grf(X.assign(y=y, d=d, died=died), new, horizon, *times),
        cui(setting, new.to_numpy(), 1)[0].sf(times[:, None]).T,
    )
    return {
        "effect": np.mean((ours.estimate - tau) ** 2),
        "grf effect": np.mean((theirs.predictions - tau) ** 2),
        "coverage": np.mean((ours.conf_low <= tau) & (tau <= ours.conf_high)),
        "grf coverage": np.mean((theirs.predictions - tau) ** 2 <= 1.96**2 * theirs["variance.estimates"]),
        "seconds": seconds,
        "grf seconds": theirs.seconds[0],
        "curve": np.mean((curves - alive) ** 2),
        "grf curve": np.mean((theirs.filter(like="curve").to_numpy() - alive) ** 2),
    }


def forests(runs, rows):
    race(1, 0, 300, 3)  # so that nothing is timed while it loads
    means = pd.DataFrame(
        {k: pd.DataFrame([race(k, seed, rows) for seed in range(runs)]).mean() for k in range(1, 5)}
    ).T
    ratios = {f"{name} ratio": means[name] / means[f"grf {name}"] for name in ("effect", "curve")}
    return means.assign(**ratios, times_faster=means["grf seconds"] / means.seconds)


def instrument(runs, rows):
    """The default forest's effects on the risk among compliers, against the truth at each row."""
    found = []
    for seed in range(runs):
        df = censored(rng := np.random.default_rng(seed), rows, "plain")
        X, spread = df.filter(regex="^x"), np.hypot(0.9, 0.4)
        tau = stats.norm.cdf((np.log(1.5) + 0.6 * X.x0 - 0.5 - 0.2 * X.x1) / spread) - stats.norm.cdf(
            (np.log(1.5) + 0.6 * X.x0) / spread
        )
        table = (
            sd.TransformedOutcomeForest(random_state=rng.integers(99))
            .fit(X, df.y, df.d, df.z, event=df.died, horizon=1.5)
            .predict_interval(X)
        )
        found.append(
            (
                np.mean(table.estimate - tau),
                np.mean((table.estimate - tau) ** 2) / tau.var(),
                np.mean((table.conf_low <= tau) & (tau <= table.conf_high)),
            )
        )
    return pd.DataFrame(found, columns=["bias", "error over the effect's variance", "coverage"]).agg(
        ["mean", "sem"]
    )


MMRM = """library(mmrm); all <- read.csv(commandArgs(TRUE)[1])
all$week <- factor(all$week); all$id <- factor(all$id)
for (one in split(all, all$run)) {
  fit <- mmrm(y ~ 0 + week + week:x + week:z + us(week | id), one)
  cat(summary(fit)$coefficients["week4:z", 1:2], "\\n")
}"""


def small_trials(runs, rows):
    """Four visits, an effect of 3 at the last, and dropout that follows the last one seen; beside mmrm."""
    rng, frames, ours = np.random.default_rng(0), [], []
    for run in range(runs):
        z, x = np.arange(rows) % 2, rng.normal(size=rows)
        y = 2 * x[:, None] + rng.normal(0, 3, (rows, 4)).cumsum(axis=1) + np.outer(z, [0.75, 1.5, 2.25, 3])
        stays = np.cumprod(np.c_[np.ones(rows), rng.random((rows, 3)) < expit(1.8 + 0.3 * y[:, :3])], axis=1)
        people = pd.DataFrame({"run": run, "id": np.arange(rows), "z": z, "x": x})
        df = people.loc[people.index.repeat(4)].assign(week=np.tile([1, 2, 3, 4], rows), y=y.ravel())
        frames.append(df := df[stays.ravel() == 1].reset_index(drop=True))
        ours.append(sd.cace(df, "y", "z", subject="id", visit="week", covariates=["x"]).tidy().iloc[-1, :2])
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(frames).to_csv(data := Path(folder, "trials.csv"))
        (script := Path(folder, "fit.R")).write_text(MMRM)
        printed = subprocess.check_output([os.environ.get("RSCRIPT", "Rscript"), script, data], text=True)
    found = {"super_dummy": np.array(ours).T, "mmrm": np.loadtxt(printed.splitlines()).T}
    rows = {
        name: (np.mean(fit - 3), fit.std(), error.mean(), np.mean(np.abs(fit - 3) < 1.96 * error))
        for name, (fit, error) in found.items()
    }
    return pd.DataFrame(rows, ["bias", "spread", "mean error", "coverage"]).T


if __name__ == "__main__":
    checks = {check.__name__: check for check in (coverage, forests, instrument, small_trials)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--rows", type=int, default=2000)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(checks[args.check](args.runs, args.rows).round(4).to_string())
