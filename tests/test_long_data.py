"""A study gives the same numbers long or wide, by name or as Series, with subset= or filtered first."""

import datetime

import numpy as np
import pandas as pd
import pytest

import super_dummy as sd

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}
BY_VISIT = {"subject": "id", "visit": "visit"}
LONG = ROLES | BY_VISIT


def visits(n=300, labels=(0, 4, 8), drop=0.25):
    "A row for each visit that took place. The compliers' effect is 1, 2 and 3."
    rng = np.random.default_rng(0)
    z = np.arange(n) % 2
    people = pd.DataFrame({"id": np.arange(n), "z": z, "d": z * (rng.random(n) < 0.8)})
    people["x"] = rng.normal(size=n)
    people["itt"] = np.where(rng.random(n) < 0.8, "Y", "N")
    noise = rng.normal(size=(n, len(labels))).cumsum(axis=1)
    here, rows = np.ones(n, bool), []
    for k, label in enumerate(labels):
        rows.append(people.assign(visit=[label] * n, y=people.x + noise[:, k] + (k + 1) * people.d)[here])
        here = here & (rng.random(n) > drop)
    return pd.concat(rows, ignore_index=True)


def widened(long):
    people = long.drop(columns=["visit", "y"]).drop_duplicates("id").set_index("id")
    return people.join(long.pivot(index="id", columns="visit", values="y").add_prefix("y"))


def padded(long, filled=True):
    "With a row for each missed visit, which holds the subject's own columns or nothing."
    grid = long[["id"]].drop_duplicates().merge(long[["visit"]].drop_duplicates(), how="cross")
    if not filled:
        return grid.merge(long, how="left")
    people = long.drop(columns=["visit", "y"]).drop_duplicates("id")
    return grid.merge(people).merge(long[["id", "visit", "y"]], how="left")


def stacked(long):
    other = long.assign(param="CGI", y="mild", x=long.x + 1)
    return pd.concat([other, long.assign(param="HAMD")], ignore_index=True)


def assert_same(first, second):
    np.testing.assert_allclose(first.values, second.values, rtol=1e-8)
    np.testing.assert_allclose(first.covariance, second.covariance, rtol=1e-7)
    assert first.n_obs == second.n_obs
    assert [threat.kind for threat in first.threats] == [threat.kind for threat in second.threats]


