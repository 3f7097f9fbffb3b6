"""A formula's terms mean what they say, or are refused with the spelling that works."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import super_dummy as sd
from super_dummy.study.expressions import truth
from super_dummy.study.subset import subset_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def people(n=600):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"z": np.arange(n) % 2, "age": rng.uniform(20, 60, n), "x": rng.normal(size=n)})
    df["d"] = df.z * (rng.random(n) < 0.7)
    df["race"] = pd.Categorical(rng.choice([1, 2, 3, np.nan], n, p=[0.4, 0.3, 0.2, 0.1]))
    df["site"] = rng.choice(["east", "north", "west"], n)
    df["sex"] = rng.choice(["female", "male"], n)
    df["smoker"] = rng.choice(["Yes", "no", "NA"], n, p=[0.4, 0.5, 0.1])
    df["grade"] = pd.Categorical(rng.choice(["low", "mid", "top"], n), ["low", "mid", "top"], ordered=True)
    df["joined"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=n), "D")
    df["left"] = df.joined + pd.to_timedelta(rng.integers(300, size=n), "D")
    df["stay"] = df.left - df.joined
    df["hours"] = rng.integers(5, size=n)
    df["y"] = df.d + (df.age / 20) ** 2 + df.x + (df.race == 2) + rng.normal(size=n)
    odd_names = {"week 1": df.x, "week 12": df.x**2, "yield": df.age, "1": df.x, "a.b": df.x, "it's": df.x}
    return df.assign(**odd_names).set_axis(np.arange(n)[::-1] // 2)


DF = people()
SAME = {
    "age^2": DF.age**2,
    "age**2": DF.age**2,
    "I(x + age^2 / 10**3)": DF.x + DF.age**2 / 1000,
    "I(-x^2 + age)": DF.age - DF.x**2,
    "{x * age}": DF.x * DF.age,
    "log(age)^2": np.log(DF.age) ** 2,
    "I(`week 12` - `week 1`)": DF.x**2 - DF.x,
    "log(yield)": np.log(DF.age),
    "`1`": DF.x,
    "a.b": DF.x,
    "exp(`it's`)": np.exp(DF.x),
    "I(left - joined)": (DF.left - DF.joined).dt.days,
    "(age > 40)": DF.age > 40,
    "(site %in% c('east', 'west'))": DF.site != "north",
    "I(smoker * x)": DF.smoker.map({"Yes": 1, "no": 0}) * DF.x,
    "np.where(hours > 0, log(hours), -1)": np.log(DF.hours.where(DF.hours > 0)).fillna(-1),
    "I(center(age)**2)": (DF.age - DF.age.mean()) ** 2,
    "exp(scale(age))": np.exp((DF.age - DF.age.mean()) / DF.age.std()),
    "exp(scale(x, center=1, scale=2))": np.exp((DF.x - 1) / 2),
    "x %in% age": DF.x * DF.age,
    "factor(hours)": DF.hours.astype("category"),
    "C(age // 10)": (DF.age // 10).astype("category"),
    "x + age - x": DF.age,
}


@pytest.mark.parametrize("term", SAME)
def test_a_term_is_the_column_that_it_describes(term):
    ours = sd.tsls(DF, formula=f"y ~ {term} | d ~ z")
    plain = sd.tsls(DF, "y", "d", "z", covariates=SAME[term].rename("control"))
    np.testing.assert_allclose(ours.tidy(), plain.tidy(), rtol=1e-8)


@pytest.mark.parametrize(
    ("query", "holds", "unknown"),
    [
        ("race == 2", DF.race == 2, DF.race.isna()),
        ("race != 2", DF.race != 2, DF.race.isna()),
        ("smoker == 'yes'", DF.smoker == "Yes", DF.smoker == "NA"),
        ("smoker.isna()", DF.smoker == "NA", False),
        ("grade >= 'mid'", DF.grade != "low", False),
        ("site == 'East'", DF.site == "east", False),
        ("joined > '2024-06-30'", DF.joined > "2024-06-30", False),
        ("stay > '30 days'", DF.stay.dt.days > 30, False),
        ("x > 0 & race == 2", (DF.x > 0) & (DF.race == 2), (DF.x > 0) & DF.race.isna()),
    ],
)
def test_a_comparison_means_the_same_in_a_term_and_in_a_subset(query, holds, unknown):
    right = holds.astype(float).mask(np.broadcast_to(unknown, len(DF))).rename("control")
    np.testing.assert_array_equal(truth(DF, query).to_numpy(float, na_value=np.nan), right)
    np.testing.assert_array_equal(subset_rows(DF, query), right == 1)
    fit = sd.tsls(DF, formula=f"y ~ I({query}) | d ~ z")
    assert fit.estimate == pytest.approx(sd.tsls(DF, "y", "d", "z", covariates=right).estimate)
    assert fit.n_used == right.count()


def test_a_term_knows_a_stata_column_by_its_codes_and_its_labels(tmp_path):
    coded = DF[["y", "d", "z"]].assign(arm=DF.hours % 3 + 1)
    coded.to_stata(tmp_path / "t.dta", value_labels={"arm": {1: "East", 2: "West", 3: "Pilot"}})
    table, right = sd.read_table(tmp_path / "t.dta"), sd.tsls(coded, formula="y ~ I(arm == 3) | d ~ z")
    for query in ("arm == 3", "arm > 2", "arm == 'Pilot'"):
        assert sd.tsls(table, formula=f"y ~ I({query}) | d ~ z").estimate == pytest.approx(right.estimate)


@pytest.mark.parametrize(
    ("formula", "cure"),
    [
        ("y ~ d + age*age", "I(age**2)"),
        ("y ~ d + age:age", "I(age**2)"),
        ("y ~ d + age - x", "I(a - b)"),
        ("y ~ d + age/10", "I(income / 1000)"),
        ("y ~ d + age^-1", "I(age^-1)"),
        ("y ~ d + I(stay > 30)", "'30 days'"),
        ("y ~ d + 2*age", "inside I()"),
        ("y ~ d + age > 40", "I(age > 40)"),
        ("y ~ d + site^sex", "site:sex"),
        ("y + x ~ d", "I(y + x)"),
        ("y ~ d - 1", "Leave the 0 or -1 out"),
        ("y ~ 0 + d", "Leave the 0 or -1 out"),
        ("y ~ d | site[x]", "C(site):x"),
        ("y ~ d + I(site == 'nroth')", "Did you mean 'north'"),
        ("y ~ [hours] | d ~ z", "cannot hold [hours]"),
        ("y ~ d + i(hours, race)", "'race' holds labels"),
        ("y ~ d + log(site)", "compare the column"),
        ("y ~ d + log(hours)", "np.log1p"),
        ("y ~ d + x | z + x", "Instruments follow a second ~"),
        ("y ~ d + I(2 * x) + x + age", "The treatment 'x' does not vary"),
        ("y ~ d + poly(x, 10**6)", "100 at most"),
        ("y ~ d + I(x * 9**9**9)", "can be computed"),
        ("y ~ d + " + "*".join(f"x{k}" for k in range(40)), "Cross fewer"),
        ("y ~ d + I(" + " + ".join(["x"] * 2000) + ")", "column"),
        ("y ~ sex + d:sex | d ~ z", "control 'd:sex' holds the treatment"),
        ("y ~ d:x | i(site, d) ~ i(site, z)", "control 'd:x' holds the treatment"),
        ("y ~ age | log(age) ~ z", "control 'age' holds the treatment"),
        ("y ~ x | site^d | d ~ z", "fixed effect 'site:d' holds the treatment"),
        ("y ~ x | d ~ z + z:d", "instrument 'z:d' holds the treatment"),
        ("exp(y) ~ y | d ~ z", "control 'y' holds the outcome"),
        ("y ~ d + I(y > 0)", "'I(y > 0)' holds the outcome"),
        ("y ~ x | d ~ z:y", "instrument 'z:y' holds the outcome"),
    ],
    ids=lambda text: text[:30],
)
def test_a_formula_is_refused_with_its_cure(formula, cure):
    with pytest.raises(ValueError, match=re.escape(cure)):
        sd.tsls(DF, formula=formula)


def test_an_option_cannot_bring_back_what_a_term_hides():
    with pytest.raises(ValueError, match="holds the outcome"):
        sd.tsls(DF, formula="exp(y) ~ x | d ~ z", covariates="y")
    with pytest.raises(ValueError, match="subset depends on 'y'"):
        sd.tsls(DF, formula="log(y) ~ x | d ~ z", subset="y > 0")


@pytest.mark.parametrize(
    ("formula", "roles"),
    [
        ("y - x ~ x | d ~ z", {"covariates": "x"}),
        ("y ~ x + x:z | d ~ z", {"covariates": ["x", (DF.x * DF.z).rename("slope")]}),
        ("y ~ sex | d + d:sex ~ z + z:sex", {"subset": "sex == 'female'"}),
    ],
)
def test_roles_may_share_an_innocent_column(formula, roles):
    assert sd.tsls(DF, formula=formula).values[0] == pytest.approx(
        sd.tsls(DF, "y", "d", "z", **roles).estimate
    )


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("log(age) + d + sex", ["log(age)", "d", "sex[male]"]),
        ("d:sex", ["d:sex[female]", "d:sex[male]"]),
        ("sex/d", ["sex[male]", "sex[female]:d", "sex[male]:d"]),
        ("d*sex", ["d", "sex[male]", "d:sex[male]"]),
        ("C(d):sex | sex", ["d[1]:sex[female]", "d[1]:sex[male]"]),
        ("i(sex, d, 'male')", ["i(sex, d, 'male')[female]"]),
        ("i(sex, ref='male')", ["i(sex, ref='male')[female]"]),
        ("relevel(factor(site), ref='west')", ["site[east]", "site[north]"]),
        ("C(site, contr.treatment(base='north'))", ["site[east]", "site[west]"]),
    ],
)
def test_labels_get_these_dummies(terms, names):
    assert list(sd.tsls(DF, formula=f"y ~ {terms}").terms) == names


@pytest.mark.parametrize("terms", ["site*sex", "site:sex", "site/sex", "i(site)*sex", "(site + sex)^2"])
def test_crossed_labels_span_their_cells(terms):
    cells = sd.tsls(DF, "y", "d", "z", strata=["site", "sex"])
    assert sd.tsls(DF, formula=f"y ~ {terms} | d ~ z").estimate == pytest.approx(cells.estimate)


def test_a_formula_in_a_subset_is_that_of_the_filtered_frame():
    formula = "y ~ d*center(age) + log(hours) + bs(x, df=4) + site:hours | sex^grade"
    ours = sd.tsls(DF, formula=formula, subset="hours > 0 and site != 'east'")
    plain = sd.tsls(DF.query("hours > 0 and site != 'east'"), formula=formula)
    pd.testing.assert_frame_equal(ours.tidy(), plain.tidy())


@pytest.mark.parametrize("terms", ["g:x", "i(g)", "i(g, x)", "C(h):C(k)"])
def test_too_many_dummies_are_refused_before_they_are_made(terms):
    rows = np.arange(12_000)
    df = people(12_000).assign(g=(rows // 2).astype(str).astype(object) + "L", h=rows % 101, k=rows % 103)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="past the limit"):
            sd.tsls(df, formula=f"y ~ {terms} | d ~ z")
        assert tracemalloc.get_traced_memory()[1] < 50e6  # the dummies would take over 500 MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("subset", [None, "age > 30"])
@pytest.mark.parametrize("terms", ["a*b", "a*x", "a:b", "I(2*z - 1)", "z*wave"])
def test_two_numbers_in_a_product_are_not_recoded(terms, subset):
    df = DF.assign(a=2 * DF.z - 1, b=np.where(DF.sex == "male", 1, -1), wave=1 + (DF.site == "east"))
    fit = sd.tsls(df, formula=f"y ~ {terms}", subset=subset)
    df = df.query(subset) if subset else df
    columns = {
        "a*b": [df.a, df.b, df.a * df.b],
        "a*x": [df.a, df.x, df.a * df.x],
        "a:b": [df.a * df.b],
        "I(2*z - 1)": [df.a],
        "z*wave": [df.z, df.wave, df.z * df.wave],
    }
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(df)), *columns[terms]]), df.y)[0]
    np.testing.assert_allclose(fit.values, expected[1:])
    assert not any("counts as 1" in note for note in fit.notes)
    assert not df.a.attrs


def test_only_the_terms_with_gaps_are_said_to_be_missing():
    fit = sd.tsls(DF.assign(gappy=DF.x.where(DF.age > 25)), formula="y ~ z + gappy")
    assert any(note.endswith("missing treatment 'gappy'.") for note in fit.notes)


def test_a_subset_keeps_no_row_for_the_size_of_a_missing_code():
    df = DF.assign(age=DF.age.where(DF.hours > 0, -99), clinic=DF.hours.replace(0, 99))
    with pytest.raises(ValueError, match="'age' is -99"):
        sd.cace(df, "y", "z", subset="age < 40")
    with pytest.raises(ValueError, match="'age' is -99"):
        sd.tsls(df, formula="y ~ z", subset="not age >= 40")
    assert sd.tsls(df, "y", "z", subset="0 <= age < 40").n_used == df.age.between(0, 40).sum()
    assert sd.tsls(sd.as_measured(df, "age"), "y", "z", subset="age < 40").n_used == (df.age < 40).sum()
    assert sd.tsls(df, "y", "z", subset="clinic != 1").n_used == (df.clinic != 1).sum()


@pytest.mark.parametrize(
    "typed, meant",
    [
        ("y ~ x | d ~ z*x", "y ~ x | d ~ z + z:x"),
        ("y ~ site | d ~ z*site", "y ~ site | d ~ z + z:site"),
        ("y ~ x | site | d ~ z*site", "y ~ x | site | d ~ z + z:site"),
        ("y ~ x | site | d ~ z*C(site)", "y ~ x | site | d ~ z + z:C(site)"),
        ("y ~ C(site) | d ~ z*site", "y ~ C(site) | d ~ z + z:site"),
        ("y ~ x + age | d ~ z + x + age", "y ~ x + age | d ~ z"),
    ],
)
def test_a_control_among_the_instruments_stays_a_control(typed, meant):
    found, expected = (sd.tsls(DF, formula=formula) for formula in (typed, meant))
    assert (found.estimate, found.std_error) == pytest.approx((expected.estimate, expected.std_error))


def test_some_instrument_must_be_no_control():
    with pytest.raises(ValueError, match="'z' is the instrument"):
        sd.tsls(DF, formula="y ~ z + x | d ~ z")


@pytest.mark.parametrize("formula", ["y ~ d + code", "y ~ x | d ~ z + code", "y ~ code | d ~ z"])
def test_padded_codes_are_labels_in_every_role(formula):
    df = DF.assign(code=DF.hours.map("0{}".format))
    found, expected = (sd.tsls(one, formula=formula) for one in (df, df.astype({"code": "category"})))
    assert found.terms == expected.terms
    np.testing.assert_allclose(found.values, expected.values)


def test_padded_codes_are_in_the_order_of_their_numbers():
    df = DF.assign(month=DF.joined.dt.strftime("%m"))
    for query in ("month >= 6", "month >= '06'"):
        np.testing.assert_array_equal(subset_rows(df, query), DF.joined.dt.month >= 6)


@pytest.mark.parametrize("formula", ["y ~ d + C(age > 40)", "y ~ d | I(age > 40)", "y ~ i(age > 40, d)"])
def test_a_code_for_missing_is_in_no_band(formula):
    with pytest.raises(ValueError, match="'age' is -99"):
        sd.tsls(DF.assign(age=DF.age.where(DF.hours > 0, -99)), formula=formula)


@pytest.mark.parametrize(
    "formula, level",
    [
        ("y ~ d + hours", {"treated": 1}),
        ("y ~ sex*x", {"treated": "female"}),
        ("y ~ site + x", {"control": "north"}),
        ("y ~ x | d ~ z + hours", {"assigned": 1}),
    ],
)
def test_a_level_of_one_term_does_not_recode_the_others(formula, level):
    with pytest.raises(ValueError, match="name the level in the term"):
        sd.tsls(DF, formula=formula, **level)


def test_a_random_effect_is_refused_by_name():
    for term in ("(1 | site)", "(1 + x|site)"):
        with pytest.raises(ValueError, match="is a random effect"):
            sd.tsls(DF, formula=f"y ~ d + {term}")


def test_labels_in_arithmetic_are_refused_with_their_own_row():
    with pytest.raises(ValueError, match=f"in row {DF.index[0]}\\."):
        sd.tsls(DF, formula="y ~ d + I(site + 1)")


def test_only_one_clustering_is_said_to_have_a_jackknife():
    df = DF.assign(row=np.arange(600) % 12, column=np.arange(600) // 50)
    one, two = (" ".join(sd.tsls(df, "y", "x", cluster=way).notes) for way in ("row", ["row", "column"]))
    assert "jackknife" in one and "t quantiles" in two and "jackknife" not in two


@pytest.mark.parametrize("stored_as", ["labels", "text", "category"])
def test_a_code_for_missing_has_no_size_however_it_is_stored(stored_as, tmp_path):
    health = np.resize([1, 2, 3, 4, 5, 9, 3], len(DF))
    df = DF[["y", "z"]].assign(health=health)
    if stored_as == "labels":
        labels = {1: "Poor", 2: "Fair", 3: "Good", 4: "Very good", 5: "Excellent", 9: "Refused"}
        df.to_stata(tmp_path / "survey.dta", write_index=False, value_labels={"health": labels})
        df = sd.read_table(tmp_path / "survey.dta")
    else:
        df = df.astype({"health": str if stored_as == "text" else "category"})
    with pytest.raises(ValueError, match="'health' is 9"):
        sd.cace(df, "y", "z", subset="health >= 4")
    with pytest.raises(ValueError, match="'health' is 9"):
        sd.tsls(df, formula="I(health >= 4) ~ z")
    assert sd.tsls(df, "y", "z", subset="health <= 2").n_used == (health <= 2).sum()
