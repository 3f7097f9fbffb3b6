"""The audit: one call on each of many random valid studies, and how often it fails, misses or cries wolf.

python tests/benchmarks/audit.py [FIRST_SEED LAST_SEED] [--only FACTOR=LEVEL,LEVEL ...] [--save FILE.csv]
"""

import argparse
import traceback
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from audit_calls import CALLS
from audit_studies import CONFOUNDED, FACTORS, draw, made_valid
from joblib import Parallel, delayed
from scipy.stats import binom

import super_dummy as sd
from super_dummy.study.request import Request

# These say what the data are like, so they cannot be false.
FACTS = {"attrition", "crossovers", "few_respondents", "few_units", "impossible_estimate", "no_respondent"}
FACTS |= {"no_spread", "weak_in_part", "weak_instrument", "weak_ratio", "zero_first_stage"}
# Tests at a stated level of 1%, and the studies in which each one's null is true.
ALIKE = ("none", "at_random", "heavy", "by_group")
TESTS = {
    "other_thresholds": lambda c: c["option"] != "threshold",
    "assumptions_disagree": lambda c: c["loss"] in ALIKE[:3],
    "unequal_response": lambda c: c["loss"] in ALIKE,
    "uneven_loss": lambda c: c["loss"] in ALIKE,
    "imbalance": lambda c: c["design"] not in (*CONFOUNDED, "classes"),
    **dict.fromkeys(["defiers", "impossible_risk", "invalid_instrument"], lambda c: True),
}
SHOWN = [*FACTORS, "option", "call"]
MOVES = ["estimate moved", "width moved", "other threats or tests"]
LEAST_COVERAGE = 0.92


