"""Every count, p-value and sentence of a report, a table or a figure agrees with the data and the calls."""

import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import super_dummy as sd
from super_dummy.inference.display import p_text
from super_dummy.inference.joint import holm

ARMS = {"treatment": "took", "instrument": "arm", "control": "Placebo"}


def trial(n=600, compliance=0.6, seed=1):
    rng = np.random.default_rng(seed)
    z, x = rng.integers(2, size=n), rng.normal(size=n)
    d = z * (rng.random(n) < compliance)
    df = pd.DataFrame({"x": x, "z": z, "d": d, "y": d + x + rng.normal(size=n)})
    df["event"] = (rng.random(n) < 0.2 + 0.2 * d) * 1
    df["gappy"] = df.y.mask(rng.random(n) < 0.15)
    return df


def three_arms(n=900, low_takes=0.75, seed=0):
    rng = np.random.default_rng(seed)
    arm, x = rng.choice(["Placebo", "Low", "High"], n), rng.normal(size=n)
    took = np.where(rng.random(n) < np.where(arm == "Low", low_takes, 0.75), arm, "Placebo")
    y = x + 0.3 * (took == "Low") + 0.6 * (took == "High") + rng.normal(size=n)
    df = pd.DataFrame({"arm": arm, "took": took, "x": x, "y": y, "site": rng.choice(["A", "B"], n)})
    df["spend"] = (rng.random(n) < 0.1 + 0.1 * (took != "Placebo")) * rng.lognormal(3, 1, n)
    df["event"] = (df.spend > 0) * 1
    df["gappy"] = df.y.mask(rng.random(n) < 0.15)
    return df


def crossed_arms():
    df = three_arms()
    return df.assign(took=df.took.mask(df.index % 12 == 0, "High"))


def analyzed(*roles, **options):
    return sd.analyze(*roles, forest=False, **options)


def words(shown):
    return " ".join(str(shown).split())


def section(report, heading):
    return {part.heading: part.blocks for part in report.blocks()[1:]}[heading]


def tables_in(report, heading):
    return [part for part in section(report, heading) if isinstance(part, pd.DataFrame)]


def boxes(report):
    """The flow diagram's boxes, each as a dict of counts."""
    (chart,) = section(report, "The flow of participants")
    ax = chart.draw(ax=Figure().subplots())
    found = [re.findall(r"(.+): ([\d,]+)", text.get_text()) for text in ax.texts]
    return [{name: int(count.replace(",", "")) for name, count in box} for box in found]


@pytest.mark.parametrize(
    ("data", "outcomes", "options"),
    [
        (three_arms, ["spend"], {"scale": "lift"}),
        (three_arms, ["event"], {"scale": "odds_ratio"}),
        (three_arms, ["spend", "event"], {"scale": "ratio"}),
        (three_arms, ["y", "event"], {"method": "tsls"}),
        (crossed_arms, ["y"], {}),
        (lambda: three_arms(low_takes=0.02), ["y", "gappy"], {}),
    ],
)
def test_a_report_adjusts_the_p_values_that_it_shows(data, outcomes, options):
    report = analyzed(data(), outcomes, **ARMS, **options)
    table, shown = report.tidy(), tables_in(report, "The answer")[1]
    assert len(table) == 2 * len(outcomes) and f"testing {len(table)} effects" in words(report)
    np.testing.assert_allclose(table.p_adjusted, holm(pd.Series(table.p_value.to_numpy())))
    assert shown.p.tolist() == list(map(p_text, table.p_value))
    assert shown["adjusted p"].tolist() == list(map(p_text, table.p_adjusted))
    saved = json.loads(report.to_json())
    for part in [saved, *saved["outcomes"].values()]:
        assert (pd.Series(part["p_adjusted"]) >= pd.Series(part["p_value"])).all()


@pytest.mark.parametrize("adjust", ["stepdown", "holm", "fdr"])
@pytest.mark.parametrize("scale", ["difference", "lift"])
def test_a_table_of_effects_adjusts_upward_and_agrees_with_its_intervals(adjust, scale):
    options = {"adjust": adjust, "scale": scale, "by": "site"}
    table = sd.effects_table(three_arms(), ["spend", "event"], **ARMS, **options)
    numbers = table.tidy()
    assert (numbers.p_adjusted >= numbers.p_value - 1e-12).all()
    assert ((numbers.p_value < 0.05) == (numbers.conf_low * numbers.conf_high > 0)).all()
    assert "in each group on its own" in words(table)


