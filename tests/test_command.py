"""The command sees what Python sees, and can carry out the cures that it names."""

import ast
import io
import json
import re
import shlex
import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import super_dummy as sd
from super_dummy.report.cli import main, parser
from super_dummy.report.flags import _IN_COMMAND, in_flags

RNG = np.random.default_rng(0)
TRIAL = sd.simulate_trial(300, attrition="mar").assign(
    status=lambda t: pd.Series(np.where(t.y > t.y.median(), "good", "poor")).where(t.y.notna()),
    arm=lambda t: t.z.map({0: "red", 1: "blue"}),
    dose=lambda t: t.d * RNG.integers(1, 50, len(t)),
    days=RNG.exponential(100, 300),
    CNSR=RNG.integers(2, size=300),
    offer=RNG.choice(["none", "cash", "loan"], 300),
    ticked=RNG.choice(["yes", None], 300),
    site=np.arange(300) % 12,
)
WHO = np.repeat(np.arange(60), 4)
LONG = pd.DataFrame({"patient": WHO, "z": WHO % 2, "y": RNG.normal(0, 3, 60)[WHO] + RNG.normal(size=240)})


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRIAL.to_csv("trial.csv", index=False)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def assert_same(ran, fit, error=1e-6):
    status, out, err = ran
    assert status == 0, err
    found, expected = json.loads(out), fit.to_dict()
    assert found["estimate"] == pytest.approx(expected["estimate"])
    assert found["std_error"] == pytest.approx(expected["std_error"], error)
    return found


@pytest.mark.parametrize("name", ["long.csv", "long.dta", "long.xlsx", "long.parquet", "folder"])
def test_a_column_that_nobody_named_shows_repeated_subjects(run, name):
    LONG.to_csv("long.csv", index=False)
    LONG.to_stata("long.dta", write_index=False)
    LONG.to_parquet("long.parquet")
    LONG.to_parquet("folder", partition_cols=["z"])
    with pd.ExcelWriter("long.xlsx") as book:
        pd.DataFrame({"name": ["y"], "meaning": ["score"]}).to_excel(book, sheet_name="key", index=False)
        LONG.to_excel(book, sheet_name="data", index=False)
    fit = sd.cace(LONG, "y", "z")
    found = assert_same(run(f"{name} --outcome y --treatment z --json"), fit)
    assert found["threats"] == fit.threats and fit.threats[0].kind == "repeated_subjects"


def test_faults_in_other_columns_stop_nothing(run):
    others = pd.DataFrame({"seen": "01/02/2024", "note": "a", "again": "b"}, LONG.index)
    pd.concat([LONG, others.rename(columns={"again": "note"})], axis=1).to_csv("t.csv", index=False)
    status, out, err = run("t.csv --outcome y --treatment z")
    assert (status, err) == (0, "") and "pass --subject and --visit" in " ".join(out.split())
    LONG.assign(twice="=C2*2").to_excel("t.xlsx", index=False, engine="openpyxl")
    status, _, err = run("t.xlsx --outcome y --treatment z")
    assert status == 0 and "could not be searched" in err


def test_a_column_is_judged_on_the_rows_of_the_subset(run):
    pd.concat([TRIAL.assign(test="score"), TRIAL.assign(test="lab", y="<5")]).to_csv("t.csv", index=False)
    ran = run("t.csv --outcome y --treatment z --subset \"test == 'score'\" --json")
    assert_same(ran, sd.cace(TRIAL, "y", "z"))


@pytest.mark.parametrize("use", ["--treatment z --covariates seen", "--formula 'y ~ z + seen'"])
def test_an_ambiguous_column_is_refused_where_it_is_used(run, use):
    TRIAL.assign(seen=np.resize(["01/02/2024", "03/04/2024", "05/06/2024"], 300)).to_csv("t.csv", index=False)
    status, _, err = run(f"t.csv {use}" if "formula" in use else f"t.csv --outcome y {use}")
    assert status == 2 and "--date-format" in err and "pd." not in err


GOOD = (TRIAL.status == "good").astype(float).where(TRIAL.status.notna())


