"""Formulas, contrasts, sensitivity, extrapolation, and tables that can be sent."""

import re

import numpy as np
import pandas as pd
import pytest
from docx import Document

import super_dummy as sd
from super_dummy.report.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROLES = ("y", "d", "z")
TRIAL = sd.simulate_trial(1200, clusters=100, attrition="mar").assign(
    site=np.array(["north", "south", "east"])[np.arange(1200) % 3], wave=1 + np.arange(1200) // 1000
)
CARD = sd.example("card")


@pytest.mark.parametrize(
    ("formula", "roles"),
    [
        ("y ~ 1 | d ~ z", {}),
        ("y ~ x0 + [d ~ z] | site", {"covariates": "x0", "absorb": "site"}),
        ("y ~ x0*x1 | d ~ z", {"covariates": ["x0", "x1", (TRIAL.x0 * TRIAL.x1).rename("both")]}),
        ("y ~ C(site)*C(wave) | d ~ z", {"strata": ["site", "wave"]}),
        ("y ~ 1 | site^wave | d ~ z", {"strata": ["site", "wave"]}),
        ("y ~ I(x0 > 0) | 0 | d ~ z", {"covariates": TRIAL.x0 > 0}),
    ],
)
def test_a_formula_is_its_roles(formula, roles):
    ours, plain = sd.tsls(TRIAL, formula=formula), sd.tsls(TRIAL, *ROLES, **roles)
    np.testing.assert_allclose(ours.tidy(), plain.tidy(), rtol=1e-6)
    assert (ours.n_used, ours.n_missing) == (plain.n_used, plain.n_missing)


def test_a_gap_in_a_crossed_label_leaves_the_row_out():
    gaps = TRIAL.assign(site=TRIAL.site.mask(TRIAL.x1 > 1))
    fits = [sd.tsls(df, formula="y ~ x0:site | d ~ z") for df in (gaps, gaps.dropna(subset="site"))]
    assert fits[0].estimate == pytest.approx(fits[1].estimate)


