"""A subset selects what was meant, or is refused, and it does nothing else."""

import numpy as np
import pandas as pd
import pytest

import super_dummy as sd
from super_dummy.study.subset import subset_rows

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}
PEOPLE = pd.DataFrame(
    {
        "age": [12, 30, np.nan, 50],
        "typed age": ["12", "30", ".", "50"],
        "site": ["East", "Pilot", "R&D", None],
        "grade": pd.Categorical(["low", "high", "mid", "low"], ["low", "mid", "high", "top"], ordered=True),
        "zip": ["01234", "1234", "02139", "01234"],
        "seen": pd.to_datetime(["2024-01-05", "2024-07-01", None, "2024-08-09"]).tz_localize("Asia/Tokyo"),
        "smoker": ["Yes", "no", None, "yes"],
        "id": pd.array([2**60, 2**60 + 1, None, 3], "Int64"),
        "dose": np.float32([0.1, 0.2, 0.1, 0.3]),
    }
)


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("age >= 18", [1, 3]),
        ("not age < 18", [1, 3]),
        ("~(age < 18)", [1, 3]),
        ("age != 30", [0, 3]),
        ("age != '30'", [0, 3]),
        ("age not in [30]", [0, 3]),
        ("age == age", [0, 1, 3]),
        ("age > 18 | age.isna()", [1, 2, 3]),
        ("age > 5 & age < 40", [0, 1]),
        ("12 < age <= 50", [1, 3]),
        ("age.between(12, 30)", [0, 1]),
        ("`typed age` > 9", [0, 1, 3]),
        ("site != 'pilot '", [0, 2]),
        ("site.isin(['R&D', 'East'])", [0, 2]),
        ("grade >= 'mid'", [1, 2]),
        ("grade != 'top'", [0, 1, 2, 3]),
        ("zip != '01234'", [1, 2]),
        ("seen >= '2024-07-01'", [1, 3]),
        ("smoker", [0, 3]),
        ("not smoker", [1]),
        ("smoker == 1", [0, 3]),
        (f"id != {2**60}", [1, 3]),
        ("dose == 0.1", [0, 2]),
    ],
)
def test_a_query_selects_these_rows(query, rows):
    assert np.flatnonzero(subset_rows(PEOPLE, query)).tolist() == rows


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("site != 'Pilto'", "Did you mean 'Pilot'"),
        ("site not in ['East', 'Wset']", "no level 'Wset'"),
        ("site != 3", "no level 3"),
        ("site != Pilot", "Text needs quotes"),
        ("site > 'East'", "no order"),
        ("age != 'old'", "holds numbers"),
        ("age != None", "not a column or a value"),
        ("age != site", "different things"),
        ("seen > 2024", "holds dates"),
        ("seen > '03/04/2024'", "order"),
        ("'site' != 'East'", "both values"),
        ("age", "true or false"),
        ("age = 30", "not a valid query"),
        ("age.to_csv('written.csv')", "true or false"),
        ("age > len(open('written.csv', 'w').name)", "not a column or a value"),
        ("age.isin([age.to_csv('written.csv')])", "not a column or a value"),
        ("age > 9**9**9", "not a column or a value"),
    ],
)
def test_a_query_is_refused(query, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=cause):
        subset_rows(PEOPLE, query)
    assert not list(tmp_path.iterdir())


def test_a_stata_column_is_known_by_its_codes_and_its_labels(tmp_path):
    labels = {"site": {1: "East", 2: "West", 3: "Pilot"}}
    pd.DataFrame({"site": [1, 2, 3]}).to_stata(tmp_path / "t.dta", value_labels=labels)
    table = sd.read_table(tmp_path / "t.dta")
    for query in ("site != 3", "site < 3", "site != 'Pilot'", "site in [1, 'West']"):
        assert subset_rows(table, query).tolist() == [True, True, False]
    with pytest.raises(ValueError, match="no code 4"):
        subset_rows(table, "site != 4")