@pytest.mark.parametrize(
    ("flags", "roles"),
    [
        ("--outcome \"STATUS == 'good'\" --treatment d --instrument z", {"outcome": GOOD}),
        ("--outcome y --treatment 'dose > 0' --instrument \"arm in ['blue']\"", {}),
        (
            "--outcome days --event 'CNSR == 0' --horizon 90 --treatment d --instrument z",
            {"outcome": "days", "event": 1 - TRIAL.CNSR, "horizon": 90},
        ),
    ],
)
def test_a_comparison_is_a_role_and_a_gap_stays_a_gap(run, flags, roles):
    fit = sd.cace(TRIAL, **{"outcome": "y", "treatment": "d", "instrument": "z"} | roles)
    found = assert_same(run(f"trial.csv {flags} --json"), fit)
    assert any(word in found["estimand"] for word in shlex.split(flags) if " " in word)


def test_a_column_comes_before_a_comparison_of_its_name(run):
    TRIAL.assign(**{"dose>0": TRIAL.z, "in study": TRIAL.x0 > 0}).to_csv("t.csv", index=False)
    ran = run("t.csv --outcome y --treatment 'dose>0' --subset 'in study' --json")
    assert_same(ran, sd.cace(TRIAL, "y", "z", subset="x0 > 0"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--outcome 'y > 0' --treatment z --covariates y", "cannot be a covariate"),
        ("--outcome y --treatment z --covariates 'y > 0'", "cannot be a covariate"),
        ("--outcome 'y > 0' --treatment z --subset 'y < 1'", "subset depends on 'y'"),
        ("--outcome y --treatment 'dose > 0' --instrument z --subset 'dose < 20'", "depends on 'dose'"),
        ("--outcome \"status == 'god'\" --treatment z", "Did you mean 'good'"),
        ("--outcome 'statsu == 1' --treatment z", "Did you mean 'status'"),
        ("--outcome y --treatment 'z = 1'", "--treatment 'z = 1' is no column"),
        ("--outcome y --treatment z --exposure days --html r.html", "--html has no use with --exposure"),
        ("--outcome y --treatment z --table t.md --margin 1", "--margin has no use in a table"),
        ("--formula 'y ~ z' --method adjusted", "--method cannot be used with --formula"),
        ("--outcome days --treatment z --on-treatment x0", "--event, --on-treatment and --follow-up"),
    ],
)
def test_bad_flags_get_one_message(run, flags, cause):
    status, out, err = run(f"trial.csv {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


@pytest.mark.parametrize(
    ("flags", "said", "cure"),
    [
        ("--outcome status --treatment z", "--outcome \"NAME == 'LABEL'\"", None),
        ("--outcome y --treatment z --instrument arm", "--assigned 'red'", "--assigned red"),
        ("--outcome days --treatment z --event CNSR --horizon 90", "--censored 1", "--censored 1"),
        ("--outcome y --treatment dose --instrument z", "--treatment-kind dose", "--treatment-kind dose"),
        ("--outcome y --treatment z --absorb offer", "Use --method tsls.", "--method tsls"),
        ("--outcome ticked --treatment z", '"NAME.notna()"', None),
        (
            "--outcome y --treatment offer --control none --propensity 0.3",
            "--propensity must be ARM=P,ARM=P",
            "--propensity none=0.33,cash=0.33,loan=0.33",
        ),
    ],
)
def test_the_cure_that_a_message_names_works(run, flags, said, cure):
    status, _, err = run(f"trial.csv {flags}")
    assert status == 2 and said in err
    if cure is None:  # a comparison in the outcome's place
        comparison = re.search('".*"', said)[0].replace("NAME", flags.split()[1]).replace("LABEL", "good")
        flags, cure = "--treatment z", f"--outcome {comparison}"
    assert run(f"trial.csv {flags} {cure}")[0] == 0


def test_no_level_is_censoring(run):
    flags = "--outcome days --treatment z --event offer --cause cash --horizon 90 --censored --json"
    fit = sd.cace(TRIAL, "days", "z", event="offer", cause="cash", horizon=90, censored=[])
    assert_same(run(f"trial.csv {flags}"), fit)


def messages_in(folder):
    for path in (Path(sd.__file__).parent / folder).rglob("*.py"):
        for statement in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(statement, ast.Raise):
                texts = [node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)]
                yield from (text for text in texts if isinstance(text, str))


