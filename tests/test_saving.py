"""Saved forests give the same answers, old files still open, and bad files are refused."""

import io
import json
import os
import pickle
import warnings
import zipfile
from dataclasses import dataclass, replace
from datetime import timedelta, timezone
from functools import partial
from unittest.mock import patch

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from saved import write

import super_dummy as sd
from super_dummy.forest.base import Forest
from super_dummy.forest.solvers import Solver
from super_dummy.forest.storage import loading, model_file, saving, schema
from super_dummy.forest.storage.migrations import MIGRATIONS
from super_dummy.forest.storage.schema import FORMAT, SCHEMA

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen at fit")  # the test rows have a new level
CURRENT = write.HERE / f"format{FORMAT}"
CASES = sorted(path.stem for path in CURRENT.glob("*.forest"))
NEED_ROWS = {"local_linear", "local_linear_causal", "quantile", "survival"}


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def forests():
    return write.forests()


@pytest.mark.parametrize(
    "path", sorted(write.HERE.glob("format*/*.forest")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_every_released_format_opens(path):
    found = write.answers(write.load(path))
    for name, expected in read_json(path.with_name("expected.json"))[path.stem].items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("path", sorted(write.HERE.glob("format*/*.policy")), ids=lambda p: p.parent.name)
def test_every_released_policy_opens(path):
    assert sd.load(path).predict(write.NEW).tolist() == read_json(path.with_name("expected.json"))["policy"]


def test_fields_change_only_with_the_format():
    cure = "Raise FORMAT, add a migration, and run tests/saved/write.py."
    assert write.layout() == read_json(CURRENT / "layout.json"), cure
    assert sorted(MIGRATIONS) == list(range(1, FORMAT)), cure
    assert all(any((write.HERE / f"format{k}").glob("*.forest")) for k in range(1, FORMAT + 1))


def test_the_schema_leaves_no_field_out():
    classes = loading._classes(None)
    for name, fields in SCHEMA.items():
        kind = classes[name, ""]
        declared = set(getattr(kind, "_fields", None) or kind.__dataclass_fields__)
        # Code, a regression's second clustering and variance, single rows, and what the checks were told.
        # A result's keys serve to join it with others, which also needs its rows. Its terms name its arms.
        assert declared - set(fields.values()) <= {
            "moment",
            "crossed_clusters",
            "conventional",
            "linked",
            "keys",
            "assigned",
            "vouched",
            "origin",
            "returned",
            "arm_labels",
            "dummies",
            "models",
            "for_questions",
            "counts",
            "totals",
            "merged_clusters",
        }, name


def test_a_renamed_class_and_attribute_open_the_same_file(monkeypatch):
    @dataclass(frozen=True)
    class Average(Solver):
        level: float
        spread: float

        def solve(self, sums):
            return self.level + self.spread * sums[:, 1] / sums[:, 0]

    files = sorted(write.HERE.glob("format*/regression.forest"))
    expected = [sd.load(path).predict(write.NEW) for path in files]
    Average.__module__ = "super_dummy.forest.solvers"
    monkeypatch.setitem(schema._LINES, "Average", ["mean", ""])
    monkeypatch.delitem(schema._LINES, "Mean")
    monkeypatch.setitem(SCHEMA, "mean", {"centre": "level", "scale": "spread"})
    assert isinstance(sd.load(files[0]).solver_, Average)
    np.testing.assert_allclose([sd.load(path).predict(write.NEW) for path in files], expected)


@pytest.mark.parametrize(
    "path", sorted(write.HERE.glob("format[1-7]/*.forest")), ids=lambda p: p.parts[-2] + p.stem
)
def test_a_migrated_forest_is_whole_and_can_be_saved_again(path, tmp_path):
    old, again = write.load(path), tmp_path / path.name
    assert old.estimand_ == members(path)[0]["forest"]["record"][1].get("estimand_", old.estimand_)
    write.save(old, again, getattr(old, "training_", None) is not None)
    new = write.load(again)
    assert members(again)[0]["format"] == FORMAT and new.estimand_ == old.estimand_
    found, expected = write.answers(new), write.answers(old)
    for answers in found, expected:
        answers.pop("explanations", None)  # a small study's typical people are pooled as they are saved
    np.testing.assert_equal(found, expected)


def test_every_case_has_a_file(forests):
    assert sorted(forests) == CASES


@pytest.mark.parametrize("name", CASES)
def test_answers_are_identical(forests, name, tmp_path):
    forest, path = forests[name][0], tmp_path / f"{name}.forest"
    expected = write.answers(forest)
    joblib.dump(forest, tmp_path / "dump")
    copies = [pickle.loads(pickle.dumps(forest)), joblib.load(tmp_path / "dump")]
    rows = name in NEED_ROWS
    forest.save(path, rows=rows)
    write.load(path).save(path, rows=rows)
    copies.append(write.load(path))
    if isinstance(forest, Forest):
        forest.save(path, rows=True)
        copies.append(write.load(path))
        np.testing.assert_array_equal(copies[-1].oob_prediction_, forest.oob_prediction_)
    for copy in copies:
        np.testing.assert_equal(write.answers(copy), expected)
        assert copy.get_params() == forest.get_params()


@pytest.mark.parametrize(
    "name", ["regression", "instrumental", "default", "local_linear", "linear_model", "quantile"]
)
def test_a_forest_with_its_rows_grows_on(forests, name, tmp_path):
    forests[name][0].save(tmp_path / "f", rows=True)
    twin = pickle.loads(pickle.dumps(forests[name][0]))
    grown = sd.load(tmp_path / "f").add_trees(10)
    np.testing.assert_array_equal(grown.predict(write.NEW), twin.add_trees(10).predict(write.NEW))


def test_a_treatment_that_changes_is_saved_with_the_rows(forests, tmp_path):
    forest = forests["visits"][0]
    forest.save(tmp_path / "f", rows=True)
    found, expected = (
        one.average_effect(subset="w > 0.4").estimate for one in (sd.load(tmp_path / "f"), forest)
    )
    assert found == pytest.approx(expected, rel=1e-9)


def test_without_rows_the_rest_is_refused_clearly(forests, tmp_path):
    forest = forests["default"][0]
    forest.save(tmp_path / "f")
    loaded = sd.load(tmp_path / "f")
    assert repr(loaded.average_effect()) == repr(forest.average_effect())
    assert loaded.test_calibration().to_dict() == forest.test_calibration().to_dict()
    pd.testing.assert_frame_equal(*(f.partial_dependence("age", X=write.NEW) for f in (loaded, forest)))
    asks = [
        "predict",
        "sorted_effects",
        "ranking_curve",
        "best_linear_projection",
        "policy_tree",
        "doubly_robust_scores",
    ]
    for ask in [
        *(getattr(loaded, name) for name in asks),
        lambda: loaded.average_effect("treated"),
        lambda: loaded.predict_robust(write.NEW),
        lambda: loaded.partial_dependence("age"),
        lambda: loaded.add_trees(2),
    ]:
        with pytest.raises(ValueError, match="needs the training rows"):
            ask()
    with pytest.raises(ValueError, match="has none to save"):
        loaded.save(tmp_path / "g", rows=True)
    X, d = np.arange(80.0)[:, None], np.arange(80) % 2
    assert loaded.fit(X, d + np.sin(X[:, 0]), d).average_effect().n_obs == 80


N = 211  # rows; a prime, so that no other array has this length by chance


def people():
    """A small trial in which every label holds SECRET, and every number is one person's own."""
    rng, row = np.random.default_rng(0), np.arange(N)
    df = pd.DataFrame({"age": rng.uniform(20, 80, N), "z": row % 2, "name": [f"SECRET{k}" for k in row]})
    df["income"] = 1000 * df.age + rng.normal(size=N)
    df["d"] = df.z * (rng.random(N) < 0.8)
    df["y"] = df.d * (df.age - 50) / 10 + rng.normal(size=N)
    df["gaps"], df["time"] = df.y.mask(row % 7 == 0), np.exp(df.y / 3)
    df["arm"] = np.where(df.z, np.where(row % 4 == 1, "a", "b"), "none")
    df["family"], df["village"] = [f"SECRET family {k // 3}" for k in row], [f"SECRET {k // 9}" for k in row]
    df["block"] = [f"SECRET block {k // 2}" for k in row]  # the last has one arm, which a threat reports
    df["weight"] = rng.lognormal(size=N)
    df["address"] = df.name.mask(row < 30, "unknown")
    return df.set_axis([f"SECRET row {k}" for k in row])


PEOPLE = people()
COVARIATES = PEOPLE[["age", "income", "name"]]


class MedianForest(sd.MomentForest):
    def moment(self, theta, data):
        return np.tanh(data.y - theta[0])[:, None]

    def start(self, data):
        return np.zeros(1)


def effect_forest(kind=sd.TransformedOutcomeForest, y="y", instrument="z", **options):
    return kind(40).fit(COVARIATES, PEOPLE[y], PEOPLE.d, instrument and PEOPLE[instrument], **options)


def from_visits():
    long = pd.concat([PEOPLE.assign(week=1, y=PEOPLE.y / 2), PEOPLE.assign(week=2, y=PEOPLE.gaps)])
    roles = long[["age", "income"]], long.y, long.d, long.z
    return sd.TransformedOutcomeForest(40).fit(*roles, subject=long.name, visit=long.week)


def from_partitions():
    ddf = dd.from_pandas(PEOPLE, 2)
    with (
        patch("super_dummy.forest.partitioned._MOST_ROWS", 150),
        patch("super_dummy.files.frames.MOST_COLLECTED", 0),
    ):
        return sd.TransformedOutcomeForest(40).fit(ddf[["age", "income"]], ddf.y, ddf.d, ddf.z)


WITHOUT_ROWS = {
    "regression": lambda: sd.RegressionForest(40).fit(COVARIATES, PEOPLE.y, cluster=PEOPLE.family),
    "jackknife": lambda: sd.RegressionForest(40, variance="jackknife").fit(COVARIATES, PEOPLE.y),
    "boosted": lambda: sd.BoostedRegressionForest(40, steps=2).fit(COVARIATES, PEOPLE.y),
    "probability": lambda: sd.ProbabilityForest(40).fit(COVARIATES, PEOPLE.y > 0),
    "linear_model": lambda: sd.LinearModelForest(40).fit(COVARIATES, PEOPLE.y, PEOPLE.arm),
    "tree": lambda: sd.CausalTree().fit(COVARIATES, PEOPLE.y, PEOPLE.z, strata=PEOPLE.block),
    "causal": lambda: effect_forest(sd.CausalForest, instrument=None, sample_weight=PEOPLE.weight),
    "instrumental": lambda: effect_forest(sd.InstrumentalForest, "gaps", cluster=PEOPLE.family),
    "default": lambda: effect_forest(y="gaps", strata=PEOPLE.block),
    "left_out": lambda: effect_forest(
        cluster=PEOPLE.family.mask(PEOPLE.age > 50, "SECRET").mask(PEOPLE.age < 23)
    ),
    "subset": lambda: effect_forest(subset=PEOPLE.age > 30),
    "transformed": lambda: effect_forest(partial(sd.TransformedOutcomeForest, alpha="age")),
    "censored": lambda: effect_forest(y="time", event=PEOPLE.weight < 3, horizon=1),
    "arms": lambda: effect_forest(instrument="arm", control="none", cluster=PEOPLE.family),
    "visits": from_visits,
    "partitions": from_partitions,
    "policy": lambda: effect_forest(cluster=PEOPLE.family).policy_tree(cost=PEOPLE.weight / 9),
}
WITH_ROWS = {
    "quantile": lambda: sd.QuantileForest(40).fit(COVARIATES, PEOPLE.y),
    "survival": lambda: sd.SurvivalForest(40).fit(COVARIATES, PEOPLE.time, event=PEOPLE.weight < 3),
    "local_linear": lambda: sd.LocalLinearForest(40).fit(COVARIATES, PEOPLE.y),
    "local_linear_causal": lambda: effect_forest(sd.LocalLinearCausalForest, instrument=None),
    "arms": lambda: sd.LocalLinearCausalForest(40).fit(COVARIATES, PEOPLE.y, PEOPLE.arm, control="none"),
    "moment": lambda: MedianForest(40).fit(COVARIATES, PEOPLE.y),
    "addresses": lambda: sd.RegressionForest(40).fit(PEOPLE[["age", "address"]], PEOPLE.y),
    "tree": lambda: sd.CausalTree().fit(PEOPLE[["age", "address"]], PEOPLE.y, PEOPLE.z),
    "addresses_and_arms": lambda: sd.CausalForest(40).fit(
        PEOPLE[["age", "address"]], PEOPLE.y, PEOPLE.arm, control="none"
    ),
}


def lengths(path):
    """Of each list and each array's axes."""
    contents = members(path)[0]
    shapes = [part["array"][2] for part in objects(contents) if "array" in part]
    lists = [part["objects"][1] for part in objects(contents) if "objects" in part]
    return {size for shape in shapes for size in shape} | set(map(len, lists))


def shown_of(path, values):
    """Those of some numbers that are in a file, as text or as bytes."""
    stored = path.read_bytes()
    return [v for v in values if repr(float(v)).encode() in stored or np.float64(v).tobytes() in stored]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WITHOUT_ROWS)
def test_a_file_without_rows_holds_none(name, tmp_path):
    model, first, again = WITHOUT_ROWS[name](), tmp_path / "first", tmp_path / "again"
    model.save(first)
    model.save(again, **({} if name == "policy" else {"rows": True}))
    sd.load(again).save(again)
    for path in first, again:
        assert b"SECRET" not in path.read_bytes() and N not in lengths(path)
        assert not shown_of(path, [*PEOPLE.y, *PEOPLE.time, *PEOPLE.weight])
        assert len(shown_of(path, [*PEOPLE.age, *PEOPLE.income])) <= (
            8 if name == "arms" else 4
        )  # the ranges


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WITH_ROWS)
def test_a_forest_that_needs_its_rows_asks_for_them(name, tmp_path):
    model, path = WITH_ROWS[name](), tmp_path / "f"
    with pytest.raises(ValueError, match="rows=True"):
        model.save(path)
    assert not list(tmp_path.iterdir())
    model.save(path, rows=True)
    loaded = sd.load(path, kind=type(model))
    np.testing.assert_array_equal(loaded.predict(PEOPLE), model.predict(PEOPLE))
    with pytest.raises(ValueError, match="rows=True"):
        loaded.save(tmp_path / "again")


