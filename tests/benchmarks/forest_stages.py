"""What each stage of the default forest is worth: the error and the interval score without it, as ratios.

usage: python forest_stages.py [SUITE ...] [--seeds N]

The suites are those of forest_accuracy.py. Each figure is a geometric mean over a suite's designs.
"""

import argparse
import copy
import warnings
from multiprocessing import Pool
from unittest.mock import patch

import numpy as np
import pandas as pd
from forest_accuracy import SUITES, draw, measures
from forest_peers import covariates
from threadpoolctl import threadpool_limits

import super_dummy as sd
from super_dummy.forest import pipeline, stacking, transformed

# Times the seeds of the other suites, since these draws differ more.
MORE_SEEDS = {"planted": 8, "constant": 16, "contrasts": 2, "offers": 2}
MODELS = ["trees", "splines", "trend", "ridge", "index"]


def evenly(weights_of):
    return lambda *arguments: weights_of(*arguments)._replace(values=np.ones(len(arguments[0].weights)))


def as_before_the_data(parts, regression, counts):
    return stacking.stacking_weights(parts * 0, regression, counts)


def without_types(*arguments, with_types):
    return pipeline.fit_splines_and_index(*arguments, with_types=False)


def centred_once(learner, training, centred, *arguments, **options):
    joint = pipeline.fit_splines_and_index(learner, training, centred, *arguments, **options)
    return joint._replace(centred=centred)


# Each stage is taken out by standing something in for one name. These need the whole fit again.
BEFORE_THE_STACK = {
    "the types' dummies": (transformed, "fit_splines_and_index", without_types),
    "second centring": (transformed, "fit_splines_and_index", centred_once),
    "compliance weights": (pipeline, "compliance_weights", evenly(pipeline.compliance_weights)),
    "precision weights": (pipeline, "precision_weights", evenly(pipeline.precision_weights)),
    "with 2,000 trees": (transformed, "_STACKED_BAGS", 1000),
}
NEED_AN_INSTRUMENT = {"the types' dummies", "compliance weights"}
IN_THE_STACK = {
    "learned weights": (pipeline, "stacking_weights", as_before_the_data),
    "the level": (pipeline, "level_gap", lambda *_: (0.0, 0.0)),
    "weak prior": (pipeline, "weak_shrinkage", lambda *_: (0.0, 1.0)),
    "evidence of variation": (pipeline, "probability_of_variation", lambda *_: 1.0),
    "widening": (pipeline.Widening, "at", lambda *_: 1.0),
}


def fitted(study):
    design = {"cluster": study.get("cluster"), "sample_weight": study.get("weight")}
    return sd.TransformedOutcomeForest(n_jobs=1).fit(
        covariates(study), study.y, study.d, study.get("z"), **design
    )


def one_draw(suite, design, seed):
    study, new = draw(suite, design, seed)

    def judged(forest):
        return measures(forest.predict_interval(covariates(new)), new)

    with patch.object(transformed, "fit_stack", wraps=pipeline.fit_stack) as stack:
        forest = fitted(study)
    regression, average, candidates, *rest = stack.call_args.args

    def restacked(kept):
        return judged(copy.copy(forest)._keep(pipeline.fit_stack(regression, average, kept, *rest)))

    found = {"whole": judged(forest)}
    for model in MODELS:
        found[model] = restacked({name: one for name, one in candidates.items() if name != model})
    for stage, change in IN_THE_STACK.items():
        with patch.object(*change):
            found[stage] = restacked(candidates)
    for stage, change in BEFORE_THE_STACK.items():
        with patch.object(*change):
            is_idle = stage in NEED_AN_INSTRUMENT and "z" not in study
            found[stage] = found["whole"] if is_idle else judged(fitted(study))
    return pd.DataFrame(found).T.rename_axis("stage").assign(suite=suite, design=design)


def quietly(*key):
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return one_draw(*key)


def over_the_whole(draws, measure):
    by_design = draws.pivot_table(measure, ["suite", "design"], "stage", sort=False)
    ratios = np.exp(
        np.log(by_design.div(by_design.whole, axis=0).clip(lower=1e-9)).groupby("suite", sort=False).mean()
    )
    for suite in {"contrasts", "offers"} & set(ratios.index):  # an excess loss can be near zero
        totals = by_design.loc[suite].sum()
        ratios.loc[suite] = totals / totals.whole
    return ratios.drop(columns="whole").T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES))
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    keys = [
        (suite, design, seed)
        for suite in args.suites
        for design in SUITES[suite][0]
        for seed in range(args.seeds * MORE_SEEDS.get(suite, 1))
    ]
    with Pool() as pool:
        draws = pd.concat(pool.starmap(quietly, keys, chunksize=4)).reset_index()
    for measure in ("mse", "interval_score"):
        print(measure, over_the_whole(draws, measure).round(2).to_string(), sep="\n")