def levels_of(seed, only=None):
    """The levels that a seed draws, among those that its call takes."""
    rng, only = np.random.default_rng([seed, 0]), only or {}

    def pick(factor, levels):
        chosen = [level for level in levels if str(level) in only.get(factor, ())] or levels
        return chosen[rng.integers(len(chosen))]

    name = pick("call", [name for name, call in CALLS.items() for _ in range(call.weight)])
    takes = FACTORS | CALLS[name].levels
    c = {factor: pick(factor, takes[factor]) for factor in FACTORS}
    c["option"] = pick("option", takes["option"] + ["default"] * (len(takes["option"]) // 2))
    return made_valid(c) | {"call": name}


def study_of(c, seed):
    made = CALLS[c["call"]].levels.get("effect_made")  # such a call adds its own treatment and effect
    study = draw(c | ({"effect": False} if made else {}), np.random.default_rng([seed, 1]))
    study.levels = c
    return study


def takes_arrays(call):
    return call[0].isupper() or call.startswith(("forest", "evaluate"))


def is_refusal(error):
    """Whether the package raised this on purpose."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(last.filename).is_relative_to(Path(sd.__file__).parent)
    return isinstance(error, ValueError) and ours and last.line.startswith("raise")


def false_alarms(c, threats):
    true = FACTS | {kind for kind, holds in TESTS.items() if not holds(c)}
    false = (t for t in threats if t.kind not in true and "with one arm only" not in t.facts.get("where", ""))
    return " ".join(sorted({threat.kind for threat in false}))


def run(c, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", RuntimeWarning)
        return CALLS[c["call"]].run(study_of(c, seed))


def run_on_dask(c, seed, most_collected):
    """The same call with its frame in three partitions that differ; None if it takes no frame."""
    make, used = Request.of, []

    def on_dask(call, df, outcomes, treatment, instrument, given, supplied=None, **own):
        request = make(call, df, outcomes, treatment, instrument, given, supplied, **own)
        if (
            used
            or supplied
            or not all(isinstance(name, str) for names in request.named.values() for name in names)
        ):
            return request
        ddf = dd.from_pandas(df.sort_values(["z", "y"]), 3, sort=False)
        used.append(make(call, ddf, outcomes, treatment, instrument, given, **own))
        return used[0]

    with (
        patch.object(Request, "of", on_dask),
        patch("super_dummy.files.frames.MOST_COLLECTED", most_collected),
        dask.config.set(scheduler="synchronous"),
    ):
        found = run(c, seed)
    return found if used else None


def by_partition(c, seed, whole):
    """How the answer from a Dask frame differs. It is summed as a large one is, unless that is refused."""
    try:
        how, found = "summed", run_on_dask(c, seed, 0)
    except ValueError as error:
        if "by partition" not in str(error):
            raise
        how, found = "collected", run_on_dask(c, seed, 10**6)
    if found is None:
        return {}
    learns = "covariates" in study_of(c, seed).arguments and not c["call"].startswith("tsls")
    widths = [np.ptp(answer.pieces or [0]) for answer in (whole, found)]
    scale = widths[0] / 3.92 if 0 < widths[0] < np.inf else np.nan
    kinds = [({threat.kind for threat in answer.threats}, set(answer.tests)) for answer in (whole, found)]
    return {
        "dask": how + ", with learning" * (how == "summed" and learns),
        "estimate moved": abs(found.estimate - whole.estimate) / scale,
        "width moved": abs(widths[1] / 3.92 / scale - 1),
        "other threats or tests": kinds[0] != kinds[1],
    }


def audit_one(seed, only=None, partitions=True):
    c = levels_of(seed, only)
    row = c | {"seed": seed, "crash": "", "refusal": ""}
    try:
        found = run(c, seed)
        row |= by_partition(c, seed, found) if partitions and not takes_arrays(c["call"]) else {}
    except Exception as error:
        return row | {"refusal" if is_refusal(error) else "crash": f"{type(error).__name__}: {error}"[:150]}
    ends = np.ravel(found.pieces or [np.nan] * 2)
    width, slack = (ends[-1] - ends[0]) / 3.92, 1e-9

    def holds(value):
        return any(low - slack <= value <= high + slack for low, high in found.pieces or ())

    tested = found.null is not None and c["effect"]
    return row | {
        "covers": np.nan if found.pieces is None else float(holds(found.truth)),
        "miss": (found.estimate - found.truth) / width if 0 < width < np.inf else np.nan,
        "rejects": float(not holds(found.null)) if tested else np.nan,
        "alarms": false_alarms(c, found.threats),
    }


def audit(seeds, only=None, n_jobs=1, partitions=True):
    rows = Parallel(n_jobs, batch_size=10)(
        map(delayed(partial(audit_one, only=only, partitions=partitions)), seeds)
    )
    columns = [*SHOWN, "seed", "crash", "refusal", "covers", "miss", "rejects", "alarms", "dask", *MOVES]
    return pd.DataFrame(rows, columns=columns).set_index("seed").fillna({"alarms": ""})


def summary(table):
    """Bias is the mean miss in standard errors, and power the share of true effects that are found."""
    answered, covered = table.covers.count(), table.covers.sum()
    return pd.Series(
        {
            "studies": len(table),
            "crashes": (table.crash != "").sum(),
            "refusals": (table.refusal != "").sum(),
            "beyond 4": (table.miss.abs() > 4).sum(),
            "bias": table.miss.mean(),
            "coverage": table.covers.mean(),
            "power": table.rejects.mean(),
            "false alarms": (table.alarms != "").mean(),
            "low": binom.cdf(covered, answered, LEAST_COVERAGE) < 0.025,  # beyond the error of simulation
        }
    )


def by_factor(table):
    parts = {(factor, str(level)): summary(own) for factor in SHOWN for level, own in table.groupby(factor)}
    return pd.DataFrame({("all", ""): summary(table)} | parts).T.infer_objects()


def report(table):
    print(by_factor(table).round(3).to_string())
    print("\nFrom a Dask frame; estimates move in standard errors, and widths as a share")
    print(table.groupby("dask")[MOVES].agg(["count", "mean", "max"]).astype(float).T.round(4).to_string())
    kinds = table.alarms.str.split().explode().value_counts()
    print("\nFalse alarms in 1,000 studies; * marks a test at a stated level")
    print((1000 * kinds / len(table)).round(1).rename(lambda kind: kind + "*" * (kind in TESTS)).to_string())
    for failure in ("refusal", "crash"):
        causes = table[failure][table[failure] != ""].str.replace(r"-?\d[\d.,e-]*", "N", regex=True).str[:110]
        print(f"\nEach {failure}: its count and first seeds")
        for cause, seeds in causes.groupby(causes).groups.items():
            print(f"{len(seeds):4} {cause} {seeds[:4].tolist()}")
    print("\n", table.loc[table.miss.abs() > 4, [*SHOWN, "miss"]].round(1).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 10_000])
    parser.add_argument("--only", nargs="+", default=[])
    parser.add_argument("--save")
    given = parser.parse_args()
    only = {factor: levels.split(",") for factor, levels in (text.split("=") for text in given.only)}
    found = audit(range(*given.seeds), only, n_jobs=-1)
    if given.save:
        found.to_csv(given.save)
    report(found)