@pytest.mark.filterwarnings("ignore")
def test_several_arms_saved_with_their_rows_give_other_averages(tmp_path):
    forest = WITHOUT_ROWS["arms"]()
    forest.save(tmp_path / "f", rows=True)
    loaded = sd.load(tmp_path / "f")
    for whom in {}, {"subset": "age > 40"}, {"target": "overlap"}, {"population": PEOPLE.head(100)}:
        pd.testing.assert_frame_equal(
            loaded.average_effect(**whom).tidy(), forest.average_effect(**whom).tidy()
        )


@pytest.mark.filterwarnings("ignore")
def test_a_policy_holds_no_identifier(tmp_path):
    X = PEOPLE[["age", "address"]]
    forest = sd.CausalForest(40).fit(X, PEOPLE.y, PEOPLE.z, cluster=PEOPLE.village)
    forest.policy_tree().save(tmp_path / "p")
    assert b"SECRET" not in (tmp_path / "p").read_bytes()
    with pytest.raises(ValueError, match=r"'address'.*Leave that out"):
        forest.policy_tree(covariates=["age", "address"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("years", [3, 20])
def test_a_state_that_is_a_covariate_and_the_cluster_is_saved(years, tmp_path):
    rng, row = np.random.default_rng(0), np.arange(50 * years)
    X = pd.DataFrame({"state": [f"state {k // years}" for k in row], "year": row % years})
    d = rng.integers(2, size=len(row))
    y = d + rng.normal(size=len(row))
    forest = sd.CausalForest(40).fit(X, y, d, cluster=X.state)
    policy = forest.policy_tree(covariates=["state"])
    for model in forest, policy, sd.CausalTree().fit(X, y, d, cluster=X.state):
        model.save(tmp_path / "f")
        np.testing.assert_array_equal(sd.load(tmp_path / "f").predict(X), model.predict(X))


@pytest.mark.parametrize(
    "path", sorted(write.HERE.glob("format*/*.forest")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_an_older_file_is_saved_again_without_rows(path, tmp_path):
    old, again = write.load(path), tmp_path / path.name
    if path.stem in NEED_ROWS:
        with pytest.raises(ValueError, match="rows=True"):
            old.save(again)
        return
    old.save(again)
    assert 160 not in lengths(again)
    typical = vars(write.load(again)).get("answers_", {}).get("typical_people")
    if typical is not None and path.stem != "partitioned":
        assert pd.Series(typical[:, 0]).value_counts().min() >= 5 * len(typical) / 160


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"id{k}" for k in range(40)], name="id"),
        pd.MultiIndex.from_product([list("ab"), range(20)], names=["site", None]),
        pd.date_range("2020", periods=40, tz="Asia/Tokyo"),
        pd.period_range("2020", periods=40, freq="M"),
        pd.CategoricalIndex(list("ab") * 20),
        pd.Index([1, None] * 20, dtype="Int64"),
        pd.Index([1, "a"] * 20),
    ],
    ids=lambda index: str(index.dtype),
)
def test_row_labels_are_kept(index, tmp_path):
    X = pd.DataFrame({"x": np.arange(40.0)}, index)
    sd.RegressionForest(40).fit(X, np.arange(40.0)).save(tmp_path / "f", rows=True)
    found = sd.load(tmp_path / "f").predict_interval().index
    assert found.equals(index) and found.dtype == index.dtype and found.names == index.names


