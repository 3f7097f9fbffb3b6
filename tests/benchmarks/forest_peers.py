"""One call for each forest that is compared: a study and new rows in; estimates, intervals and seconds out.

grf and BART need `Rscript` on the path, or its place in the variable RSCRIPT. The others are imported on use.
"""

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import super_dummy as sd

GRF = """
paths <- commandArgs(TRUE); threads <- as.integer(paths[4])
study <- read.csv(paths[1]); new <- read.csv(paths[2]); x <- names(new)
options <- list(X = study[x], Y = study$y, W = study$d, clusters = study$cluster,
                sample.weights = study$weight, num.threads = threads, seed = 1)
start <- proc.time()
forest <- if (is.null(study$z)) do.call(grf::causal_forest, options) else
  do.call(grf::instrumental_forest, c(options, list(Z = study$z)))
out <- predict(forest, new, estimate.variance = TRUE, num.threads = threads)
out$seconds <- (proc.time() - start)[["elapsed"]]
write.csv(out, paths[3])
"""
BART = """
paths <- commandArgs(TRUE); study <- read.csv(paths[1]); new <- read.csv(paths[2]); x <- names(new)
set.seed(1); start <- proc.time(); n <- nrow(new)
score <- dbarts::bart(study[x], study$d, new, ntree = 50, nskip = 200, ndpost = 200, verbose = FALSE)
own <- cbind(study[x], e = colMeans(pnorm(score$yhat.train)), d = study$d)
new$e <- colMeans(pnorm(score$yhat.test))
both <- rbind(cbind(new, d = 1), cbind(new, d = 0))
fit <- dbarts::bart(own, study$y, both, nskip = 500, ndpost = 1000, verbose = FALSE)
effects <- fit$yhat.test[, 1:n] - fit$yhat.test[, n + 1:n]
out <- data.frame(predictions = colMeans(effects), variance.estimates = apply(effects, 2, var))
out$seconds <- (proc.time() - start)[["elapsed"]]
write.csv(out, paths[3])
"""


def covariates(frame):
    return frame.filter(regex="^x")


def table(estimate, low, high, start):
    columns = {"estimate": estimate, "conf_low": low, "conf_high": high}
    return pd.DataFrame({name: np.ravel(v) for name, v in columns.items()}), time.perf_counter() - start


def ours(kind, study, new, threads):
    start = time.perf_counter()
    design = {"cluster": study.get("cluster"), "sample_weight": study.get("weight")}
    forest = kind(n_jobs=threads).fit(covariates(study), study.y, study.d, study.get("z"), **design)
    forest.predict()
    return forest.predict_interval(covariates(new)), time.perf_counter() - start


def in_r(code, study, new, threads):
    with tempfile.TemporaryDirectory() as folder:
        script, *paths = (Path(folder, name) for name in ("fit.R", "study.csv", "new.csv", "out.csv"))
        script.write_text(code)
        study.dropna(subset="y").to_csv(paths[0], index=False)
        covariates(new).to_csv(paths[1], index=False)
        subprocess.run([os.environ.get("RSCRIPT", "Rscript"), script, *paths, str(threads)], check=True)
        out = pd.read_csv(paths[2])
    margin = 1.96 * np.sqrt(out["variance.estimates"])
    return table(out.predictions, out.predictions - margin, out.predictions + margin, 0)[0], out.seconds[0]


def econml(study, new, threads):
    """EconML's forests with grf's trees, leaf size and sample fraction, centred by its regression forests."""
    from econml.grf import CausalForest, CausalIVForest, RegressionForest

    study, start = study.dropna(), time.perf_counter()
    x, options = (
        covariates(study).to_numpy(),
        {"max_samples": 0.5, "min_samples_leaf": 5, "n_jobs": threads, "random_state": 0},
    )
    centred = {
        name: study[name].to_numpy()
        - RegressionForest(500, **options).fit(x, study[name].to_numpy(float)).oob_predict(x).ravel()
        for name in "ydz"
        if name in study
    }
    if "z" in study:
        forest = CausalIVForest(2000, **options).fit(x, centred["d"], centred["y"], Z=centred["z"])
    else:
        forest = CausalForest(2000, **options).fit(x, centred["d"], centred["y"])
    forest.oob_predict(x)
    return table(*forest.predict(covariates(new).to_numpy(), interval=True), start)


def bcf(study, new, threads):
    """stochtree's Bayesian causal forest at its defaults. It takes no instrument."""
    from stochtree import BCFModel

    study, start, model = study.dropna(), time.perf_counter(), BCFModel()
    model.sample(
        X_train=covariates(study).to_numpy(),
        Z_train=study.d.to_numpy(float),
        y_train=study.y.to_numpy(float),
        X_test=covariates(new).to_numpy(),
        Z_test=np.ones(len(new)),
        general_params={"random_seed": 0, "num_threads": threads},
    )
    draws = np.reshape(model.tau_hat_test, (len(new), -1))
    return table(draws.mean(axis=1), *np.quantile(draws, [0.025, 0.975], axis=1), start)


FORESTS = {
    "default": partial(ours, sd.TransformedOutcomeForest),
    "plain": partial(ours, sd.InstrumentalForest),
    "grf": partial(in_r, GRF),
    "bart": partial(in_r, BART),
    "econml": econml,
    "bcf": bcf,
}
