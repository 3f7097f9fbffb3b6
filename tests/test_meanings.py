"""What a label or a code means is stated by the user or shown in the result, and curves say what is so."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import super_dummy as sd
from super_dummy.checks.missing import missing_codes
from super_dummy.intake.status import read_status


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