TRIAL = sd.simulate_trial(600).assign(complied=lambda t: t.d == t.z, passed=lambda t: t.y > 0)
AFTERWARD = {
    "per protocol": ("d == z", "d"),
    "a derived column": ("complied", "d"),
    "an unnamed mask": ((TRIAL.d == TRIAL.z).to_numpy(), "d"),
    "no never-takers": (((TRIAL.d == 1) | (TRIAL.z == 0)).to_numpy(), "d"),
    "with a covariate": ("x0 > 0 and y > 0", "y"),
    "a named mask": (TRIAL.y > 0, "y"),
    "no outliers": (np.abs(TRIAL.y.to_numpy()) < 2, "y"),
    "joined with a covariate": ((TRIAL.y > 0) & (TRIAL.x1 > -1), "y"),
    "a derived outcome": ("passed == True", "y"),
}


@pytest.mark.parametrize(("subset", "name"), AFTERWARD.values(), ids=AFTERWARD)
def test_a_subset_chosen_after_assignment_is_refused(subset, name):
    for estimator in (sd.cace, sd.tsls, sd.attrition_bounds, sd.diagnose, sd.analyze):
        with pytest.raises(ValueError, match=f"subset depends on '{name}'"):
            estimator(TRIAL, **ROLES, subset=subset)


def test_a_forests_average_refuses_them_too():
    forest = sd.InstrumentalForest(40).fit(TRIAL[["x0"]], TRIAL.y, TRIAL.d, TRIAL.z)
    for subset, name in (pair for pair in AFTERWARD.values() if not isinstance(pair[0], str)):
        with pytest.raises(ValueError, match=f"subset depends on '{name}'"):
            forest.average_effect(subset=subset)


def test_rows_that_were_never_sampled_may_be_left_out():
    df = TRIAL.assign(sampled=TRIAL.index < 400, y=TRIAL.y.where(TRIAL.index < 400))
    assert sd.cace(df, **ROLES, subset="sampled").estimate == sd.cace(TRIAL[:400], **ROLES).estimate


@pytest.mark.parametrize("group", ["passed", "d", TRIAL.y.to_numpy() > 1])
def test_groups_chosen_after_assignment_are_refused(group):
    for call, argument in [(sd.group_effects, "by"), (sd.subgroup_effect, "membership")]:
        with pytest.raises(ValueError, match="Membership depends on"):
            call(TRIAL, **ROLES, **{argument: group})


def test_a_mask_on_a_close_predictor_of_the_outcome_is_not_refused():
    for rng in map(np.random.default_rng, range(100)):
        before = rng.normal(size=300)
        df = pd.DataFrame({"y": before + rng.normal(size=300) / 3, "d": np.arange(300) % 2})
        assert sd.tsls(df, "y", "d", subset=before > 0).n_obs == (before > 0).sum()


def test_a_forest_reads_a_query_as_the_averages_do():
    X = PEOPLE[["dose", "seen", "grade"]].iloc[np.arange(600) % 4].set_axis(TRIAL.index)
    forest = sd.InstrumentalForest(20).fit(X, TRIAL.y, TRIAL.d, TRIAL.z)
    for query in ("dose > 0.1", "seen >= '2024-07-01'", "grade >= 'mid'"):
        assert "300 rows" in forest.average_effect(subset=query).estimand


def test_a_dask_frame_takes_a_subset_column_of_any_name():
    df = sd.simulate_trial(200).assign(**{"in study": np.arange(200) % 5 > 0})
    parts = pytest.importorskip("dask.dataframe").from_pandas(df, 2)
    found, right = (sd.cace(data, "y", "d", "z", subset="in study") for data in (parts, df))
    assert (found.estimate, found.n_obs) == (right.estimate, 160)


def test_an_instrument_that_is_listed_twice_counts_once():
    df = sd.simulate_trial(200)
    assert sd.tsls(df, "y", "d", ["z", "z"]).estimate == sd.tsls(df, "y", "d", "z").estimate
