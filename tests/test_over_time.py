"""Long data, dropout by reference, competing risks and switching, across the calls that take them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import super_dummy as sd
from super_dummy.report.cli import main

LONG = {"subject": "id", "visit": "week"}


def visits(n=400):
    rng = np.random.default_rng(0)
    z, x = np.arange(n) % 2, rng.normal(size=n)
    d = z * (rng.random(n) < 0.8)
    y = x[:, None] + rng.normal(size=(n, 3)).cumsum(axis=1) + np.outer(d, [1, 2, 3])
    stays = np.cumprod(np.c_[np.ones(n), rng.random((n, 2)) < expit(1.5 + y[:, :2] / 2)], axis=1)
    people = pd.DataFrame({"id": np.arange(n), "z": z, "d": d, "x": x})
    long = people.loc[people.index.repeat(3)].assign(week=np.tile([2, 4, 12], n), y=y.ravel())
    return long[stays.ravel() == 1].reset_index(drop=True)


def times(n=1200):
    rng = np.random.default_rng(0)
    z, untreated, cutoff = np.arange(n) % 2, rng.exponential(400, n), rng.uniform(600, 1200, n)
    starts = np.where(z == 1, 0, untreated * rng.uniform(0.3, 1.4, n)).clip(max=untreated)
    dies = starts + 2 * (untreated - starts)
    df = pd.DataFrame({"z": z, "days": np.minimum(dies, cutoff), "died": 1 * (dies <= cutoff)})
    return df.assign(on=(df.days - starts).clip(0), cutoff=cutoff, why=df.died * rng.integers(1, 3, n))


def test_long_data_give_what_wide_data_do():
    long = visits()
    wide = long.pivot(index=["id", "z", "d", "x"], columns="week", values="y").add_prefix("y").reset_index()
    found = sd.cace(long.sample(frac=1, random_state=0), "y", "d", "z", covariates=["x"], **LONG)
    last = sd.cace(wide, "y12", "d", "z", covariates=["x"], auxiliary=["y2", "y4"])
    assert list(found.terms) == ["2", "4", "12"]
    np.testing.assert_allclose(found.tidy().iloc[-1], last.tidy().iloc[0], rtol=1e-6)


def test_a_blank_outcome_is_a_visit_with_no_row():
    long = visits()
    full = pd.MultiIndex.from_product([long.id.unique(), [2, 4, 12]], names=["id", "week"])
    padded = long.set_index(["id", "week"]).reindex(full).reset_index()
    pd.testing.assert_frame_equal(*(sd.cace(df, "y", "d", "z", **LONG).tidy() for df in (long, padded)))


def test_a_small_trial_is_the_chain_of_regressions():
    long = visits(120).query("week < 12")
    wide = long.pivot(index=["id", "z", "x"], columns="week", values="y").reset_index()
    first = np.column_stack([np.ones(120), wide.z, wide.x])
    design, seen = np.column_stack([first, wide[2], wide.z * wide.x, wide.z * wide[2]]), wide[4].notna()
    filled = wide[4].where(seen, design @ np.linalg.lstsq(design[seen], wide[4][seen])[0])
    for seed in (0, 1):
        fit = sd.cace(long, "y", "z", covariates=["x"], random_state=seed, **LONG)
        assert fit.estimate["4"] == pytest.approx(np.linalg.lstsq(first, filled)[0][1], abs=0.01)


def test_long_data_without_their_subjects_are_a_threat():
    assert "repeated_subjects" in {threat.kind for threat in sd.cace(visits(), "y", "d", "z").threats}
    assert not sd.cace(visits(), "y", "d", "z", cluster="id").threats


@pytest.mark.parametrize(
    "change, words",
    [
        (
            lambda df: df.assign(z=df.z.mask(df.index == 1, 1)),
            "'z' changes between visits: 'id' 0 is in two arms",
        ),
        (lambda df: pd.concat([df, df[:1]], ignore_index=True), "has 'week' '2' twice"),
    ],
)
def test_impossible_visits_are_refused(change, words):
    with pytest.raises(ValueError, match=words):
        sd.cace(change(visits()), "y", "d", "z", **LONG)


def test_impossible_times_are_refused():
    df = times()
    with pytest.raises(ValueError, match=r"cause=3.*'why'|'why'.*cause=3"):
        sd.cace(df, "days", "z", event="why", cause=3, horizon=300)
    with pytest.raises(ValueError, match="'on' must lie between 0 and 'days'"):
        sd.switching_effect(df.assign(on=df.on + 1), "days", "on", "z", event="died", follow_up="cutoff")


def test_the_causes_add_up_to_the_risk():
    df = times()
    parts = [sd.cace(df, "days", "z", event="why", cause=k, horizon=800).estimate for k in (1, 2)]
    assert sum(parts) == pytest.approx(sd.cace(df, "days", "z", event="died", horizon=800).estimate, abs=1e-6)


def test_ever_treated_points_to_the_rank_preserving_model():
    df = times().assign(ever=lambda t: 1 * (t.on > 0))
    try:
        said = repr(sd.cace(df, "days", "ever", "z", event="died", horizon=500))
    except ValueError as error:
        said = str(error)
    assert "switching_effect" in said


def test_a_treatment_may_stop_between_visits():
    long = visits(2000).assign(d=lambda t: t.d * ((t.week < 12) | (t.id % 8 != 1)))
    fit = sd.cace(long, "y", "d", "z", **LONG)
    stages = [fit.related[week].related["first_stage"].estimate for week in ("4", "12")]
    assert stages[1] / stages[0] == pytest.approx(0.75, abs=0.05) and "no trace" in " ".join(fit.notes)


def test_only_a_trial_has_a_flow_and_an_estimand_table():
    long = visits().assign(z=lambda t: t.z.map({0: "usual care", 1: "coaching"}))
    page = sd.analyze(
        long, "y", "d", "z", assigned="coaching", covariates=["x"], forest=False, **LONG
    ).to_html()
    assert all(words in page for words in ("ICH E9(R1)", "usual care", "Each visit", "At baseline"))
    study = sd.example("401k").data
    page = sd.analyze(study, "nettfa", "p401k", "e401k", covariates=["inc", "age"], forest=False).to_html()
    assert "ICH E9" not in page


def test_the_command_takes_visits_and_switching(tmp_path, capsys):
    def printed(df, words):
        df.to_csv(path := tmp_path / "trial.csv", index=False)
        main([str(path), *words.split(), "--json", "--no-forest"])
        return json.dumps(json.loads(capsys.readouterr().out))

    fit = sd.cace(visits(), "y", "d", "z", attrition="jump_to_reference", **LONG)
    words = "--outcome y --treatment d --instrument z --subject id --visit week --attrition jump_to_reference"
    assert str(fit.estimate["12"])[:6] in printed(visits(), words)
    fit = sd.switching_effect(times(), "days", "on", "z", event="died", follow_up="cutoff")
    words = "--outcome days --event died --instrument z --on-treatment on --follow-up cutoff"
    assert str(fit.estimate)[:6] in printed(times(), words)