FORMS = {
    "no rows": lambda df: df,
    "blank rows": padded,
    "empty rows": lambda df: padded(df, filled=False),
    "shuffled": lambda df: df.sample(frac=1, random_state=0),
    "covariate at baseline": lambda df: df.assign(x=df.x.where(df.visit == 0)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("subjects", [None, "itt == 'Y'", "x > -1"])
def test_those_who_left_after_the_baseline_stay_in_the_study(form, subjects):
    long = visits()
    options = {"covariates": ["x"], "attrition": "jump_to_reference"}
    wide = sd.cace(widened(long), "y8", "d", "z", auxiliary=["y4"], subset=subjects, **options)
    subset = f"visit > 0 and {subjects}" if subjects else "visit > 0"
    assert_same(sd.cace(FORMS[form](long), **LONG, subset=subset, **options).related["8"], wide)


def test_a_stacked_file_gives_what_its_filtered_rows_do():
    long = visits()
    right = sd.cace(long[long.itt == "Y"], **LONG, covariates=["x"], subset="visit > 0")
    query = "param == 'HAMD' and visit > 0 and itt == 'Y'"
    found = sd.cace(stacked(long), **LONG, covariates=["x"], subset=query)
    assert_same(found, right)
    assert found.n_obs == long[long.itt == "Y"].id.nunique() and query in found.estimand


def test_a_subject_with_only_another_parameter_is_not_in_the_study():
    both = stacked(visits()).query("param == 'CGI' or id > 9")
    right = sd.cace(both[both.param == "HAMD"], **LONG)
    for subset in ("param == 'HAMD'", both.param == "HAMD"):
        assert_same(sd.cace(both, **LONG, subset=subset), right)


def test_a_mask_gives_what_its_query_does_or_is_refused():
    long = visits()
    for df, query in [
        (long, "visit > 0"),
        (long, "itt == 'Y'"),
        (padded(long), "visit > 0 and itt == 'Y'"),
        (stacked(long), "visit > 0 and param == 'HAMD'"),
    ]:
        assert_same(sd.cace(df, **LONG, subset=df.eval(query).to_numpy()), sd.cace(df, **LONG, subset=query))
    with pytest.raises(ValueError, match="may be a dropout or no part of the study"):
        sd.cace(long, **LONG, subset=(long.visit > 0) & (long.itt == "Y"))


def test_what_the_subset_leaves_out_is_not_judged():
    long = visits(labels=("Week 1", "Week 2", "Week 12"))
    extra = long[:20].assign(visit="Unscheduled")
    broken = long[long.itt == "N"].assign(z=lambda df: 1 - df.z)
    messy = pd.concat([long, extra, extra, broken], ignore_index=True)
    found = sd.cace(messy, **LONG, subset="visit != 'Unscheduled' and itt == 'Y'")
    assert_same(found, sd.cace(long[long.itt == "Y"], **LONG))


def test_single_visits_that_are_left_out_are_missed():
    long = visits().assign(flag=lambda df: np.where((df.visit == 8) & (df.id % 5 == 0), "", "Y"))
    right = sd.cace(long.assign(y=long.y.where(long.flag == "Y")), **LONG)
    assert_same(sd.cace(long, **LONG, subset="flag == 'Y'"), right)


@pytest.mark.parametrize("subset", ["y > 0", "y.notna() and visit > 0", "d == z", "visit > 0 and d == z"])
def test_a_subset_chosen_after_assignment_is_refused(subset):
    with pytest.raises(ValueError, match=r"depends on|single visits"):
        sd.cace(padded(visits()), **LONG, subset=subset)


def test_a_treatment_not_begun_at_baseline_is_unknown_for_those_who_left():
    long = visits().assign(d=lambda df: df.d * (df.visit > 0))
    with pytest.raises(ValueError, match=r"At visit 0: .* leave that visit out with subset="):
        sd.cace(long, **LONG)
    wide = widened(long).assign(d=long[long.visit > 0].groupby("id").d.max())
    right = sd.cace(wide, "y8", "d", "z", auxiliary=["y4"])
    assert_same(sd.cace(long, **LONG, subset="visit > 0").related["8"], right)


@pytest.mark.parametrize("is_long", [True, False])
@pytest.mark.parametrize("form", ["one name", "no name", "arrays"])
def test_a_role_may_have_any_name(is_long, form):
    df = visits() if is_long else visits().query("visit == 0")
    df = df.assign(square=df.x**2, site=df.id % 3)
    options = {"subset": "x > -1"} | (BY_VISIT if is_long else {})
    right = sd.cace(df, **ROLES, covariates=["x", "square"], strata="site", **options)
    columns = [df[name] for name in ("y", "d", "z", "x", "square", "site")]
    y, d, z, x, square, site = (
        one.to_numpy() if form == "arrays" else one.rename("x" if form == "one name" else None)
        for one in columns
    )
    assert_same(sd.cace(df, y, d, z, covariates=[x, square], strata=site, **options), right)


def test_an_earlier_visit_may_have_the_outcomes_name():
    wide = widened(visits())
    found = sd.cace(wide, wide.y8.rename("y"), "d", "z", auxiliary=[wide.y0.rename("y"), wide.y4.rename("y")])
    assert_same(found, sd.cace(wide, "y8", "d", "z", auxiliary=["y0", "y4"]))


def test_a_name_neither_hides_nor_feigns_a_mistake():
    df = visits().query("visit == 0")
    with pytest.raises(ValueError, match="depends on 'd'"):
        sd.cace(df, **ROLES, covariates=[df.x.rename("d")], subset="d == z")
    with pytest.raises(ValueError, match="is the outcome"):
        sd.cace(df, **ROLES, covariates=[np.exp(df.y)])
    cut = sd.tsls(df, "y", "d", df.z + df.x > 0.5, covariates=["x"])
    assert_same(sd.tsls(df, "y", "d", (df.z + df.x > 0.5).rename("x"), covariates=["x"]), cut)


def test_a_forest_tells_its_columns_apart():
    long = visits()

    def predicted(y, d, z):
        forest = sd.InstrumentalForest(n_estimators=20, random_state=0, n_jobs=1)
        forest.fit(long[["x"]], y, d, z, subject=long.id, visit=long.visit, subset=long.visit > 0)
        return forest.predict(long[["x"]][:9])

    alike = [long[name].rename("x") for name in "ydz"]
    np.testing.assert_allclose(predicted(*alike), predicted(long.y, long.d, long.z))


def test_a_calls_own_columns_may_be_series():
    long = visits().assign(old=lambda df: 1 * (df.x > 0), price=lambda df: 0.1 * (df.id % 3))
    old = long.old.rename("x")
    for call, by_name, as_series in [
        (sd.group_effects, {"by": "old"}, {"by": old}),
        (sd.subgroup_effect, {"membership": "old"}, {"membership": old}),
        (sd.evaluate, {"rules": {"a": "old"}, "cost": "price"}, {"rules": {"a": old}, "cost": long.price}),
    ]:
        assert_same(*(call(long, **LONG, covariates=["x"], **own) for own in (by_name, as_series)))
    tables = [
        sd.effects_table(long, ["y"], "d", "z", by=by, baselines={"y": before}, **BY_VISIT).tidy()
        for by, before in [("old", "x"), (old, long.x.rename("y"))]
    ]
    np.testing.assert_allclose(*(table[["estimate", "std_error"]] for table in tables))


DAYS = ("2024-01-15", "2024-02-15", "2024-10-15")


@pytest.mark.parametrize(
    "labels",
    [
        DAYS,
        [datetime.date.fromisoformat(day) for day in DAYS],
        list(pd.to_datetime(DAYS)),
        list(pd.to_datetime(DAYS).to_period("M")),
        list(pd.to_timedelta([7, 14, 100], "D")),
        ("15 Jan 2024", "15 Feb 2024", "15 Oct 2024"),
        ("2023-11", "2023-12", "2024-01"),
        ("Week-4", "Week-8", "Week-12"),
        ("Week - 4", "Week - 8", "Week - 12"),
        ("Day -14", "Day -7", "Day 1"),
        ("Day -7", "Baseline", "Day 1"),
        ("Screening", "Baseline", "Follow-up"),
        ("1 month", "3 months", "12 months"),
        ("Cycle 1 Day 1", "Cycle 2 Day 1", "Cycle 10 Day 1"),
        (-14, -7, 1),
    ],
    ids=str,
)
def test_visits_are_put_in_the_order_of_time(labels):
    backwards = visits(labels=labels)[::-1]
    assert_same(sd.cace(backwards, **LONG), sd.cace(visits(labels=(1, 2, 3)), **LONG))


@pytest.mark.parametrize(
    "labels",
    [
        ("Day-7", "Day1", "Day8"),
        ("Week -4", "Week -8", "Week -12"),
        ("Week 4", "Week 04", "Week 8"),
        ("Day 7", "Week 2", "Month 1"),
        ("Q4 2023", "Q1 2024", "Q2 2024"),
        ("8 weeks before", "4 weeks before", "2 weeks before"),
        ("01/02/2024", "02/01/2024", "03/04/2024"),
    ],
    ids=str,
)
def test_an_order_that_is_open_is_asked_for(labels):
    long = visits(labels=labels)
    with pytest.raises(ValueError, match="order"):
        sd.cace(long, **LONG)
    stated = long.assign(visit=pd.Categorical(long.visit, labels, ordered=True))
    assert sd.cace(stated, **LONG).terms == labels


def test_the_order_that_is_taken_is_shown():
    fit = sd.quantile_effects(visits(labels=("Week-4", "Week-8", "Week-12")), **LONG)
    assert any("'Week-4', 'Week-8', 'Week-12'" in note for note in fit.notes)


def test_each_outcome_keeps_its_own_visits_whatever_they_are_called():
    long = visits().rename(columns={"visit": "age at visit", "y": "pain at rest"})
    long["pain"] = (long["pain at rest"] + np.sin(long.id)).where(long["age at visit"] < 8)
    design = {"treatment": "d", "instrument": "z", "subject": "id", "visit": "age at visit"}
    alone = [sd.cace(long, "pain at rest", covariates=["x"], **design), sd.cace(long, "pain", **design)]
    table = sd.effects_table(
        long, ["pain at rest", "pain"], baselines={"pain at rest": "x"}, columns="visits", **design
    )
    np.testing.assert_allclose(table.tidy().estimate, np.concatenate([fit.values for fit in alone]))
    assert table.header == ["", "Age at visit 0", "Age at visit 4", "Age at visit 8"]
    report = sd.analyze(long, ["pain at rest", "pain"], forest=False, **design)
    assert {name: fit.terms for name, fit in report.visits.items()} == {
        "pain at rest": ("0", "4", "8"),
        "pain": ("0", "4"),
    }


def test_two_outcomes_made_from_one_column_are_both_in_a_table():
    df = visits().query("visit == 0")
    table = sd.effects_table(df, {"Score": [df.y], "Cured": [df.y > 1]}, "d", "z")
    alone = [sd.cace(df, outcome, "d", "z").estimate for outcome in (df.y, df.y > 1)]
    np.testing.assert_allclose(table.tidy().estimate, alone)


def test_an_unnamed_cluster_is_the_same_threat_long_or_wide():
    long = visits().assign(school=lambda df: df.id % 40)
    wide = sd.cace(widened(long), "y8", "d", "z", auxiliary=["y0", "y4"])
    assert "repeated_subjects" in [threat.kind for threat in wide.threats]
    assert_same(sd.cace(long, **LONG).related["8"], wide)


def test_recoded_roles_ignore_the_rows_outside_the_subset():
    df = visits(600).query("visit == 0")
    inside = df.itt == "Y"
    df = df.assign(
        arm=np.where(df.z == 0, "none", np.where(df.id % 4 == 1, "a", "b")), n=df.z.where(inside) + 1
    )
    df = df.assign(
        took=df.arm.where(df.d == 1, "none").where(inside, "?"),
        dose=(df.d * 2).astype(object).where(inside, "?"),
    )
    df["arm"] = df.arm.where(inside | (df.id % 2 == 0), "pilot")
    for roles, options in [
        (("took", "arm"), {"control": "none", "propensity": {"none": 0.5, "a": 0.25, "b": 0.25}}),
        (("dose", "z"), {"threshold": 1}),
        (("d", "z"), {"counts": "n"}),
    ]:
        found = sd.cace(df, "y", *roles, subset="itt == 'Y'", **options)
        assert_same(found, sd.cace(df[inside], "y", *roles, **options))


def test_an_earlier_treatment_is_coded_as_the_last_one_is():
    long = visits().assign(d=lambda df: df.d * ((df.visit < 4) | (df.id % 8 != 1)))
    right = sd.cace(long, **LONG, attrition="copy_reference")
    for d, options in [
        (long.d.map({0: "white", 1: "red"}), {"treated": "red"}),
        (5 * long.d, {"threshold": 2}),
    ]:
        found = sd.cace(long.assign(d=d), **LONG, attrition="copy_reference", **options)
        np.testing.assert_allclose(found.values, right.values)


TRIAL = visits(60).query("visit == 0")


@pytest.mark.parametrize(
    "wrong", [TRIAL, [TRIAL, TRIAL], {"y": TRIAL}, [["y"], {}]], ids=lambda v: type(v).__name__
)
@pytest.mark.parametrize(
    "call, argument",
    [
        *((sd.cace, name) for name in ("outcome", "treatment", "instrument", "weights", "subset")),
        *((sd.cace, name) for name in ("control", "treated", "denominator", "scale", "cluster")),
        (sd.rate_ratio, "exposure"),
        (sd.quantile_effects, "quantiles"),
    ],
)
def test_an_argument_of_the_wrong_type_gets_a_brief_message(call, argument, wrong):
    with pytest.raises(ValueError, match=r"(?i)" + argument) as refusal:
        call(TRIAL, **ROLES | {argument: wrong})
    assert "\n" not in str(refusal.value)


def test_a_baseline_score_picks_subjects_by_the_chosen_parameters():
    long = visits()
    query = "param == 'HAMD' and x > 0 and visit > 0"
    assert_same(
        sd.cace(stacked(long), **LONG, subset=query), sd.cace(long[long.x > 0], **LONG, subset="visit > 0")
    )


def test_an_order_that_is_only_the_alphabets_is_refused(tmp_path):
    long = visits(labels=("Baseline", "Week 4", "Week 12"))
    long.astype({"visit": "category"}).to_stata(tmp_path / "encoded.dta", write_index=False)
    for reader in (pd.read_stata, sd.read_table):
        with pytest.raises(ValueError, match="order of the alphabet"):
            sd.cace(reader(tmp_path / "encoded.dta"), **LONG)


def test_a_files_codes_order_its_visits_when_they_are_made_text(tmp_path):
    labels = ["Intake", "Discharge", "Follow-up"]
    long = visits(labels=labels)
    coded = long.assign(visit=pd.Categorical(long.visit, labels))
    coded.to_stata(tmp_path / "coded.dta", write_index=False)
    text = sd.read_table(tmp_path / "coded.dta").astype({"visit": str})
    assert list(sd.cace(text, **LONG).terms) == labels


def three_arms():
    long = visits()
    return long.assign(z=np.where(long.z == 0, "usual", np.where(long.id % 4 == 1, "low", "high")))


def test_several_arms_may_have_begun_no_treatment_at_the_baseline():
    long = three_arms()
    long.loc[long.visit == 0, "d"] = 0
    blank = long.assign(d=long.d.mask(long.visit == 0))
    assert_same(*(sd.cace(one, **LONG, control="usual", subset="visit > 0") for one in (long, blank)))


def test_several_arms_whose_treatment_changes_are_compared_one_at_a_time():
    long = three_arms()
    long.loc[(long.visit == 8) & (long.id % 5 == 0), "d"] = 0
    with pytest.raises(ValueError, match="one arm with the control at a time"):
        sd.cace(long, **LONG, control="usual")
    pair = sd.cace(long, **LONG, subset="z != 'high'", assigned="low")
    assert_same(pair, sd.cace(long.query("z != 'high'"), **LONG, assigned="low"))


def with_ages():
    long = visits()
    return long.assign(age=np.where(long.id % 25 == 0, -99, 20 + long.id % 50))


@pytest.mark.parametrize("query", ["age < 40", "age < 100 and visit > 0", "not age.between(30, 60)"])
def test_a_subset_keeps_no_subject_for_the_size_of_a_missing_code(query):
    long = with_ages()
    with pytest.raises(ValueError, match="'age' is -99 in 12 rows"):
        sd.cace(long, **LONG, subset=query)
    assert_same(
        sd.cace(sd.as_measured(long, "age"), **LONG, subset=query),
        sd.cace(long.assign(age=long.age.replace(-99, 0)), **LONG, subset=query),
    )


def test_a_subset_may_keep_one_old_subject_and_a_visit_numbered_99():
    long = visits(labels=(0, 1, 2, 3, 4, 99), drop=0)
    long["age"] = np.where(long.id == 0, 99, 20 + long.id % 50)
    fit = sd.cace(long, **LONG, subset="age >= 30 and visit > 0")
    assert_same(fit, sd.cace(long.query("age >= 30 and visit > 0"), **LONG))


def test_no_rule_or_forest_picks_people_for_the_size_of_a_missing_code():
    long = with_ages()
    with pytest.raises(ValueError, match="'age' is -99"):
        sd.evaluate(long, **LONG, rules={"young": "age < 40"})
    with pytest.raises(ValueError, match="'age' is -99"):
        sd.CausalForest().fit(long[["age"]], long.y, long.z, subject=long.id, visit=long.visit)


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_a_forest_takes_a_column_of_folds_in_long_data(form):
    long = visits()
    wide = widened(long)
    forest = sd.CausalForest(n_estimators=20, n_jobs=1)
    forest.fit(form(long[["x"]]), long.y, long.z, subject=long.id, visit=long.visit, folds=long.id % 3)
    from_long = forest.predict()
    forest.fit(form(wide[["x"]]), wide.y8, wide.z, auxiliary=[wide.y0, wide.y4], folds=wide.index.values % 3)
    np.testing.assert_allclose(from_long, forest.predict())


@pytest.mark.parametrize("first_id", [0, 1001])
@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_a_forest_says_how_to_turn_a_mask_of_visits_into_one_of_subjects(form, first_id):
    long = visits().sample(frac=1, random_state=0)
    long["id"] += first_id
    forest = sd.CausalForest(n_estimators=20, n_jobs=1)
    forest.fit(form(long[["x"]]), long.y, long.z, subject=long.id, visit=long.visit)
    mask = long.x > 0
    with pytest.raises(ValueError, match=r"for 300 rows.*\.groupby\(data\['id'\]\)\.first\(\)") as refusal:
        forest.average_effect(subset=mask)
    assert "to_numpy" not in str(refusal.value)
    cured = forest.average_effect(subset=mask.groupby(long["id"]).first())
    by_query = forest.average_effect(subset=f"{forest.schema_.names[0]} > 0")
    assert cured.estimate == pytest.approx(by_query.estimate)


def test_a_continuous_instrument_is_told_a_cure_that_long_data_have():
    long = visits().assign(z=lambda df: df.z + 0.2 * (df.id % 3))
    forest = sd.InstrumentalForest(n_estimators=20, n_jobs=1)
    roles = (long[["x"]], long.y, long.d, long.z)
    with pytest.raises(ValueError, match="Keep one visit with subset="):
        forest.fit(*roles, subject=long.id, visit=long.visit)
    forest.fit(*roles, subject=long.id, visit=long.visit, subset=long.visit == 0)