@pytest.mark.parametrize("scale", ["ratio", "odds_ratio"])
def test_a_table_of_effects_shows_the_ratios_own_p_value_where_events_are_few(scale):
    df = trial(90).assign(other=lambda df: (df.y > 1) * 1)
    numbers = sd.effects_table(df, ["event", "other"], "z", scale=scale, adjust="holm").tidy()
    own = pd.Series([sd.cace(df, name, "z", scale=scale).p_value for name in ("event", "other")])
    np.testing.assert_allclose(numbers.p_value, own)
    np.testing.assert_allclose(numbers.p_adjusted, holm(own))


def test_a_weak_arm_shows_its_robust_set_and_that_sets_test():
    df = three_arms(low_takes=0.02)
    fit = sd.cace(df, "y", **ARMS)
    low = fit.related["Low"]
    assert low.weak and not fit.related["High"].weak
    row = analyzed(df, "y", **ARMS).tidy().loc["y", "Low"]
    assert row.p_value == pytest.approx(low.related["intention_to_treat"].p_value)
    assert [row.conf_low, row.conf_high] == pytest.approx(np.ravel(low.robust_set())[[0, -1]])
    assert [row[0] for row in sd.compare({"a": fit}).rows].count("robust set") == 1
    ax = sd.plot_estimates(fit, ax=Figure().subplots())
    assert ["robust" in name.get_text() for name in ax.get_yticklabels()] == [False, True]


def test_two_weak_instruments_are_tested_as_their_set_is():
    df = trial(compliance=0.03).assign(other=lambda df: df.index % 2, y=lambda df: df.y + 0.3 * df.z)
    roles = df, "y", "d", ["z", "other"]
    fit = sd.tsls(*roles)
    p_value = analyzed(*roles, method="tsls").tidy().p_value.item()
    assert fit.weak and p_value < 0.5
    for level, holds_zero in [(1 - p_value * 1.01, False), (1 - p_value * 0.99, True)]:
        assert any(low <= 0 <= high for low, high in fit.robust_set(level=level)) == holds_zero


def test_several_arms_are_counted_once_and_by_name():
    df = three_arms()
    report = analyzed(df, ["y", "gappy"], **ARMS, subset="x > -1", covariates=["x"])
    inside, text = df[df.x > -1], words(report)
    assert f"The study has {len(inside)} people. Another {len(df) - len(inside)} are outside" in text
    (table,) = tables_in(report, "Who was assigned, treated and observed")
    counts = inside.groupby("arm").agg(people=("y", "size"), seen=("gappy", "count"))
    assert table.loc[counts.index, ["people", "with gappy"]].to_numpy().tolist() == counts.to_numpy().tolist()
    assert "'High', 'Low' each against 'Placebo'" in text and "Variables: 'y'; 'gappy'." in text
    assert "For 'gappy: High', 'gappy: Low': Missing outcomes are not" in text
    assert list(tables_in(report, "Balance and other checks: Low")[0])[:2] == ["Placebo", "Low"]
    saved = report.to_dict()
    assert saved["flow"]["all"]["rows"] == len(inside) and "robust_set" not in saved
    assert "outside the subset" not in words(analyzed(df, "y", **ARMS))


@pytest.mark.filterwarnings("ignore:.*not in the study")
def test_the_flow_ends_with_the_rows_that_a_regression_used():
    df = trial().assign(x=lambda df: df.x.mask(df.index % 10 == 0), z=lambda df: df.z.mask(df.index < 7))
    report = analyzed(df, "gappy", "d", "z", method="tsls", covariates=["x"], randomized=True)
    top, *below = boxes(report)
    assert list(top.values()) == [600, 7, 593]
    assert sum(box.get("In the analysis", 0) for box in below) == report.effect.n_used == len(df.dropna())


def test_the_flow_shows_who_took_another_arms_treatment():
    df = crossed_arms()
    low = next(box for box in boxes(analyzed(df, "y", **ARMS, randomized=True)) if "Low" in box)
    taken = df[df.arm == "Low"].took.value_counts()
    assert list(low.values()) == [taken.sum(), taken["Low"], taken["High"], taken["Placebo"]]


