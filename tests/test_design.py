"""The shape of the package: its layers, and what is fitted only once."""

import ast
import inspect
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import super_dummy as sd
from super_dummy.learn.learner import Learner
from super_dummy.study.covariates import Schema
from super_dummy.tree.ensemble.trees import Recipe

ROOT = Path(__file__).parents[1]
LAYERS = "files study datasets inference tree learn scores dummies iv forest report"
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in (ROOT / "super_dummy").glob("*/**/[!_]*.py")
}


def imported(module, text):
    """The package's modules that one imports, at any depth and in any form."""
    names = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            names += [f"{base}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            names.append(resolve_name(getattr(node.args[0], "value", ""), module.rpartition(".")[0]))
    # The command prints the version, and the top of the package does not import the command.
    names = [
        name for name in names if (module, name) != ("super_dummy.report.cli", "super_dummy.__version__")
    ]
    ours = [name for name in names if name.split(".")[0] == "super_dummy"]
    return {name.rpartition(".")[0] if name.rpartition(".")[0] in MODULES else name for name in ours}


def upward(module, text):
    """What a module imports from a later layer, or from the top of the package."""
    layers = LAYERS.split()
    allowed = [[layer] for layer in layers[: layers.index(module.split(".")[1]) + 1]]
    return {name for name in imported(module, text) if name.split(".")[1:2] not in allowed}


@pytest.mark.parametrize("module", MODULES)
def test_imports_point_one_way(module):
    assert not upward(module, MODULES[module])


@pytest.mark.parametrize(
    "line",
    [
        "from ..forest.base import Forest",
        "from .. import forest",
        "from .. import cace",
        "from super_dummy.forest import base",
        "import super_dummy.forest.base as base",
        "import super_dummy as sd",
        "def late():\n    from ..forest.base import Forest",
        "if TYPE_CHECKING:\n    from super_dummy.forest.base import Forest",
        "importlib.import_module('super_dummy.forest.base')",
    ],
)
def test_every_form_of_import_is_seen(line):
    assert upward("super_dummy.study.study", line)


def test_the_types_that_calls_and_forests_return_are_public():
    public = [getattr(sd, name) for name in sd.__all__]
    forests = [kind for kind in public if hasattr(kind, "fit")]
    methods = [getattr(kind, name) for kind in forests for name in dir(kind) if not name.startswith("_")]
    calls = [call for call in public + methods if inspect.isfunction(call) and call.__name__ != "blocks"]
    returned = {call.__annotations__.get("return") for call in calls}
    ours = {kind for kind in returned if getattr(kind, "__module__", "").startswith("super_dummy")}
    assert sd.Result in ours and ours <= set(public)


def test_no_module_is_in_a_circle():
    graph = {module: imported(module, text) for module, text in MODULES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)


def test_a_report_reads_its_study_once_and_shares_its_nuisances(monkeypatch):
    trial, fits, encoded = sd.simulate_trial(600).assign(y2=lambda t: t.y + t.x4), Counter(), []
    fit, infer = Learner.fit, Schema.infer

    def counted(self, target, train=None, weights=None, thin=False):
        fits[target.tobytes(), None if train is None else train.tobytes()] += weights is None
        return fit(self, target, train, weights, thin)

    monkeypatch.setattr(Learner, "fit", counted)
    monkeypatch.setattr(Schema, "infer", lambda frame: encoded.append(frame) or infer(frame))
    report = sd.analyze(trial, ["y", "y2"], "d", "z", covariates=["x0", "x1"])
    assert len(encoded) == 1 and max(fits.values()) == 1
    for name in ("y", "y2"):
        alone = sd.cace(trial, name, "d", "z", covariates=["x0", "x1"])
        assert report.tidy().estimate[name, "d"] == alone.estimate


def test_a_reports_threats_and_its_forests_are_records():
    trial = sd.simulate_trial(400, attrition="mar")
    with pytest.warns(UserWarning):
        report = sd.analyze(trial, ["y", "y0"], "d", "z", covariates=["x0"], propensity=0.3)
    threats = {threat.kind: threat for threat in report.threats}
    assert threats["attrition"].startswith("'y' is missing") and "sample_ratio" in threats
    assert "sample_ratio" in {threat.kind for threat in report.findings["y0"].variation.forest.threats_}


def test_an_estimand_says_what_a_missing_treatment_assumes():
    trial = sd.simulate_trial(400).assign(d=lambda t: t.d.mask(t.x0 > 1))
    for fit in (sd.cace(trial, "y", "d", "z"), sd.complier_profile(trial, "d", "z")):
        assert fit.estimand.endswith(
            "; treatment missing at random given the covariates and assignment (mar)"
        )


@pytest.mark.parametrize("kind", [sd.TransformedOutcomeForest, sd.InstrumentalForest])
@pytest.mark.parametrize("attrition", [None, "mar"])
def test_asking_a_forest_fits_nothing_after_its_one_step(kind, attrition, monkeypatch):
    trial = sd.simulate_trial(600, attrition=attrition)
    X = trial[["x0", "x1"]]
    forest = kind(40, n_jobs=1).fit(X, trial.y, trial.d, trial.z)
    forest._fit_question_models("A test", first_stage=True)

    def refuse(*args, **kwargs):
        raise AssertionError("A question fitted a model.")

    for owner, name in [(Learner, "fit"), (Learner, "fit_each"), (Recipe, "grow")]:
        monkeypatch.setattr(owner, name, refuse)
    assert forest.average_effect().n_obs == 600
    assert forest.average_effect(subset="x0 > 0").std_error > 0
    assert 0 <= forest.test_heterogeneity().p_value <= 1
    for table in (forest.predict_gain(), forest.predict_robust(X), forest.doubly_robust_scores()):
        assert len(table) == 600
    for ask in (forest.test_calibration, forest.best_linear_projection, forest.sorted_effects):
        assert len(ask().terms) > 1
    assert "area" in forest.ranking_curve(per="offer").tests
