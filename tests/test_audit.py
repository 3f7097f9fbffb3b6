"""A quick slice of the audit, and what must not change a study's answer."""

import inspect
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from audit import audit, levels_of, run, score, study_of
from audit_calls import CALLS, ROLES, Answer
from audit_forms import FORMS, differences
from audit_results import incoherences
from audit_studies import OPTIONS, SIZES

import super_dummy as sd
from super_dummy.iv.time import survival
from super_dummy.scores.partitions import condensing
from super_dummy.study.threats import Threat

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = {"size": ["40", "100", "300"]}
ONCE = {"form": ["none"]}
SEEDS = range(10)


@pytest.mark.parametrize("call", CALLS)
def test_every_call_answers(call):
    found = audit(range(2), {"call": [call], **SMALL, **ONCE})
    assert not found.crash.any() and not found.refusal.any() and not (found.miss.abs() > 4).any()
    assert not found.incoherent.any()


@pytest.mark.parametrize("first", [0, 75])
def test_intervals_cover(first):
    found = audit(range(first, first + 75), {"call": ["cace", "intention_to_treat"], **SMALL, **ONCE})
    assert not found.crash.any() and (found.refusal != "").sum() <= 2
    # With 95% coverage, 75 studies fall short of this once in 1,000 times.
    assert found.covers.mean() > 0.86 and abs(found.miss.mean()) < 0.4 and (found.alarms != "").sum() <= 4


def test_partitions_give_what_memory_does():
    only = {"call": ["cace", "tsls"], "size": ["1000"], "adjusted": ["False"], "option": ["default"]}
    only |= {"design": ["coin", "tenth", "sites"], "outcome": ["normal", "skewed", "count", "binary"]}
    found = audit(range(12), only | {"loss": ["none", "at_random"], "form": ["dask"]})
    assert not found.crash.any() and not found.differs.any()
    assert found.gap.count() == 12 and found.gap.max() < 0.1