def test_the_censored_are_not_said_to_have_an_outcome():
    rng, df = np.random.default_rng(0), trial()
    life, lost = rng.exponential(10, 600), rng.exponential(20, 600)
    df = df.assign(time=np.minimum(life, lost), died=life < lost)
    known, options = df.died | (df.time >= 8), {"event": "died", "horizon": 8}
    report = analyzed(df, "time", "z", **options)
    assert report.to_dict()["flow"]["all"]["with outcome"] == known.sum()
    assert sum(sum(box.values()) for box in boxes(report) if "Event by the horizon" in box) == 600
    table = sd.effects_table(df, ["time"], "z", **options)
    rates = table.attrition().tidy()[["control_response", "assigned_response"]]
    np.testing.assert_allclose(rates.iloc[0], known.groupby(df.z).mean())
    assert "For Risk of died by 8, censoring is taken" in words(table)


def test_a_comparison_says_how_a_status_was_read():
    rng, df = np.random.default_rng(0), trial()
    df = df.assign(time=rng.exponential(10, 600), status=rng.choice(["relapse", "death", "alive"], 600))
    fit = sd.cace(df, "time", "z", event="status", cause="relapse", censored="alive", horizon=8)
    assert "'alive' as censoring" in words(sd.compare({"a": fit}))


def test_arms_that_differ_are_not_said_to_look_alike():
    df = trial().assign(d=lambda df: (df.x + df.y > 0) * 1)
    text = words(analyzed(df, "event", "d", covariates=["x"], randomized=False))
    assert "The arms differ by more than chance" in text and "look alike" not in text
    assert "as randomized" not in words(analyzed(df, "event", "d"))


def test_the_compliers_of_a_reversed_instrument():
    text = words(analyzed(trial().assign(z=lambda df: 1 - df.z), "y", "d", "z"))
    assert "take the treatment as 'not assigned' and not as 'assigned'" in text


def test_a_report_has_one_first_stage_f():
    text = words(analyzed(trial(), "gappy", "d", "z", attrition="complete"))
    assert len(re.findall("first-stage F is", text)) == 1


def test_a_note_about_one_outcome_names_it():
    df = trial().assign(rare=lambda df: (df.index < 6) * 1)
    (notes,) = section(analyzed(df, ["y", "rare"], "d", "z"), "Notes")
    assert any(note.startswith("For 'rare': An arm has few events") for note in notes)


def test_each_f_of_a_comparison_has_its_own_name():
    fit = sd.tsls(sd.example("card").data, "lwage", "educ", ["nearc4", "nearc2"], covariates=["exper"])
    rows = {row[0]: row[1] for row in sd.compare({"a": fit}).rows}
    assert float(rows["First-stage F"]) == pytest.approx(fit.reduced_form.first_stage_f, abs=0.05)
    assert float(rows["Effective F"]) == pytest.approx(fit.details["effective_f"], abs=0.05)


def test_fixed_digits_print_no_starred_zero():
    df = trial().assign(income=lambda df: 2e4 * df.x, tiny=lambda df: df.y / 1e5)
    rows = sd.compare({"a": sd.tsls(df, "y", ["d", "income"])}, stars=True, digits=3).rows
    cells = {row[0]: row[1] for row in rows}
    assert re.fullmatch(r"\d\.\d{3}\*{3}", cells["d"]) and float(cells["income"].strip("*")) > 0
    assert "0.000*" not in str(sd.effects_table(df, ["y", "tiny"], "d", "z", stars=True, digits=3))


def test_the_first_stage_table_is_of_each_arms_own_treatment():
    df = crossed_arms()
    stages = sd.effects_table(df, ["y"], **ARMS).first_stage().tidy().set_index("arm")
    controls = df[df.arm == "Placebo"]
    for arm in ("Low", "High"):
        assert stages.control_mean[arm] == pytest.approx((controls.took == arm).mean())
        assert stages.n_obs[arm] == df.arm.isin([arm, "Placebo"]).sum()


def test_a_balance_table_counts_the_clusters_of_the_whole_study():
    df = three_arms().assign(school=lambda df: df.arm + (df.index % 20).astype(str))
    assert "(60 clusters)" in words(
        sd.effects_table(df, ["y"], **ARMS, covariates="x", cluster="school").balance()
    )