@pytest.mark.parametrize("folder", ["files", "study", "scores", "iv", "report"])
def test_messages_name_flags_that_exist(folder):
    named = {flag for text in messages_in(folder) for flag in re.findall(r"--[a-z][a-z-]*", in_flags(text))}
    assert named and named <= set(re.findall(r"--[a-z][a-z-]*", parser().format_help()))


@pytest.mark.parametrize("code", _IN_COMMAND)
def test_python_is_respelt_in_a_sentence_but_not_as_a_name(code):
    assert in_flags(f"Try {code}.") == f"Try {_IN_COMMAND[code]}."
    assert set(re.findall(r"--[a-z-]+", _IN_COMMAND[code])) <= set(
        re.findall(r"--[a-z-]+", parser().format_help())
    )
    for text in (f'"{code}" is a column.', "tsls   0.25\ncace   0.31"):
        assert in_flags(text) == text


def test_the_saved_report_speaks_of_flags(run):
    LONG.to_csv("long.csv", index=False)
    assert run("long.csv --outcome y --treatment z --html r.html")[0] == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert "pass --cluster." in page and "cluster=" not in page


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_console_that_lacks_some_symbols(run, monkeypatch, encoding):
    TRIAL.rename(columns={"days": "t−1 ≤ Δ"}).to_csv("t.csv", index=False)
    for stream in ("stdout", "stderr"):
        monkeypatch.setattr(sys, stream, io.TextIOWrapper(io.BytesIO(), encoding, write_through=True))
    assert run("t.csv --outcome 't−1 ≤ Δ' --event 'CNSR == 0' --horizon 90 --treatment z")[0] == 0
    assert run("t.csv --outcome y")[0] == 2
    for stream in (sys.stdout, sys.stderr):
        printed = stream.buffer.getvalue().decode(encoding)
        assert r"t-1 <= \u0394" in printed and "?" not in printed


@pytest.fixture(params=[0, 400_000], ids=["by partition", "in memory"])
def folder(request, run, monkeypatch):
    monkeypatch.setattr("super_dummy.files.frames.MOST_COLLECTED", request.param)
    Path("days/_temporary").mkdir(parents=True)
    trial = TRIAL[["y", "d", "z", "x0", "dose", "site"]].astype({"d": float})
    trial[:100].astype({"d": int}).to_parquet("days/a.parquet")
    trial[100:].to_parquet("days/b")
    trial.to_parquet("days/_temporary/c.parquet")
    return "days --outcome Y --instrument z --json"


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--treatment d", {}),
        ("--treatment 'dose > 0'", {}),
        ("--treatment d --subset 'x0 > 0'", {"subset": "x0 > 0"}),
        ("--treatment d --as-measured Y --missing 999", {}),
        ("--treatment d --html r.html", {}),
        ("--treatment d --cluster site", {"cluster": "site"}),
    ],
)
def test_a_folder_takes_the_flags_of_a_file(run, folder, flags, options):
    assert_same(run(f"{folder} {flags}"), sd.cace(TRIAL, "y", "d", "z", **options), error=0.01)


def test_no_output_goes_into_the_folder(run, folder):
    status, _, err = run(f"{folder} --treatment d --table days/main.csv")
    assert status == 2 and "outside it" in err


def test_files_whose_reads_dask_joins(run, monkeypatch):
    """With few of a folder's columns, Dask makes fewer tasks than there are partitions."""
    monkeypatch.setattr("super_dummy.files.frames.MOST_COLLECTED", 0)
    trial = sd.simulate_trial(4000)
    dd.from_pandas(trial, 8).to_parquet("wide")
    narrow = dd.read_parquet("wide")[["y", "z"]].assign(wave=1)
    fit = sd.cace(trial, "y", "z")
    assert_same(run("wide --outcome y --treatment z --json"), fit)
    assert sd.cace(narrow, "y", "z").std_error == pytest.approx(fit.std_error)


