"""What a label or a code means is stated by the user or shown in the result, and curves say what is so."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import super_dummy as sd
from super_dummy.study.checks.missing import missing_codes
from super_dummy.study.status import read_status


def competing(labels, n=4000):
    "No effect on the first label. The third, a loss to follow-up, comes sooner in one arm."
    rng = np.random.default_rng(0)
    z = np.arange(n) % 2
    means = np.array([np.full(n, 20), np.full(n, 60), np.where(z, 15, 200)])
    times = np.vstack([rng.exponential(means), np.full(n, 30)])
    status = np.array(labels)[times.argmin(axis=0)]
    return pd.DataFrame({"z": z, "t": times.min(axis=0), "status": status, "x": rng.normal(size=n)})


@pytest.mark.parametrize(
    "labels",
    [
        ("relapse", "death", "lost to follow-up", "alive"),
        ("relapse", "death", "Withdrew", "censored"),
        ("D", "F", "L", "C"),
        (3, 4, 2, 1),
    ],
)
def test_open_levels_are_asked_about_and_the_answer_works(labels):
    df = competing(labels)
    endpoint = {"event": "status", "cause": labels[0], "horizon": 24}
    with pytest.raises(ValueError, match="censored="):
        sd.cace(df, "t", "z", **endpoint)
    fit = sd.cace(df, "t", "z", **endpoint, censored=labels[2:])
    coded = sd.cace(competing((1, 2, 0, 0)), "t", "z", event="status", cause=1, horizon=24)
    assert fit.estimate == pytest.approx(coded.estimate)
    assert abs(fit.estimate) < 0.03
    assert f"'{labels[1]}' as competing" in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("levels", "stated", "codes"),
    [
        (["Dead", "alive "], {}, [1, 0]),
        (["yes", "No"], {}, [1, 0]),
        (["T", "F"], {}, [1, 0]),
        (["event", "no event"], {}, [1, 0]),
        (["stroke", "censored"], {}, [1, 0]),
        (["1.0", "0.0"], {}, [1, 0]),
        (["relapse", "death"], {"cause": "relapse"}, [1, 2]),
        ([True, False], {"cause": 1}, [1, 0]),
        ([True, False], {"censored": 1}, [0, 1]),
        ([1, 2], {"censored": "1"}, [0, 1]),
        ([1, 2], {"cause": 2, "censored": []}, [2, 1]),
        ([1, 2], {"cause": 2, "censored": 0}, [2, 1]),
        ([0, 1, 2], {"censored": {1, 2}}, [1, 0, 0]),
        ([0, 1, 2, 99], {"cause": 1, "censored": [0, 99]}, [0, 1, 2, 0]),
        (["stroke", "death", None], {"cause": "stroke", "censored": ""}, [1, 2, 0]),
        (["stroke", "death", "well"], {"censored": "WELL"}, [1, 1, 0]),
    ],
)
def test_a_status_is_read(levels, stated, codes):
    np.testing.assert_array_equal(read_status(pd.Series(levels, name="s"), **stated).codes, codes)


@pytest.mark.parametrize(
    ("levels", "stated", "words"),
    [
        ([1, 2], {}, "censored="),
        ([0, 1, 2], {}, "cause="),
        (["event", "death", "censored"], {}, "cause="),
        (["dead", "alive", "censored"], {"cause": "dead"}, "censored="),
        (["T", "F"], {"cause": "T"}, "censored="),
        (["stroke", "lost"], {"censored": "lots"}, "Did you mean 'lost'"),
        (["stroke", "lost"], {"cause": "lost", "censored": "lost"}, "also in censored="),
        (["relapse", "death", None], {"cause": "relapse"}, "blank"),
        ([0, 1, 2, 99], {"cause": 1}, "code for missing"),
    ],
)
def test_a_status_is_refused(levels, stated, words):
    with pytest.raises(ValueError, match=words):
        read_status(pd.Series(levels, name="s"), **stated)


def test_value_labels_outrank_their_codes_and_either_names_a_level():
    status = pd.Series(pd.Categorical(["failed", "censored"]), name="s")
    status.attrs["codes"] = {"s": {"failed": 0, "censored": 1}}
    for stated in ({}, {"censored": 1}, {"censored": "censored"}):
        np.testing.assert_array_equal(read_status(status, **stated).codes, [1, 0])


def test_censored_goes_wherever_event_does(tmp_path):
    df = competing((0, 0, 1, 2), 600).rename(columns={"status": "CNSR"})
    df = df.assign(died=df.CNSR == 0, on=df.t * df.z)
    calls = [
        lambda **how: sd.survival_curves(df, "t", "z", **how).at([10]),
        lambda **how: sd.switching_effect(df, "t", "on", "z", follow_up=30, **how).estimate,
        lambda **how: sd.analyze(df, "t", "z", horizon=20, forest=False, **how).effect.estimate,
    ]
    for call in calls:
        np.testing.assert_allclose(call(event="CNSR", censored=[1, 2]), call(event="died"))
    stated = sd.SurvivalForest(20, n_jobs=1).fit(df[["x"]], df.t, df.CNSR, censored=[1, 2])
    plain = sd.SurvivalForest(20, n_jobs=1).fit(df[["x"]], df.t, df.died)
    stated.save(tmp_path / "model.forest", rows=True)
    stated = sd.load(tmp_path / "model.forest")
    np.testing.assert_allclose(stated.predict(df[["x"]]), plain.predict(df[["x"]]))
    by_outcome = {"event": {"t": "CNSR"}, "censored": {"t": [1, 2]}, "horizon": {"t": 20}}
    table = sd.effects_table(df, ["t", "x"], "z", **by_outcome)
    assert "'1', '2' as censoring" in " ".join(str(table).split())
    assert table.tidy().estimate.iloc[0] == pytest.approx(
        sd.cace(df, "t", "z", event="died", horizon=20).estimate
    )


@pytest.mark.parametrize("name", ["OS_CNSR", "PFSCNSR", "cnsr.os", "os_censored", "isCensored"])
def test_a_censoring_flag_is_known_beside_its_endpoints_name(name):
    df = switchers()
    right = sd.cace(df, "t", "z", event="e", horizon=50).estimate
    df = df.assign(**{name: 1 - df.e, "not_censored": df.e, "uncensored": df.e})
    with pytest.raises(ValueError, match="seems to mark censoring"):
        sd.cace(df, "t", "z", event=name, horizon=50)
    for options in [{"event": name, "censored": 1}, {"event": "not_censored"}, {"event": "uncensored"}]:
        assert sd.cace(df, "t", "z", horizon=50, **options).estimate == right


@pytest.mark.parametrize("blank", ["", None, np.nan, pd.NA])
def test_blanks_can_be_named_as_censoring(blank):
    status = pd.Series(["relapse", None, "lost"], name="status")
    assert read_status(status, censored=["lost", blank]).codes.tolist() == [1, 0, 0]


def switchers(n=600):
    rng = np.random.default_rng(0)
    z = np.arange(n) % 2
    life = rng.exponential(50, n)
    start = np.where(z, 0, life * rng.uniform(0.2, 1.4, n)).clip(max=life)
    death = start + 2 * (life - start)
    time = np.minimum(death, 150)
    return pd.DataFrame({"z": z, "t": time, "e": death <= 150, "on": (time - start).clip(0)})


def switching(df):
    return sd.switching_effect(df, "t", "on", "z", event="e", follow_up=150)


@pytest.mark.parametrize("on", ["on / t", "100 * on / t", "on > 0"])
def test_a_share_is_not_taken_for_a_time(on):
    df = switchers()
    with pytest.raises(ValueError, match="may be a share"):
        switching(df.assign(on=df.eval(on), t=np.ceil(df.t)))


def test_a_treatment_that_lasts_one_unit_is_a_time():
    df = switchers()
    df = df.assign(t=df.t / 60, on=(df.on / 60).clip(upper=1))
    assert switching(df).estimate < 0


@pytest.mark.parametrize(("course", "unit"), [(182, 365.25), (365, 365.25), (100, 1)])
def test_a_short_course_that_starts_some_days_late_is_a_time(course, unit):
    rng = np.random.default_rng(0)
    z = np.arange(600) % 2
    days = np.ceil(rng.exponential(500, 600)).clip(max=1500)
    on = z * (days - rng.integers(1, 8, 600)).clip(0, course)
    df = pd.DataFrame({"z": z, "t": days / unit, "on": on / unit, "e": days < 1500})
    roles = {"event": "e", "follow_up": 1500 / unit}
    stated = sd.switching_effect(sd.as_measured(df), "t", "on", "z", **roles)
    assert sd.switching_effect(df, "t", "on", "z", **roles).estimate == stated.estimate
    with pytest.raises(ValueError, match="may be a share"):
        sd.switching_effect(df.assign(on=on / days), "t", "on", "z", **roles)


def test_the_share_of_a_treatment_that_starts_late_is_no_time():
    years = np.random.default_rng(0).exponential(2, 600)
    df = pd.DataFrame({"z": np.arange(600) % 2, "t": years, "e": 1})
    with pytest.raises(ValueError, match="may be a share"):
        switching(df.assign(on=df.z * (1 - 0.4 / years).clip(0)))


@pytest.mark.parametrize(
    "call",
    [
        lambda df: sd.cace(df, "t", "z", event="e", horizon=50, subset="e == 1"),
        lambda df: sd.cace(df, "t", "z", event={"t": "e"}, horizon=50, subset=df.e.to_numpy()),
        lambda df: sd.survival_curves(df, "t", "z", event="e", subset=df.e.rename("died")),
        lambda df: sd.survival_curves(df, "t", "z", event=df.status == "dead", subset="status != 'lost'"),
        lambda df: sd.group_effects(df, "t", "z", event="e", horizon=150, by="e"),
        lambda df: sd.group_effects(df, "t", "z", event="e", horizon=50, by="status"),
        lambda df: sd.group_effects(df, "t", "z", event="e", horizon=50, by=(df.t > 20).rename("late")),
        lambda df: sd.switching_effect(
            df, "t", "on", "z", event="e", follow_up=150, subset="z == 1 or on == 0"
        ),
    ],
)
def test_rows_are_not_chosen_by_how_their_follow_up_went(call):
    df = switchers()
    df["status"] = np.where(df.e, "dead", np.where(df.index % 3, "alive", "lost"))
    with pytest.raises(ValueError, match="depends on"):
        call(df)


def test_late_enrolment_is_no_selection_on_the_time():
    rng = np.random.default_rng(0)
    entry, life = rng.uniform(0, 2, 1000), rng.exponential(5, 1000)
    df = pd.DataFrame({"t": np.minimum(life, 3 - entry), "e": life < 3 - entry, "z": np.arange(1000) % 2})
    roles = {"event": "e", "horizon": 1}
    late = sd.cace(df, "t", "z", subset=entry > 1, **roles)
    assert late.estimate == pytest.approx(sd.cace(df[entry > 1], "t", "z", **roles).estimate)
    with pytest.raises(ValueError, match="depends on 't'"):
        sd.cace(df, "t", "z", subset=(df.index % 10 > 0) & (df.t > 0.5).to_numpy(), **roles)


def test_stacked_endpoints_with_their_own_labels_can_be_told_apart():
    df = switchers()
    overall = df.assign(endpoint="OS", status=np.where(df.e, "dead", "alive"))
    progression = df.assign(endpoint="PFS", t=df.t / 2, status=np.where(df.e, "progression", "censored"))
    both = pd.concat([overall, progression], ignore_index=True)
    fit = sd.cace(both, "t", "z", event="status", horizon=50, subset="endpoint == 'OS'")
    assert fit.estimate == pytest.approx(sd.cace(df, "t", "z", event="e", horizon=50).estimate)


def test_a_status_is_matched_with_arrays_by_position():
    df = switchers(200).sample(frac=1, random_state=0)
    x, time = df[["on"]].to_numpy(), df.t.to_numpy()
    trees = {"n_estimators": 20, "n_jobs": 1}

    def predictions(event):
        curves = sd.SurvivalForest(**trees).fit(x, time, event)
        effects = sd.CausalForest(**trees).fit(x, time, df.z.to_numpy(), event=event, horizon=100)
        return np.column_stack([curves.predict_survival(x, [100]), effects.predict(x)])

    np.testing.assert_array_equal(predictions(df.e), predictions(df.e.to_numpy()))


def test_the_switching_figure_says_that_it_is_counterfactual():
    assert sd.plot_survival(switching(switchers()).curves).get_title() == "Had nobody switched"
    plt.close("all")


@pytest.mark.parametrize(
    "values", [[0.00814, 0.00885], [0.814, 0.885], [814, 885], [12.31, 12.9], [0.08, 0.08, 0.07, 0.09]]
)
@pytest.mark.parametrize("options", [{}, {"covariates": ["x"]}])
def test_a_summary_is_not_everybodys_value(values, options):
    df = pd.DataFrame({"y": values, "n": 1000}).assign(x=1, z=lambda t: t.index % 2)
    with pytest.raises(ValueError, match="'y' seems to be a rate"):
        sd.cace(df, "y", "z", counts="n", **options)
    assert np.isfinite(sd.cace(sd.as_measured(df), "y", "z", counts="n", **options).estimate)


@pytest.mark.parametrize(("mean", "spread", "n"), [(14, 5.5, 400), (25, 10, 400), (50, 18, 2000)])
def test_rounded_scores_are_seldom_taken_for_codes(mean, spread, n):
    samples = np.random.default_rng(0).normal(mean, spread, (1000, n)).round()
    assert sum(bool(missing_codes(sample)) for sample in samples) <= 5
    assert -9 in missing_codes(np.r_[samples[0].clip(1), [-9] * 12])


def test_a_labelled_code_for_missing_is_no_rank():
    book = {"poor": 1, "fair": 2, "good": 3, "don't know": 9}
    df = pd.DataFrame({"z": np.arange(60) // 30, "health": pd.Categorical([*book] * 15, [*book])})
    df.attrs["codes"] = {"health": book}
    with pytest.raises(ValueError, match="code for missing"):
        sd.win_probability(df, "health", "z")
    fit = sd.win_probability(df[df.health != "don't know"], "health", "z")
    assert "'poor', 'fair', 'good'" in " ".join(fit.notes)


def test_each_arm_has_a_curve_for_as_long_as_it_is_followed():
    times = [*range(1, 12), *range(6, 37, 3)]
    df = pd.DataFrame({"z": np.arange(22) // 11, "t": times, "e": np.arange(22) != 10})
    curves = sd.survival_curves(df, "t", "z", event="e")
    assert curves.medians()["median"].tolist() == [6, 21]
    np.testing.assert_allclose(curves.at([11, 30]), [[1 / 11, 9 / 11], [np.nan, 2 / 11]])
    with pytest.raises(ValueError, match="times=30 is past the follow-up"):
        sd.survival_curves(df, "t", "z", event="e", times=[30])


def test_a_band_has_width_where_no_event_has_come():
    df = pd.DataFrame({"z": np.arange(40) // 20, "t": np.arange(40.0) + 1, "e": 1})
    table = sd.survival_curves(df, "t", "z", event="e", times=[20]).tidy()
    np.testing.assert_allclose(table.estimate, [0, 1], atol=1e-9)
    np.testing.assert_allclose([1 - table.conf_high[0], table.conf_low[1]], 0.025 ** (1 / 20))


def test_grouped_and_thinned_times_leave_the_curves_where_they_were():
    rng = np.random.default_rng(0)
    n = 100_000
    dies, leaves = rng.exponential(10, n), rng.exponential(6, n)
    df = pd.DataFrame({"z": np.arange(n) % 2, "t": np.minimum(dies, leaves), "e": dies <= leaves})
    df = df.assign(site=np.arange(n) // 2 % 3, w=1 + 1e-6 * rng.random(n))
    exact = sd.survival_curves(df, "t", "z", event="e", times=[3, 12])
    for design in ({"strata": "site"}, {"weights": "w"}):
        curves = sd.survival_curves(df, "t", "z", event="e", horizon=12, n_jobs=1, **design)
        np.testing.assert_allclose(curves.at([3, 12]), exact.at([3, 12]), atol=5e-4)


def test_nothing_is_drawn_between_named_times():
    ax = sd.plot_survival(sd.survival_curves(switchers(), "t", "z", event="e", times=[20, 100]))
    assert {line.get_linestyle() for line in ax.lines} == {"None"}
    plt.close("all")


def test_results_can_be_printed_to_a_file_on_windows():
    df = sd.simulate_trial(400).assign(arm=np.arange(400) % 3, dose=lambda t: 5 * t.d)
    fit = switching(switchers())
    results = [
        fit,
        fit.curves,
        sd.survival_curves(switchers(), "t", "z", event="e"),
        sd.cace(df, "y", "dose", "z", threshold=2),
        sd.cace(df, "y", "arm", control=0),
        sd.group_effects(df, "y", "d", "z", by="arm"),
        sd.complier_distribution(df, "y", "d", "z", at=[0]),
        sd.evaluate(df, "y", "d", "z", rules={"a": "x0 > 0", "b": "x1 > 0"}),
        sd.analyze(df, "y", "d", "z", covariates=["x0"], forest=False),
        sd.CausalTree().fit(df[["x0"]], df.y + 9 * df.z * (df.x0 > 0), df.z),
    ]
    for result in results:
        text = str(result)
        assert text.encode("cp1252", "replace").decode("cp1252") == text


def test_a_censoring_flag_is_asked_about_wherever_it_comes_from():
    df = switchers().assign(x=np.random.default_rng(1).normal(size=600))
    df["CNSR"] = 1 - df.e

    def survival(event, **stated):
        forest = sd.SurvivalForest(20, n_jobs=1).fit(df[["x"]], df.t, event, **stated)
        return forest.predict_survival(df[["x"]].head(), 50)

    for call in [
        lambda: survival(df.CNSR),
        lambda: survival(~df.e.rename("is_censored")),
        lambda: sd.CausalForest(20, n_jobs=1).fit(df[["x"]], df.t, df.z, event=df.CNSR, horizon=50),
        lambda: sd.cace(df[["t", "z"]], "t", "z", event=df.CNSR, horizon=50),
        lambda: sd.cace(df, "t", "z", event=df.CNSR.astype(float), horizon=50),
    ]:
        with pytest.raises(ValueError, match="seems to mark censoring"):
            call()
    np.testing.assert_array_equal(survival(df.CNSR, censored=1), survival(df.e))
    np.testing.assert_array_equal(survival(df.CNSR == 0), survival(df.e))


def test_a_computed_event_is_not_called_by_its_sources_name():
    df = switchers()
    df = df.assign(CNSR=1 - df.e, status=1 + df.e, state=np.where(df.e, "dead", "alive"))
    df["level"] = df.index + 1000 * df.e
    right = sd.cace(df, "t", "z", event="e", horizon=50).estimate
    for event, name in [
        (df.CNSR == 0, "CNSR = 0"),
        (1 - df.CNSR, "CNSR = 0"),
        (df.status == 2, "status = 2"),
        (df.state != "alive", "state = dead"),
        (df.level >= 1000, "event"),
        (df.e.astype(int), "e"),
    ]:
        fit = sd.cace(df, "t", "z", event=event, horizon=50)
        assert fit.estimate == right
        assert f"the risk of {name!r}" in fit.estimand


def test_the_event_cannot_be_adjusted_for_under_another_name():
    df = switchers().assign(x=np.random.default_rng(1).normal(size=600))
    df["state"] = np.where(df.e, "dead", "alive")
    for call in [
        lambda: sd.cace(df, "t", "z", event="e", horizon=50, covariates=["x", "state"]),
        lambda: sd.cace(df, "t", "z", event="e", horizon=50, strata="e"),
        lambda: sd.SurvivalForest(20, n_jobs=1).fit(df[["x", "e"]].to_numpy(float), df.t, df.e.to_numpy()),
    ]:
        with pytest.raises(ValueError, match="tells exactly who had the event"):
            call()


def test_three_arms_are_offered_only_the_cures_that_switching_takes():
    df = switchers()
    three = pd.concat([df, df[df.z == 1].assign(z=2)], ignore_index=True)
    with pytest.raises(ValueError, match="keep two with subset=") as refusal:
        switching(three)
    assert "control=" not in str(refusal.value) and "treatment_kind" not in str(refusal.value)
    kept = sd.switching_effect(three, "t", "on", "z", event="e", follow_up=150, subset="z < 2")
    assert kept.estimate == switching(df).estimate


def test_a_regression_on_an_amount_speaks_of_no_arms():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["y", "income"])
    df["y"] = df.y.where(rng.random(1000) > 0.3 * (df.income > 0))
    (threat,) = sd.tsls(df, "y", "income").threats
    assert "differ from the rest in 'income'" in threat


@pytest.mark.parametrize("stored_as", [str, object, "category"])
def test_one_minus_a_flag_is_the_event_however_the_flag_is_stored(stored_as):
    df = switchers()
    df["CNSR"] = (1 - df.e).astype(stored_as)
    fit = sd.cace(df, "t", "z", event=1 - df.CNSR.astype(int), horizon=50)
    assert fit.estimate == sd.cace(df, "t", "z", event="e", horizon=50).estimate
    assert "the risk of 'CNSR = 0'" in fit.estimand
    with pytest.raises(ValueError, match="seems to mark censoring"):
        sd.cace(df, "t", "z", event=df.CNSR.astype(int), horizon=50)


def test_a_reversed_flag_outside_the_frame_is_told_its_own_cure():
    df = switchers()
    reversed_flag = 1 - (1 - df.e).rename("CNSR")
    with pytest.raises(ValueError, match="one minus such a flag needs censored=0"):
        sd.cace(df, "t", "z", event=reversed_flag, horizon=50)
    fit = sd.cace(df, "t", "z", event=reversed_flag, censored=0, horizon=50)
    assert fit.estimate == sd.cace(df, "t", "z", event="e", horizon=50).estimate


def test_an_arm_called_int_is_not_read_as_the_control():
    z = np.arange(200) % 2
    df = pd.DataFrame({"y": 2 * z + np.random.default_rng(0).normal(size=200), "z": z})
    right = sd.cace(df, "y", "z").estimate
    for labels in [("CON", "INT"), ("Holdout", "InTreatment")]:
        df["arm"] = np.array(labels)[z]
        with pytest.raises(ValueError, match="in no known order"):
            sd.cace(df, "y", "arm")
        assert sd.cace(df, "y", "arm", treated=labels[1]).estimate == right
    for labels in [("CTRL", "INT"), ("inactive", "active"), ("Ineligible", "Eligible")]:
        df["arm"] = np.array(labels)[z]
        assert sd.cace(df, "y", "arm").estimate == right


def arms_by_number(drug, placebo):
    rng = np.random.default_rng(0)
    offered = rng.random(600) < 0.5
    took = offered & (rng.random(600) < 0.7)
    codes = {"arm": np.where(offered, drug, placebo), "got": np.where(took, drug, placebo)}
    return pd.DataFrame({"y": 2 * took + rng.normal(size=600), "z": offered, "d": took, **codes})


@pytest.mark.parametrize("call", [sd.cace, sd.tsls])
def test_the_code_of_the_control_arm_never_counts_as_treated(call):
    df = arms_by_number(drug=1, placebo=3)
    expected = call(df, "y", "d", "z").tidy().iloc[0, 0]
    assert call(df, "y", "got", "arm", control=3).tidy().iloc[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("drug", [0, 1])
def test_one_column_in_both_roles_has_one_control(drug):
    df = arms_by_number(drug, placebo=drug + 1)
    found = sd.cace(df, "y", "arm", "arm", control=drug + 1).tidy().iloc[0, 0]
    assert found == pytest.approx(df.y[df.z].mean() - df.y[~df.z].mean())


@pytest.mark.parametrize("stated", [{"control": 2}, {"assigned": 1}])
def test_a_treatment_of_one_and_two_is_asked_about_where_arm_one_was_offered(stated):
    df = arms_by_number(drug=1, placebo=2)
    expected = sd.cace(df, "y", "d", "z").tidy().iloc[0, 0]
    with pytest.raises(ValueError, match="treated=1 if it has the arms' codes"):
        sd.cace(df, "y", "got", "arm", **stated)
    for treatment, treated in [(df.got, 1), (df.d + 1, 2)]:
        found = sd.cace(df, "y", treatment, "arm", treated=treated, **stated).tidy().iloc[0, 0]
        assert found == pytest.approx(expected)


def test_the_code_of_the_assigned_arm_counts_as_treated():
    df = arms_by_number(drug=1, placebo=3)
    expected = sd.cace(df, "y", "d", "z").tidy().iloc[0, 0]
    assert sd.cace(df, "y", "got", "arm", assigned=1).tidy().iloc[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("call", [sd.cace, sd.tsls])
@pytest.mark.parametrize("stated", [{"control": False}, {"control": 0}, {"assigned": True}, {"assigned": 1}])
def test_true_and_false_in_both_roles_are_read_as_one_and_zero(call, stated):
    df = arms_by_number(drug=1, placebo=0)
    expected = call(df, "y", "got", "arm").tidy().iloc[0, 0]
    assert call(df, "y", "d", "z", **stated).tidy().iloc[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("control", [0, 1])
def test_the_treated_level_does_not_reverse_a_named_control(control):
    df = arms_by_number(drug=1 - control, placebo=control)
    df["refused"] = 1 - df.d
    found = sd.intention_to_treat(df, "y", "refused", "arm", treated=0, control=control).tidy().iloc[0, 0]
    assert found == pytest.approx(df.y[df.z].mean() - df.y[~df.z].mean())


def test_earlier_visits_have_the_last_visits_treated_level():
    rng = np.random.default_rng(0)
    offered = rng.random(400) < 0.5
    took, gone, y, visits = offered, np.zeros(400, bool), rng.normal(size=400), []
    for week in (1, 2, 3):
        took = took & (rng.random(400) < 0.85)
        y = 0.7 * y + took + rng.normal(size=400)
        visit = pd.DataFrame({"id": range(400), "week": week, "y": y, "d": 1 * took, "z": 1 * offered})
        visits.append(visit[~gone])
        gone = gone | (rng.random(400) < 0.15)
    df = pd.concat(visits, ignore_index=True)
    options = {"subject": "id", "visit": "week", "attrition": "copy_reference"}
    expected = sd.cace(df, "y", "d", "z", **options).estimate
    coded = df.assign(d=3 - 2 * df.d, z=3 - 2 * df.z)
    np.testing.assert_allclose(sd.cace(coded, "y", "d", "z", assigned=1, **options).estimate, expected)


@pytest.mark.parametrize("call", [sd.cace, sd.tsls])
@pytest.mark.parametrize("no, yes", [("No", "Yes"), ("N", "Y"), ("FALSE", "TRUE"), (False, True)])
def test_a_yes_is_treated_where_yes_also_marks_the_holdout(call, no, yes):
    df = arms_by_number(drug=1, placebo=0)
    expected = call(df, "y", "d", "z").tidy().iloc[0, 0]
    df["took"] = df.d.map({True: yes, False: no}).astype(object)
    df["holdout"] = df.z.map({True: no, False: yes}).astype(object)
    assert call(df, "y", "took", "holdout", control=yes).tidy().iloc[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("call", [sd.cace, sd.tsls])
@pytest.mark.parametrize("no, yes", [(0, 1), ("no", "Yes")])
def test_a_yes_or_blank_treatment_is_asked_about_its_blanks(call, no, yes):
    df = arms_by_number(drug=1, placebo=0)
    expected = call(df, "y", "d", "z").tidy().iloc[0, 0]
    df["took"] = df.d.map({True: yes})
    with pytest.raises(ValueError, match=r"'took' is blank .* fill it with 0 or no"):
        call(df, "y", "took", "z")
    assert call(df.fillna({"took": no}), "y", "took", "z").tidy().iloc[0, 0] == pytest.approx(expected)