def test_the_users_names_are_not_reworded():
    df = trial().rename(columns={"x": "rows", "event": "inf"})
    text = words(analyzed(df, "y", "d", "z", covariates=["rows"], subset="rows > -1"))
    assert "where rows > -1" in text and "Covariates: rows." in text
    table = sd.compare({name: sd.cace(df, name, "d", "z") for name in ("y", "inf")})
    assert "Outcome & y & inf" in table.to_latex()


def test_a_figure_names_its_scale():
    fit = sd.cace(trial(), "event", "d", "z", scale="odds_ratio")
    assert sd.plot_estimates(fit, ax=Figure().subplots()).get_xlabel().startswith("Odds ratio")


@pytest.mark.parametrize(
    "call",
    [
        lambda df, fit: sd.compare(df),
        lambda df, fit: sd.compare({"a": df}),
        lambda df, fit: sd.compare({"a": fit}).save(df),
        lambda df, fit: sd.plot_estimates(df),
        lambda df, fit: sd.plot_estimates(fit, ax=df),
        lambda df, fit: sd.plot_bounds(df),
        lambda df, fit: sd.plot_curve(sd.quantile_effects(df, "y", "d", "z"), level=df),
        lambda df, fit: sd.plot_sensitivity(df.assign(direct=1, estimate=1)),
        lambda df, fit: sd.plot_compliance([["y"], {}]),
        lambda df, fit: sd.plot_power(0.3, target=df),
        lambda df, fit: sd.plot_power(0.3, std=df),
    ],
)
def test_a_frame_in_the_wrong_place_gets_a_message(call):
    df = trial()
    with pytest.raises(ValueError, match=r"must be|Pass th"):
        call(df, sd.cace(df, "y", "d", "z"))
    plt.close("all")


def test_a_study_is_not_called_a_trial_unless_the_call_says_so():
    df, doubt = trial(), "no data can show that a study is one"
    assert doubt in words(analyzed(df, "y", "d"))
    assert doubt in words(analyzed(three_arms(), "y", **ARMS))
    for design in [{"randomized": True}, {"propensity": 0.5}]:
        text = words(analyzed(df, "y", "d", "z", **design))
        assert "ICH E9" in text and doubt not in text
    assert "ICH E9" not in words(analyzed(df, "y", "d", randomized=False))


def test_subjects_and_counted_people_are_not_called_rows():
    df = trial(200)
    long = pd.concat([df.assign(week=1), df.assign(week=2, y=df.y + df.x**2)]).reset_index(names="id")
    for method in ("adjusted", "tsls"):
        report = analyzed(long, "y", "d", "z", subject="id", visit="week", randomized=False, method=method)
        assert "The study has 200 subjects." in words(report)
    cells = df.groupby(["z", "d", "event"]).size().reset_index(name="n")
    assert "The study has 200 people." in words(
        analyzed(cells, "event", "d", "z", counts="n", randomized=False)
    )
    table = sd.effects_table(long, ["y"], "d", "z", subject="id", visit="week")
    assert "over the outcomes at every visit." in words(table)


def test_the_arms_means_keep_their_digits_under_a_weak_instrument():
    df = trial(compliance=0.01)
    (table, *_) = tables_in(analyzed(df, "event", "d", "z"), "The answer")
    assert list(table["mean event"]) == [f"{mean:.3f}" for mean in df.groupby("z").event.mean()]


def test_a_figure_of_risks_is_not_captioned_as_one_of_times():
    df = trial().assign(days=lambda t: np.exp(3 - t.y / 3))
    report = analyzed(df, "days", "d", "z", event=df.days < 40, horizon=20)
    assert section(report, "Estimates")[-1].caption.startswith("Effects on the risk of")


def test_a_regression_on_several_arms_keeps_every_key_at_the_top_of_its_json():
    for report in [analyzed(three_arms(), "y", method="tsls", **ARMS), analyzed(crossed_arms(), "y", **ARMS)]:
        saved = report.to_dict()
        assert saved.keys() >= saved["outcomes"]["y"].keys()
        assert saved["flow"]["all"]["rows"] == 900


def test_a_missing_treatment_is_not_said_to_depend_on_itself_at_random():
    df = trial().assign(d=lambda t: t.d.mask(t.index % 7 == 0))
    assert "may depend on covariates and assignment (missing at" in words(analyzed(df, "y", "d", "z"))
    assert "covariates, assignment and treatment (missing at" in words(analyzed(df, "gappy", "d", "z"))