def test_a_comparison_does_not_hide_a_code_for_missing(run):
    rating = pd.Series(np.arange(300) % 5 + 1).where(np.arange(300) % 7 > 0)
    TRIAL.assign(rating=rating.fillna(-99)).to_csv("t.csv", index=False)
    line = "t.csv --outcome 'rating > 3' --treatment z --no-forest --json"
    status, _, err = run(line)
    assert status == 2 and "--missing=-99" in err
    for cure, good in [
        ("--missing=-99", (rating > 3).where(rating.notna())),
        ("--as-measured rating", rating > 3),
    ]:
        assert_same(run(f"{line} {cure}"), sd.cace(TRIAL, good.astype(float), "z"))


@pytest.mark.parametrize(
    "roles",
    [
        "--outcome 'y > 0' --treatment z --by y",
        "--outcome 'y > 1' --treatment z --by 'y > 0'",
        "--outcome y --treatment 'dose > 0' --instrument z --by 'dose > 20'",
    ],
)
def test_a_comparison_does_not_let_what_came_later_choose_the_subgroups(run, roles):
    status, _, err = run(f"trial.csv {roles} --no-forest")
    assert status == 2 and "Take it out of --by" in err


def test_arithmetic_on_value_labels_names_the_flag_that_allows_it(run):
    labels = {"site": {code: f"Clinic {code}" for code in range(12)}}
    TRIAL[["y", "z", "site"]].to_stata("t.dta", write_index=False, value_labels=labels)
    formula = "y ~ z + I(site**2)"
    assert "--codes" in run(f"t.dta --formula '{formula}'")[2]
    assert run(f"t.dta --formula '{formula}' --codes")[0] == 0


def test_a_label_whose_quotes_the_shell_took(run):
    assert "Text needs quotes" in run("trial.csv --outcome y --treatment z --subset 'offer == cash'")[2]


def test_a_comparison_for_the_treatment_is_checked_like_any_column(run):
    rng = np.random.default_rng(0)
    z = np.arange(2000) % 2
    lost = rng.random(2000) < 0.4
    dose = 5 * z * (rng.random(2000) < 0.6) * ~lost  # a zero stands for unknown
    y = np.where(lost, np.nan, dose + rng.normal(size=2000))
    pd.DataFrame({"z": z, "dose": dose, "y": y}).to_csv("survey.csv", index=False)
    line = "survey.csv --outcome y --treatment 'dose > 0' --instrument z --json"
    status, _, err = run(line)
    assert status == 2 and "depends on what a 0 means" in err
    assert run(f"{line} --as-measured dose")[0] == 0


def test_a_labelled_refusal_is_not_a_high_answer(run):
    health = np.resize([1, 2, 3, 4, 5, 9, 3], len(TRIAL))
    labels = {1: "Poor", 2: "Fair", 3: "Good", 4: "Very good", 5: "Excellent", 9: "Refused"}
    survey = TRIAL[["y", "z"]].assign(health=health)
    survey.to_stata("survey.dta", write_index=False, value_labels={"health": labels})
    line = "survey.dta --outcome 'health >= 4' --treatment z --with-controls --json"
    assert "--missing=9" in run(line)[2]
    well = pd.Series(health >= 4, dtype=float).mask(health == 9)
    assert_same(run(f"{line} --missing=9"), sd.tsls(survey, well, "z"))
    assert run("survey.dta --outcome y --treatment z --covariates 'health == 1' --with-controls")[0] == 0


@pytest.mark.parametrize("outcomes", ["site days", "days site"])
def test_an_event_is_never_given_to_an_outcome_by_a_guess(run, outcomes):
    line = f"trial.csv --outcome {outcomes} --treatment z --horizon 9 --table t.md --json"
    status, _, err = run(f"{line} --event 'CNSR == 0'")
    assert status == 2 and "TIME=EVENT" in err
    status, out, err = run(f"{line} --event 'days=CNSR == 0'")
    assert status == 0, err
    df = TRIAL.assign(died=1 - TRIAL.CNSR)
    table = sd.effects_table(df, outcomes.split(), "z", event={"days": "died"}, horizon=9)
    assert [row["estimate"] for row in json.loads(out)] == pytest.approx(list(table.tidy().estimate))