@pytest.mark.parametrize(
    "zone",
    [
        "dateutil/Europe/London",
        tz.tzutc(),
        tz.tzoffset("IST", 19800),
        timezone(timedelta(hours=-3), "Brasilia"),
    ],
    ids=str,
)
def test_row_labels_in_any_time_zone_are_the_same_moments(zone, tmp_path):
    X = pd.DataFrame({"x": np.arange(40.0)}, pd.date_range("2020-03-20", periods=40, tz=zone))
    sd.RegressionForest(40).fit(X, np.arange(40.0)).save(tmp_path / "f", rows=True)
    assert (sd.load(tmp_path / "f").predict_interval().index == X.index).all()


def test_no_covariates_and_many_levels(tmp_path):
    rng = np.random.default_rng(0)
    d, y = rng.integers(0, 2, 900), rng.normal(size=900)
    for X in (
        pd.DataFrame({"same": np.ones(900)}),
        pd.DataFrame({"town": [f"t{k % 300}" for k in range(900)]}),
    ):
        forest = sd.TransformedOutcomeForest(40).fit(X, y, d)
        forest.save(tmp_path / "f", rows=True)
        np.testing.assert_array_equal(sd.load(tmp_path / "f").predict(X), forest.predict(X))


class MeanForest(sd.LinearMomentForest):
    def equations(self, data):
        return data.y[:, None], np.ones((len(data.y), 1, 1))