def test_outcomes_that_end_at_different_visits_keep_their_order_and_their_own_estimates():
    df = three_arms(300).reset_index(names="id")
    visits = [df.assign(week=1, y=np.nan), df.assign(week=2), df.assign(week=3, y=df.y + df.x, spend=np.nan)]
    long, design = pd.concat(visits, ignore_index=True), ARMS | {"subject": "id", "visit": "week"}
    report = analyzed(long, ["y", "spend"], **design)
    assert list(report.headlines) == ["y at week 3", "spend at week 2"]
    assert [found.study.outcome_name for found in report.findings.values()][::2] == list(report.headlines)
    for name, fit in report.visits.items():
        np.testing.assert_allclose(fit.values, sd.cace(long, name, **design).values)


def test_an_arm_named_all_is_counted_apart_from_the_total():
    df = three_arms(300).replace("High", "all")
    counts = analyzed(df, "y", **ARMS).to_dict()["flow"]
    assert (counts["all"]["rows"], counts["all arms"]["rows"]) == ((df.arm == "all").sum(), 300)


def test_figures_draw_each_arms_bounds_and_one_arms_sensitivity():
    df = three_arms(300)
    bounds = sd.attrition_bounds(df, "gappy", **ARMS)
    for ax in sd.plot_bounds(bounds, sd.cace(df, "gappy", **ARMS)), sd.plot_estimates({"Bounds": bounds}):
        assert [name.get_text().split()[-1] for name in ax.get_yticklabels()[-2:]] == ["High", "Low"]
    direct = sd.exclusion_sensitivity(df, "y", **ARMS)
    assert sd.plot_sensitivity(direct.loc["Low"]).lines[-1].get_xdata()[0] == direct.attrs["to_zero"]["Low"]
    for plot, table in [
        (sd.plot_sensitivity, sd.confounding_sensitivity(df, "y", **ARMS, covariates=["x"])),
        (sd.plot_sensitivity, sd.attrition_sensitivity(df, "gappy", **ARMS)),
        (sd.plot_tipping, sd.tipping_grid(df, "gappy", **ARMS, shifts=[-2, 0, 2])),
    ]:
        with pytest.raises(ValueError, match=r"table.loc\['High'\]"):
            plot(table)
        assert plot(table.loc["High"]).lines
    plt.close("all")


def test_a_label_reaches_a_column_inside_a_name():
    df = three_arms().assign(wave=np.arange(900) % 2, z=lambda df: df.arm != "Placebo")
    df = df.assign(days=np.exp(df.y), status=np.resize(["relapse", "death", "alive"], 900))
    labels = {"site": "Centre", "wave": "Round", "status": "Status"}
    timed = {"event": "status", "cause": "relapse", "censored": ["alive"], "horizon": 1}
    text = words(sd.effects_table(df, ["days"], "z", **timed, strata=["site", "wave"], labels=labels))
    assert "Risk of Status = relapse by 1" in text and "strata of Centre, Round" in text
    text = words(sd.effects_table(df, ["y"], "z", method="tsls", absorb=["site", "wave"], labels=labels))
    assert "Fixed effects: Centre, Round" in text
    fits = {"a": sd.tsls(df, formula="y ~ x | site^wave"), "b": sd.cace(df, "days", "z", **timed)}
    text = words(sd.compare(fits, labels=labels))
    assert "Centre by Round fixed effects" in text and "the risk of Status = relapse" in text


def test_a_comparison_has_a_row_for_each_arms_bounds():
    bounds = sd.attrition_bounds(three_arms(), "gappy", **ARMS)
    table = sd.compare({"Bounds": bounds})
    assert [row[0] for row in table.rows[:4:2]] == ["High", "Low"]
    np.testing.assert_allclose(table.tidy().lower, bounds.lower)


def test_a_histogram_of_compliance_does_not_pool_the_arms():
    scores = sd.compliance_score(three_arms(), **ARMS, covariates=["x"])
    with pytest.raises(ValueError, match=r"loc\['High'\]"):
        sd.plot_compliance(scores)
    ax = sd.plot_compliance(scores.loc["High"], ax=Figure().subplots())
    assert sum(bar.get_height() for bar in ax.patches) == scores.loc["High"].count()