# What a form needs of a study, if the plainest will not do.
NEEDS = {
    "long_or_wide": {"option": ["visits"]},
    "blank_rows": {"option": ["visits"]},
    "visits_as_dates_or_text": {"option": ["visits"]},
    "command": {"call": ["analyze"]},
    "formula": {"call": ["tsls"]},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer(form):
    only = {"call": ["cace"], "option": ["default"], "design": ["sites"], "size": ["600"], "arms": ["two"]}
    only |= {"compliance": ["two_sided"], "outcome": ["normal"], "loss": ["at_random"], "outlier": ["none"]}
    only |= {"weights": ["sampling"], "adjusted": ["True"], "form": [form]}
    (found,) = audit([0], only | NEEDS.get(form, {})).itertuples()
    assert (found.form, found.differs) == (form, "")


def test_a_change_in_any_number_is_a_difference():
    study = drawn(0, loss=["at_random"], outcome=["normal"], arms=["two"], compliance=["one_sided"])
    fit = sd.cace(study.df, *ROLES, **study.arguments)
    stage = fit.related["first_stage"]
    moved = replace(fit, related=fit.related | {"first_stage": replace(stage, values=stage.values + 0.001)})
    form = FORMS["rows_in_another_order"]
    assert differences(form, fit, fit) == (0, [])
    assert differences(form, fit, moved)[1] == ["numbers differ (first_stage)"]
    assert differences(form, fit, fit.adding(Threat("defiers", where="", instrument="z", treatment="d")))[1]


@pytest.mark.parametrize(
    "change, fault",
    [
        ({"estimate": 4.0}, "an estimate is outside its interval"),
        ({"p_value": 0.2, "p_adjusted": 0.3}, "a p-value disagrees with its interval"),
        ({"p_adjusted": 0.001}, "an adjusted p-value is below its own"),
        ({"conf_high": np.nan}, "a NaN has no reason"),
    ],
)
def test_a_table_that_contradicts_itself_is_found(change, fault):
    table = pd.DataFrame(
        [{"estimate": 2, "conf_low": 1, "conf_high": 3, "p_value": 0.01, "p_adjusted": 0.02}]
    )
    assert incoherences(table) == []
    assert incoherences(table.assign(**change)) == [f"{fault} (headline)"]


def test_each_end_is_scored_on_its_own():
    found = [score(Answer(1.0, [(0.5, 1.5)], truth)) for truth in (0, 1, 2)]
    assert [(one["too_high"], one["covers"], one["too_low"]) for one in found] == [
        (1, 0, 0),
        (0, 1, 0),
        (0, 0, 1),
    ]


@pytest.mark.parametrize("size", SIZES)
def test_every_size_can_be_aimed_at(size):
    only = {"size": [str(size)], "design": ["coin"], "outcome": ["normal"]}
    assert {levels_of(seed, only)["size"] for seed in range(20)} == {size}


def drawn(seed, **only):
    only = {"call": ["cace"], "option": ["default"], **SMALL} | only
    return study_of(levels_of(seed, only), seed)


def numbers(study, call=sd.cace):
    fit = call(study.df, *ROLES, **study.arguments)
    return np.array([np.ravel(fit.estimate), np.ravel(fit.std_error)])


def assert_same(found, expected, within=1e-5):
    """To within a share of the standard error."""
    np.testing.assert_allclose(found / expected[1], expected / expected[1], atol=within)


@pytest.mark.parametrize("seed", SEEDS)
def test_row_order_changes_nothing(seed):
    study = drawn(seed)
    assert_same(numbers(replace(study, df=study.df.sample(frac=1, random_state=1))), numbers(study))


@pytest.mark.parametrize("call", ["analyze_by", "quantile_effects", "randomization_test", "forest_groups"])
def test_row_order_changes_no_other_call(call):
    study = drawn(3, call=[call], adjusted=["True"])
    found = [CALLS[call].run(replace(study, df=df)) for df in (study.df, study.df.iloc[::-1])]
    np.testing.assert_allclose(found[0].pieces, found[1].pieces, rtol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_labels_change_nothing(seed):
    study = drawn(seed, design=["blocks_of_8", "sites", "paired_clusters", "lotteries"])
    names = study.df.columns.intersection(["strata", "cluster"])
    renamed = study.df.assign(
        **{name: study.df[name].map(lambda k: f"no. {k * 7919 % 10007}") for name in names}
    )
    assert_same(numbers(replace(study, df=renamed)), numbers(study))


@pytest.mark.parametrize("seed", SEEDS)
def test_units_change_only_the_units(seed):
    study = drawn(seed, outcome=["normal", "skewed"], weights=["none", "sampling"])
    df = study.df.assign(y=250 * study.df.y + 40, x=study.df.x / 30 - 2)
    df = df.assign(w=df.w * 12.5) if "w" in df else df
    assert_same(numbers(replace(study, df=df)) / 250, numbers(study), 0.01)


@pytest.mark.parametrize("seed", SEEDS)
def test_counts_are_rows(seed):
    plain = {"design": ["coin", "tenth", "sites", "known_odds"], "adjusted": ["False"], "size": ["300"]}
    study = drawn(seed, **plain, weights=["counts"], outcome=["binary", "count"], loss=["none", "at_random"])
    rows = study.df.loc[study.df.index.repeat(study.df.w)].reset_index(drop=True)
    arguments = {name: value for name, value in study.arguments.items() if name != "counts"}
    assert_same(numbers(replace(study, df=rows, arguments=arguments)), numbers(study))


@pytest.mark.parametrize("seed", SEEDS)
def test_one_quantity_through_several_calls(seed):
    study = drawn(seed, arms=["two"], compliance=["one_sided", "two_sided"], size=["100", "300"])
    df, arguments, fit = study.df, study.arguments, sd.cace(study.df, *ROLES, **study.arguments)
    offered, row = (
        fit.related["intention_to_treat"],
        sd.effects_table(df, ["y"], "d", "z", **arguments).tidy(),
    )
    assert sd.intention_to_treat(df, *ROLES, **arguments).estimate == pytest.approx(offered.estimate)
    assert offered.estimate / fit.related["first_stage"].estimate == pytest.approx(fit.estimate)
    assert (row.estimate.iloc[0], row.std_error.iloc[0]) == pytest.approx((fit.estimate, fit.std_error))
    assert sd.analyze(df, *ROLES, forest=False, **arguments).effect.estimate == pytest.approx(fit.estimate)


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_the_reports_groups_are_group_effects(seed):
    study = drawn(seed, call=["group_effects"], size=["300"])
    found = [CALLS[call].run(study) for call in ("analyze_by", "group_effects")]
    assert found[0].estimate == pytest.approx(found[1].estimate)


def test_the_seed_hardly_moves_a_small_study():
    moves = []
    for study in (drawn(seed, adjusted=["True"], arms=["two"], size=["100"]) for seed in SEEDS[:6]):
        fits = [sd.cace(study.df, *ROLES, **study.arguments, random_state=seed) for seed in range(4)]
        moves.append(pd.Series([fit.estimate for fit in fits]).std() / fits[0].std_error)
    assert np.mean(np.square(moves)) < 0.1**2


def test_the_audit_has_every_option_of_cace():
    used = {name for seed in range(400) for name in drawn(seed, option=list(OPTIONS)).arguments}
    options = set(inspect.signature(sd.cace).parameters) - {"df", "outcome", "treatment", "instrument"}
    assert options - used == {"denominator"} and "ratio_metric" in CALLS  # which has a call of its own


def test_the_audit_has_every_call_that_estimates():
    source = inspect.getsource(inspect.getmodule(CALLS["cace"].run))
    public = {name: getattr(sd, name) for name in sd.__all__}
    estimates = {
        name
        for name, call in public.items()
        if hasattr(call, "fit") or (inspect.isfunction(call) and call.__module__.split(".")[1] == "iv")
    }
    # The first reads no study, and the second only tests.
    assert {name for name in estimates if f"sd.{name}" not in source} == {"power", "diagnose"}


@pytest.mark.parametrize("seed", range(60))
def test_condensed_rows_give_what_all_rows_do(seed, monkeypatch):
    only = {
        "design": ["coin", "tenth", "sites"],
        "size": ["300", "3000"],
        "loss": ["none"],
        "weights": ["none"],
    }
    only |= {"call": ["cace", "effects_table", "survival_curves"], "adjusted": ["False"]}
    monkeypatch.setattr(condensing, "_WORTH_CONDENSING", 0)
    c = levels_of(seed, only)
    few = run(study_of(c, seed))
    for module in (condensing, survival):
        monkeypatch.setattr(module, "design_cells", lambda study, arms: None)
    whole = run(study_of(c, seed))
    np.testing.assert_allclose(
        np.r_[few.estimate, np.ravel(few.pieces)], np.r_[whole.estimate, np.ravel(whole.pieces)], 1e-7
    )


@pytest.mark.parametrize("arms", [2, 3])
def test_condensed_outcomes_keep_their_joint_tests(arms, monkeypatch):
    rng = np.random.default_rng(0)
    z, shared = rng.integers(arms, size=6000), rng.normal(size=6000)
    df = pd.DataFrame(
        {"z": z, "d": (z > 0) * (rng.random(6000) < 0.7), "a": np.exp(shared), "b": shared > 2.5}
    )
    df["c"] = np.where(rng.random(6000) < 0.1, np.nan, shared + 0.1 * df.d)
    table = partial(sd.effects_table, df, {"all": ["a", "b", "c"]}, "d", "z", control=0 if arms > 2 else None)
    few = table().tidy()
    monkeypatch.setattr(condensing, "_WORTH_CONDENSING", np.inf)
    pd.testing.assert_frame_equal(few, table().tidy(), rtol=1e-8)


@pytest.mark.parametrize("arms", [2, 3])
def test_condensed_groups_keep_their_test_of_equal_effects(arms, monkeypatch):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"z": rng.integers(arms, size=6000), "group": rng.choice(3, 6000, p=[0.5, 0.4, 0.1])})
    df["y"] = rng.normal(size=6000) + 0.1 * df.z * df.group
    table = partial(sd.effects_table, df, ["y"], "z", by="group", control=0 if arms > 2 else None)
    few = table().tidy()
    monkeypatch.setattr(condensing, "_WORTH_CONDENSING", np.inf)
    pd.testing.assert_frame_equal(few, table().tidy(), rtol=1e-8)


def test_every_public_call_is_timed():
    timed = (Path(__file__).parent / "benchmarks/calls.py").read_text(encoding="utf-8")
    results = {"Result", "HypothesisTest", "Bounds", "PolicyTree", "Report", "EffectsTable", "Table"}
    results |= {"ResamplingTest", "SurvivalCurves", "SwitchingEffect", "Threat", "Sensitivity", "Diagnostics"}
    results |= {"ComplianceModel", "Comparison", "ExampleStudy"}
    assert {name for name in sd.__all__ if name not in timed} <= results | {"on_cluster"}