@pytest.mark.parametrize(
    "code",
    ["{open('ran', 'w')}", "I(x0.to_csv('ran'))", "np.save('ran', x0)", "I(eval('1'))", "C(x0, lambda: 1)"],
)
def test_a_formula_runs_no_code(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TRIAL.to_csv("trial.csv")
    assert main(["trial.csv", "--formula", f"y ~ {code} | d ~ z"]) == 2
    assert "cannot hold" in capsys.readouterr().err and len(list(tmp_path.iterdir())) == 1


def test_the_controls_coefficients_are_those_of_2sls():
    df = TRIAL.dropna()
    fit = sd.tsls(df, *ROLES, covariates=["x0", "site"], with_controls=True).related["controls"]
    x = np.column_stack([df.x0, df.site == "north", df.site == "south", np.ones(len(df))])
    z, w = np.column_stack([x, df.z]), np.column_stack([x, df.d])
    loadings = np.linalg.solve(z.T @ w, z.T)
    residuals = df.y.to_numpy() - w @ (slopes := loadings @ df.y)
    errors = np.sqrt(loadings**2 @ residuals**2 * len(df) / (len(df) - 5))
    np.testing.assert_allclose([fit.estimate, fit.std_error], [slopes[:3], errors[:3]])


@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_a_contrast_of_arms_is_their_own(scale):
    fit = sd.cace(TRIAL.eval("y = y + 9"), "y", "site", control="east", scale=scale)
    np.testing.assert_allclose(
        fit.contrast({"south": 1, "north": -1}).tidy(), fit.related["contrasts"].tidy()
    )
    assert sd.Result.from_dict(fit.to_dict()).joint_test().p_value == pytest.approx(
        fit.tests["joint"].p_value
    )


@pytest.mark.parametrize("instrument", ["nearc4", "nearc2"])
def test_a_direct_effect_is_a_change_of_outcome(instrument):
    roles, df = CARD.roles | {"instrument": instrument}, CARD.data
    row = sd.exclusion_sensitivity(df, **roles, direct=0.01, method="tsls").iloc[0]
    fit = sd.tsls(df.assign(lwage=df.lwage - 0.01 * df[instrument]), **roles)
    ends = np.ravel(fit.shown_sets()[0])[[0, -1]]
    np.testing.assert_allclose(
        row[["estimate", "std_error", "conf_low", "conf_high"]], [fit.estimate, fit.std_error, *ends]
    )


def test_confounding_agrees_with_sensemakr():
    """The figures are PySensemakr 0.0.8's, for twice the strength of `black`."""
    table = sd.confounding_sensitivity(CARD.data, **CARD.roles | {"instrument": None}, method="tsls", times=2)
    row = table.set_index("benchmark").loc["black", ["r2_assignment", "r2_outcome", "lower"]]
    np.testing.assert_allclose(
        [*row, table.attrs["to_zero"]], [0.064137, 0.084894, 0.060092, 0.321432], atol=1e-6
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_the_bounds_reach_zero_at_the_robustness_values(sign):
    given = {"df": TRIAL.assign(y=sign * TRIAL.y), "covariates": ["x0"], "cluster": "cluster"}
    found = sd.confounding_sensitivity(
        **given, **dict(zip(["outcome", "treatment", "instrument"], ROLES))
    ).attrs
    shares = [found["to_zero"], found["to_insignificance"]]
    table = sd.confounding_sensitivity(**given, outcome="y", treatment="d", instrument="z", shares=shares)
    ends = table[["lower", "conf_low"] if sign > 0 else ["upper", "conf_high"]]
    np.testing.assert_allclose(np.diag(ends), 0, atol=1e-8)


def test_the_report_says_where_the_conclusion_turns():
    report = sd.analyze(CARD.data, **CARD.roles, method="tsls")
    assert "itself raised" in (text := " ".join(repr(report).split())) and "A confounder that" in text
    assert "A confounder that" not in repr(sd.analyze(TRIAL, *ROLES, covariates=["x0"], forest=False))


@pytest.mark.parametrize("flipped", [False, True])
def test_extrapolation_with_no_covariates_is_the_line_through_four_means(flipped):
    df = TRIAL.dropna().assign(y=lambda t: 1.0 * (t.y > 0.5), z=lambda t: 1 - t.z if flipped else t.z)
    p, means = df.groupby("z").d.mean(), df.groupby(["d", "z"]).y.mean()
    treated, untreated = np.polyfit(p / 2, means[1], 1), np.polyfit((1 + p) / 2, means[0], 1)
    fit = sd.extrapolate(df, *ROLES)
    assert fit.estimate["ate"] == pytest.approx(np.polyval(treated - untreated, 0.5), abs=1e-4)
    most, least = df[df.z == p.idxmax()], df[df.z == p.idxmin()]
    lowest = (most.y * most.d).mean() - (least.y * (1 - least.d) + least.d).mean()
    np.testing.assert_allclose(
        fit.tables["bounds"].loc["ate", ["lower", "upper"]], [lowest, lowest + 1 - np.ptp(p)]
    )


def test_a_cutoff_is_never_told_to_drop_its_running_variable():
    df = TRIAL.assign(z=TRIAL.x0 > 0, d=(TRIAL.x0 > 0) & (TRIAL.x1 > -1))
    with pytest.raises(ValueError, match="keep that covariate"):
        sd.cace(df, *ROLES, covariates=["x0"])
    assert "cutoff" in [
        threat.kind for threat in sd.cace(df, *ROLES, covariates=["x0"], randomized=True).threats
    ]


def table(**more):
    df = TRIAL.assign(hours=30 + 9 * TRIAL.x2 + TRIAL.d, before=TRIAL.x0.mask(TRIAL.x3 > 1))
    given = {"covariates": ["x1"], "cluster": "cluster", "subset": "wave==1", "baselines": {"y": "before"}}
    return sd.effects_table(df, {"Work": ["y", "hours"]}, "d", "z", **given | more)


@pytest.mark.parametrize("method", ["adjusted", "tsls"])
def test_labels_reach_every_table_and_no_code_does(method):
    names = {
        "y": "Pay",
        "d": "a course",
        "z": "the offer",
        "x1": "Age",
        "before": "Earlier pay",
        "Work": "Jobs",
    }
    names |= {"cluster": "village", "wave": "the wave", "site": "Region", "north": "The North"}
    main = table(labels=names, by="site", method=method)
    for one in (main, main.balance(), main.first_stage(), main.attrition()):
        text = repr(one)
        assert not re.search(r"\b(y|d|z|x1|site|north|before|Work|mar|tsls|cace)\b|\w=|'cluster'", text), text
    with pytest.raises(ValueError, match="Did you mean 'hours'"):
        table(labels={"hour": "Hours"})


def test_the_design_tables_name_the_subset():
    main = table()
    assert all(
        "'wave' is 1" in one.notes[0] for one in (main.balance(), main.first_stage(), main.attrition())
    )


def test_least_squares_and_2sls_share_their_controls_rows():
    formulas = {"OLS": "y ~ d + x0 + C(site)", "2SLS": "y ~ x0 + C(site) | d ~ z"}
    rows = sd.compare(
        {name: sd.tsls(TRIAL, formula=text, with_controls=True) for name, text in formulas.items()}
    ).rows
    assert ["Controls", "Yes", "Yes"] in rows and sum(row[0].startswith("site") for row in rows) == 2


def test_an_outcome_has_the_same_digits_in_every_panel():
    places = [len(row[3].partition(".")[2]) for row in table(by="site").rows if row[0] == "hours" and row[3]]
    assert len(places) == 4 and len(set(places)) == 1
    assert all(len(row[3].partition(".")[2]) == 3 for row in table(digits=3).rows if row[0] and len(row) > 1)


def test_no_note_is_lost_for_a_name_that_holds_a_heading():
    df = TRIAL.rename(columns={"d": "ADMITTED"})
    note = sd.effects_table(df, ["y"], "ADMITTED", "z", by="site", columns="groups").notes[0]
    assert "effect of 'ADMITTED'" in note and "intention to treat" not in note


def test_groups_as_columns_are_the_panels_numbers():
    wide, long = table(by="site", columns="groups"), table(by="site")
    assert wide.tidy().equals(long.tidy()) and len(wide.header) == 6
    shown = next(row for row in wide.rows if row[0] == "y")[1:5]
    np.testing.assert_allclose(
        list(map(float, shown)), long.tidy().query("outcome == 'y'").estimate, atol=0.005
    )


def test_a_word_file_holds_every_cell_as_text(tmp_path):
    main = table(labels={"y": "<b>&\x01 CO₂"}, stars=True).edited(notes=["Mine."])
    main.save(tmp_path / "main.docx")
    document = Document(tmp_path / "main.docx")
    assert len(document.tables[0].rows) == len(main.rows) + 1 and document.paragraphs[-1].text == "Mine."
    assert document.tables[0].cell(2, 0).text.split() == ["<b>&", "CO₂"]


def test_the_command_saves_a_table_with_baselines_and_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRIAL.to_csv("trial.csv")
    flags = "--outcome y x2 --treatment d --instrument z --baselines y=x0 --labels y=Pay --adjust fdr --stars"
    assert main(["trial.csv", *flags.split(), "--table", "main.md", "--design-tables"]) == 0
    assert (
        "| Pay |" in (tmp_path / "main.md").read_text() and "x0" in (tmp_path / "main_balance.md").read_text()
    )


def selected(n, seed):
    "The average effect is 1, and the outcome bends in x."
    rng = np.random.default_rng(seed)
    u, z, x = rng.random(n), rng.integers(2, size=n), rng.normal(size=n)
    d = 1 * (u < 0.1 + 0.4 * z)
    y = u + d * (3 - 4 * u) + 2 * x**2 + rng.normal(size=n)
    return pd.DataFrame(
        {"y": y, "d": d, "z": z, "x": x, "noise": rng.normal(size=n), "site": np.arange(n) % 4}
    )


@pytest.mark.parametrize("strata", [None, "site"])
def test_rounding_in_a_large_trial_is_no_covariate(strata):
    for seed in range(3):
        fit = sd.extrapolate(selected(60_000, seed), *ROLES, strata=strata)
        assert fit.estimate["ate"] == pytest.approx(1, abs=0.35)


def test_a_covariate_bends_on_both_sides_of_80_rows_for_each():
    fewer, more = (
        sd.extrapolate(selected(160, 0)[:n], *ROLES, covariates=["x", "noise"]) for n in (159, 160)
    )
    assert fewer.std_error["ate"] == pytest.approx(more.std_error["ate"], rel=0.2)
    table = sd.confounding_sensitivity(selected(159, 0), *ROLES, covariates=["x", "noise"])
    assert table.set_index("benchmark").r2_outcome["x"] > 0.5