def test_a_forest_of_ones_own(tmp_path):
    X = np.arange(50.0)[:, None]
    forest = MeanForest(20).fit(X, X[:, 0])
    forest.save(tmp_path / "f")
    with pytest.raises(ValueError, match="kind=MeanForest"):
        sd.load(tmp_path / "f")
    np.testing.assert_array_equal(sd.load(tmp_path / "f", kind=MeanForest).predict(X), forest.predict(X))


def test_a_transformed_average_under_nonresponse_weights_survives(tmp_path):
    s = sd.simulate_trial(400, weighted=True, attrition="mar")
    design = {"sample_weight": s.weight.where(s.y.notna(), 0), "strata": s.groupby("z").cumcount() // 2}
    with warnings.catch_warnings(action="ignore"):
        forest = sd.TransformedOutcomeForest(40, alpha=1, beta=0).fit(
            s[["x0", "x1"]], s.y, s.d, s.z, **design
        )
    forest.save(tmp_path / "f", rows=True)
    assert sd.load(tmp_path / "f").average_effect().estimate == forest.average_effect().estimate


def test_a_result_of_the_first_release_keeps_its_interval():
    fit = sd.tsls(sd.simulate_trial(300, clusters=8), "y", "d", "z", cluster="cluster")
    old, careful = fit.related["stata"].to_dict(), fit.to_dict()
    del old["definition"]
    restored = sd.Result.from_dict(old | {"related": {"jackknife": careful}})
    assert restored.conf_int() == fit.conf_int() and restored.estimand == old["estimand"]


def test_functions_are_passed_again():
    with pytest.raises(ValueError, match=r"alpha=\.\.\."):
        sd.load(CURRENT / "transformed.forest")
    with pytest.raises(ValueError, match="no function for 'beta'"):
        sd.load(CURRENT / "transformed.forest", alpha=write.doubled, beta=write.doubled)


def test_a_failed_save_leaves_the_old_file(forests, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "f").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        forests["regression"][0].save(tmp_path / "f")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(ValueError, match="folder that exists"):
        forests["regression"][0].save(tmp_path / "absent" / "f")
    with pytest.raises(ValueError, match="not fitted"):
        sd.CausalForest().save(tmp_path / "f")


def members(path):
    with zipfile.ZipFile(path) as archive:
        arrays = {name: archive.read(name) for name in archive.namelist()[1:]}
        return json.loads(archive.read("contents.json")), arrays


def zipped(contents, arrays, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in {"contents.json": json.dumps(contents), **arrays}.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def objects(packed):
    if isinstance(packed, dict):
        yield packed
    if isinstance(packed, dict | list):
        for part in packed.values() if isinstance(packed, dict) else packed:
            yield from objects(part)


def refused(data, message, tmp_path):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        sd.load(tmp_path / "f")


def test_cut_off_foreign_and_newer_files(tmp_path):
    whole, (contents, arrays) = (
        (CURRENT / "regression.forest").read_bytes(),
        members(CURRENT / "regression.forest"),
    )
    for length in (0, 10, 43, 1000, len(whole) // 2, len(whole) - 1):
        refused(whole[:length], "cut off", tmp_path)
    np.savez(other := io.BytesIO(), x=np.arange(9))
    for data in (b"y,d\n" + b"1,0\n" * 50, pickle.dumps(list(range(99))), other.getvalue(), zipped([], {})):
        refused(data, "not a forest", tmp_path)
    refused(zipped(contents | {"format": FORMAT + 1}, arrays), "Upgrade super_dummy", tmp_path)
    refused(zipped(contents, arrays, zipfile.ZIP_DEFLATED), "compressed", tmp_path)
    refused(zipped(contents, {}), "damaged", tmp_path)
    refused(zipped(contents | {"forest": {"record": ["Popen", {}]}}, {}), "damaged", tmp_path)
    with pytest.raises(ValueError, match="no file"):
        sd.load(tmp_path / "absent")


def test_no_record_escapes_inspection_under_another_name(tmp_path):
    contents, arrays = members(CURRENT / "regression.forest")
    model = contents["forest"]["record"][1]
    trees = model["ensemble"]["record"][1]
    as_solver = {"record": ["own_solver", {"kind": "Ensemble", "fields": {"dict": list(trees.items())}}]}
    as_attribute = {"dict": [["ensemble_", model["ensemble"]]]}
    for change in {"ensemble": as_solver}, {"solver": as_solver}, {"attributes": as_attribute}:
        refused(
            zipped(contents | {"forest": {"record": ["model", model | change]}}, arrays), "damaged", tmp_path
        )


def test_a_changed_byte_is_refused_or_harmless(tmp_path):
    whole, expected = (
        (CURRENT / "regression.forest").read_bytes(),
        sd.load(CURRENT / "regression.forest").predict(write.NEW),
    )
    for at in [*np.random.default_rng(0).integers(len(whole), size=200), *range(len(whole) - 80, len(whole))]:
        (tmp_path / "f").write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            loaded = sd.load(tmp_path / "f")
        except ValueError:
            continue
        np.testing.assert_array_equal(loaded.predict(write.NEW), expected)


def at(place, value):
    def change(array):
        array = array.copy()
        array[place] = value
        return array

    return change


def splits(column, value):
    return lambda nodes: at((nodes[:, 0] >= 0, column), value)(nodes)


GROVE = "ensemble_.batches.last"
SPLINES, TREND = "solver_.summands.first.part", "solver_.summands.last.part"
BASIS = f"{TREND}.model.basis"
DAMAGE = [
    (f"{GROVE}.roots", at(0, -1)),
    (f"{GROVE}.roots", at(0, 10**6)),
    (f"{GROVE}.nodes", splits(0, 3)),
    (f"{GROVE}.nodes", splits(1, -(2**31))),
    (f"{GROVE}.nodes", splits(2, 0)),
    (f"{GROVE}.nodes", splits(2, 2**31 - 1)),
    (f"{GROVE}.nodes", lambda a: a.astype(np.int64)),
    (f"{GROVE}.nodes", np.asfortranarray),
    (f"{GROVE}.subsets", lambda a: a[:, :8]),
    (f"{GROVE}.leaves", lambda a: a[:-1]),
    (f"{GROVE}.leaves", lambda a: a[:, :7]),
    (f"{GROVE}.leaves", lambda a: a[:, :4]),
    ("ensemble_.batches", lambda batches: ()),
    ("ensemble_.plan.bag_size", lambda size: 0),
    ("ensemble_.plan.sample_fraction", lambda share: 2.0),
    ("bins_.source", lambda a: a[:-1]),
    ("bins_.source", at(0, 9)),
    ("bins_.tables", lambda tables: tables[:-1]),
    (f"{BASIS}.columns", at(0, 4)),
    (f"{BASIS}.pairs", at(0, -1)),
    (f"{BASIS}.tables", lambda a: a[:, :100]),
    (f"{TREND}.inputs.first.basis.columns", at(0, 3)),
    ("training_.rows.units", at(0, 10**6)),
    ("training_.rows.sizes", at(0, 9)),
    ("training_.rows.columns", lambda a: a[:-1]),
    ("training_.left_out.columns", lambda a: a[:-1]),
    ("training_.sums", lambda a: a[:, :4]),
    ("training_.weights", lambda a: a[:-1]),
    ("training_.study.y", lambda a: a[:-1]),
    ("training_.recipe.labels", lambda a: a[:, :3]),
    ("training_.recipe.moments", lambda a: a[:-1]),
    ("training_.recipe.probabilities", np.zeros_like),
    ("training_.recipe.plan.rule", lambda rule: 4),
    (f"{SPLINES}.values", lambda a: a[:-1]),
    (f"{SPLINES}.models.last.terms", at(0, 10**6)),
    (f"{SPLINES}.models.last.terms", at(0, -2)),
    (f"{SPLINES}.models.last.terms", lambda a: a[:, :2]),
]


def changed(value, path, change):
    if not path:
        return change(value)
    name, *rest = path
    if name == "first":
        return (changed(value[0], rest, change), *value[1:])
    if name == "last":
        return (*value[:-1], changed(value[-1], rest, change))
    part = {name: changed(getattr(value, name), rest, change)}
    return value._replace(**part) if isinstance(value, tuple) else replace(value, **part)


@pytest.mark.parametrize(("path", "change"), DAMAGE, ids=[path for path, _ in DAMAGE])
def test_no_bad_index_reaches_a_kernel(forests, path, change, tmp_path, monkeypatch):
    forest, (name, *rest) = pickle.loads(pickle.dumps(forests["default"][0])), path.split(".")
    setattr(forest, name, changed(getattr(forest, name), rest, change))
    monkeypatch.setattr(saving, "_answered", lambda forest, rows: forest)  # answers would run on the damage
    with pytest.raises(ValueError, match="would not load again"):
        forest.save(tmp_path / "f", rows=True)
    with monkeypatch.context() as patched:
        patched.setattr(model_file, "rebuilt", lambda *arguments: None)
        forest.save(tmp_path / "f", rows=True)
    with pytest.raises(ValueError, match="is not valid"):
        sd.load(tmp_path / "f")


@pytest.mark.parametrize("rows", [False, True])
def test_a_loaded_average_of_arms_keeps_its_keys(rows, tmp_path):
    forest = sd.CausalForest(20, n_jobs=1).fit(PEOPLE[["age"]], PEOPLE.y, PEOPLE.arm, control="none")
    forest.save(tmp_path / "arms.forest", rows=rows)
    average = forest.average_effect()
    loaded = sd.load(tmp_path / "arms.forest").average_effect()
    assert [key.arm for key in loaded.keys] == list(forest.arms_)
    assert loaded.keys == average.keys
    assert all(loaded.related[name].keys == part.keys for name, part in average.related.items())
