"""Write a small file of each kind of forest in the current format, with what it must predict once loaded.

python tests/saved/write.py [--replace]

The files of a released format are a promise: never replace them. Raise FORMAT instead.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import super_dummy as sd
from super_dummy.forest.storage.schema import FORMAT, MODEL, SCHEMA

HERE = Path(__file__).parent
NEW = pd.DataFrame(
    {"age": [25.0, 40.0, np.nan, 58.0], "region": ["north", "south", "east", "unseen"], "w": 0.5}
)


def doubled(X):
    return 2 * X.w


def from_partitions():
    """A default forest on a Dask frame that is larger than its sample."""
    trial = sd.simulate_trial(6000, effect=lambda x: 2 * x.x0)
    trial = trial.assign(
        age=40 + 10 * trial.x0, region=np.resize(["north", "south", "east"], 6000), w=0.5 + trial.x1
    )
    ddf = dd.from_pandas(trial, 2)
    with (
        patch("super_dummy.forest.partitioned._MOST_ROWS", 300),
        patch("super_dummy.files.frames.MOST_COLLECTED", 0),
    ):
        return sd.TransformedOutcomeForest(40).fit(ddf[list(NEW)], ddf.y, ddf.d, ddf.z)


def from_visits(X, y, d, z):
    """A default forest on two visits, between which some stop the treatment and some drop out."""
    row = np.arange(len(X))
    first = X.assign(id=row, week=1, y=y, d=d, z=z)
    second = first.assign(week=2, y=2 * y + np.sin(row), d=d * (row % 4 > 0))
    long = pd.concat([first, second[row % 5 > 0]], ignore_index=True)
    roles = long[list(NEW)], long.y, long.d, long.z
    return sd.TransformedOutcomeForest(40).fit(*roles, subject=long.id, visit=long.week)


def forests():
    """For each case: a fitted forest, and whether its rows are saved."""
    rng, n = np.random.default_rng(0), 160
    X = pd.DataFrame(
        {"age": rng.integers(20, 60, n) * 1.0, "region": rng.choice(["north", "south", "east"], n)}
    )
    X["w"], older = rng.integers(1, 5, n) / 4, (X.age > 40).to_numpy()
    X.loc[::9, "age"] = np.nan
    z = rng.integers(0, 2, n)
    d = z * (rng.random(n) < 0.5 + 0.5 * older)
    y = 3 * d * older + (X.region == "south").to_numpy() * (1 + d) + rng.normal(size=n) / 2
    gaps = np.where(rng.random(n) < 0.1, np.nan, y)
    design = {
        "cluster": np.arange(n) // 2,
        "sample_weight": rng.uniform(1, 2, n),
        "strata": np.arange(n) // 80,
    }
    arms, days = np.where(z, np.where(np.arange(n) % 2, "a", "b"), "none"), np.minimum(np.exp(y), 9)
    centring = {"outcome": LinearRegression()}
    return {
        "regression": (sd.RegressionForest(20).fit(X, y), False),
        "causal": (sd.CausalForest(40).fit(X, y, z), False),
        "centred": (sd.CausalForest(40).fit(X[["w"]], y, z, centring=centring), True),
        "instrumental": (sd.InstrumentalForest(40).fit(X, gaps, d, z, **design), True),
        "default": (sd.TransformedOutcomeForest(40).fit(X, gaps, d, z), False),
        "multiplying": (sd.TransformedOutcomeForest(40).fit(X, np.exp(3 * X.w + d) + y / 4, d, z), False),
        "partitioned": (from_partitions(), False),
        "transformed": (sd.TransformedOutcomeForest(40, alpha=doubled).fit(X, y, z), False),
        "tree": (sd.CausalTree(min_samples_leaf=5, folds=None, max_depth=2).fit(X, y, z), False),
        "arms": (sd.TransformedOutcomeForest(40).fit(X, y, d, arms, control="none"), False),
        "censored": (sd.TransformedOutcomeForest(40).fit(X, days, d, z, event=days < 9, horizon=3), True),
        "visits": (from_visits(X, y, d, z), True),
        "survival": (sd.SurvivalForest(20).fit(X, days, event=days < 9), True),
        "boosted": (sd.BoostedRegressionForest(20, steps=2).fit(X, y), False),
        "local_linear": (sd.LocalLinearForest(20, penalty=0.1).fit(X, y), True),
        "local_linear_causal": (sd.LocalLinearCausalForest(40).fit(X, y, z), True),
        "linear_model": (
            sd.LinearModelForest(20).fit(
                X, y, np.column_stack([z * (np.arange(n) % 2), z * (1 - np.arange(n) % 2)])
            ),
            False,
        ),
        "quantile": (sd.QuantileForest(20).fit(X, y), True),
        "probability": (sd.ProbabilityForest(20).fit(X, np.where(y > 1, "high", "low")), False),
    }


def save(forest, path, rows):
    forest.save(path, **({"rows": True} if rows else {}))


def load(path):
    return sd.load(path, **({"alpha": doubled} if path.stem == "transformed" else {}))


def answers(forest):
    """What must outlast saving."""
    found = {"predictions": getattr(forest, "predict_proba", forest.predict)(NEW).tolist()}
    if not isinstance(forest, sd.BoostedRegressionForest):
        found["intervals"] = forest.predict_interval(NEW).to_numpy().tolist()
    if hasattr(forest, "average_effect"):
        found["average"] = forest.average_effect().tidy().to_numpy().tolist()
    if isinstance(forest, sd.TransformedOutcomeForest) and not forest.arms_:
        with suppress(ValueError):  # before format 6, a file without its rows had no model of take-up
            found["gain"] = forest.predict_gain(NEW, lower_is_better=False).tolist()
            found["explanations"] = forest.explain(NEW).to_numpy().tolist()
    if hasattr(forest, "test_heterogeneity") and not forest.arms_:
        found["heterogeneity"] = forest.test_heterogeneity().statistic
    return found


def layout():
    """The names that a file may hold, whatever the classes and attributes are called."""
    records = SCHEMA | {"model": MODEL}
    return {name: " ".join(sorted(fields)) for name, fields in sorted(records.items())}


def write(folder):
    folder.mkdir()
    expected = {}
    for name, (forest, rows) in forests().items():
        save(forest, folder / f"{name}.forest", rows)
        expected[name] = answers(forest)
        if getattr(load(folder / f"{name}.forest"), "training_", None) is not None:
            # With its rows a forest works this out afresh, and a later release may do that better.
            expected[name].pop("heterogeneity", None)
    policy = forests()["arms"][0].policy_tree(min_samples_leaf=8, cost=1)
    policy.save(folder / "arms.policy")
    expected["policy"] = policy.predict(NEW).tolist()
    for name, contents in {"expected": expected, "layout": layout()}.items():
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in contents.items())
        (folder / f"{name}.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    folder = HERE / f"format{FORMAT}"
    if folder.exists():
        if sys.argv[1:] != ["--replace"]:
            sys.exit(f"{folder.name} exists. Raise FORMAT, or pass --replace if it has not been released.")
        shutil.rmtree(folder)
    write(folder)
