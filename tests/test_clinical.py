"""Times to an event, ratios, earlier visits and margins, across the calls that take them."""

import json

import numpy as np
import pandas as pd
import pytest

import super_dummy as sd
from super_dummy.report.cli import main

ROLES = {"outcome": "days", "treatment": "d", "instrument": "z", "event": "died"}


def trial(n=1500):
    rng = np.random.default_rng(0)
    df = sd.simulate_trial(
        n, n_covariates=2, clusters=150, weighted=True, strata=2, baseline=lambda x: x.x0 / 2
    )
    dies, leaves = np.ceil(60 * np.exp(df.y / 2)), np.ceil(rng.exponential(400 - 150 * df.d))
    visits = {
        "v1": df.y + rng.normal(size=n),
        "v2": np.where(rng.random(n) < 0.9, df.y + rng.normal(size=n), np.nan),
    }
    return df.assign(
        days=np.minimum(dies, leaves),
        died=dies <= leaves,
        whole=dies,
        ill=df.y > 1,
        late=df.y.mask(visits["v1"] + 3 * rng.normal(size=n) < -2),
        **visits,
    )


DATA = trial()


def kaplan_meier(rows, horizon):
    """The risk and the restricted mean, day by day."""
    alive = np.cumprod(
        [
            1 - rows.weight[rows.died & (rows.days == t)].sum() / rows.weight[rows.days >= t].sum()
            for t in range(horizon + 1)
        ]
    )
    return np.array([1 - alive[-1], alive[:-1].sum()])


def test_with_no_covariates_it_is_kaplan_meier_in_each_cell():
    arms = []
    for _, arm in DATA.groupby("z"):
        parts = [cell.weight.sum() * np.r_[kaplan_meier(cell, 100), d] for d, cell in arm.groupby("d")]
        arms.append(sum(parts) / arm.weight.sum())
    *offers, stage = arms[1] - arms[0]
    for measure, offer in zip(("risk", "restricted_mean"), offers):
        design = ROLES | {"horizon": 100, "measure": measure, "weights": "weight"}
        table = sd.effects_table(
            DATA, [design["outcome"]], **{k: v for k, v in design.items() if k != "outcome"}
        ).tidy()
        estimates = [
            sd.cace(DATA, **design).estimate,
            sd.analyze(DATA, **design).effect.estimate,
            table.estimate[0],
        ]
        np.testing.assert_allclose(estimates, offer / stage)
        np.testing.assert_allclose([sd.intention_to_treat(DATA, **design).estimate, table.itt[0]], offer)
    curves = sd.survival_curves(DATA, **ROLES, weights="weight").at(100)
    np.testing.assert_allclose(curves[["not assigned", "assigned"]].iloc[0], [1 - arm[0] for arm in arms])


@pytest.mark.parametrize(
    "design", [{}, {"covariates": ["x0"], "cluster": "cluster", "strata": "stratum"}], ids=["plain", "all"]
)
def test_with_no_censoring_it_is_the_plain_outcome(design):
    df = DATA.assign(days=DATA.whole, died=True)
    for measure, outcome in [("risk", df.days <= 100), ("restricted_mean", df.days.clip(upper=100))]:
        fit = sd.cace(df, **ROLES, horizon=100, measure=measure, **design)
        np.testing.assert_allclose(
            fit.tidy(), sd.cace(df, outcome.rename("f"), "d", "z", **design).tidy(), rtol=1e-4
        )


def test_each_group_has_its_own_curves():
    df = DATA.assign(g=DATA.x0 > 0)
    apart = [sd.cace(rows, **ROLES, horizon=80).estimate for _, rows in df.groupby("g")]
    np.testing.assert_allclose(sd.group_effects(df, **ROLES, horizon=80, by="g").estimate, apart)
    table = sd.effects_table(df, ["days", "y"], "d", "z", event={"days": "died"}, horizon=80, by="g")
    np.testing.assert_allclose(table.tidy().query("outcome == 'days'").estimate[1:], apart)
    assert "Risk of died by 80" in table.to_markdown()


def test_several_arms_on_the_scale_of_ratios():
    df = DATA.assign(arm=np.where(DATA.z, np.where(DATA.x1 > 0, "a", "b"), "none"))
    design = ROLES | {"instrument": "arm", "control": "none", "horizon": 100}
    fit = sd.cace(df, **design, scale="ratio")
    pair = sd.cace(df, **ROLES, horizon=100, scale="ratio", subset="arm != 'b'")
    np.testing.assert_allclose(fit.tidy().loc["a"], pair.tidy().iloc[0])
    np.testing.assert_allclose(fit.related["contrasts"].estimate, fit.estimate.b / fit.estimate.a)
    assert fit.test(0.9, "less", term="a").p_value == pytest.approx(pair.test(0.9, "less").p_value)
    assert sd.survival_curves(df, **design).at(50).shape == (1, 7)


@pytest.mark.parametrize("attrition", ["mar", "latent", "complete"])
@pytest.mark.parametrize(
    "design", [{}, {"covariates": ["x0"], "cluster": "cluster", "weights": "weight"}], ids=["plain", "all"]
)
def test_the_scales_follow_from_the_two_means(attrition, design):
    df, design = DATA.assign(ill=DATA.ill.where(DATA.late.notna())), design | {"attrition": attrition}
    fits = {
        scale: sd.cace(df, "ill", "d", "z", scale=scale, **design)
        for scale in ("difference", "ratio", "lift", "odds_ratio")
    }
    low, high = (fits["difference"].related[key].estimate for key in ("control_mean", "treated_mean"))
    expected = [high - low, high / low, high / low - 1, high / (1 - high) / (low / (1 - low))]
    np.testing.assert_allclose([fit.estimate for fit in fits.values()], expected)
    for fit in fits.values():
        ((least, most),) = fit.robust_set()
        assert least < fit.estimate < most and fit.number_needed_to_treat == pytest.approx(1 / (high - low))
        assert sd.Result.from_dict(json.loads(json.dumps(fit.to_dict()))).conf_int() == pytest.approx(
            fit.conf_int()
        )


def test_a_ratio_of_arms_has_the_textbook_error():
    fit, cells = (
        sd.intention_to_treat(DATA, "ill", "d", "z", scale="ratio"),
        DATA.groupby("z").ill.agg(["sum", "size"]),
    )
    np.testing.assert_allclose(
        fit.std_error / fit.estimate, (1 / cells["sum"] - 1 / cells["size"]).sum() ** 0.5, rtol=0.01
    )


def test_earlier_visits_serve_every_call(tmp_path):
    design = {"treatment": "d", "instrument": "z", "auxiliary": ["v1", "v2"], "covariates": ["x0"]}
    fit = sd.cace(DATA, "late", **design)
    forest = sd.TransformedOutcomeForest(100).fit(
        DATA[["x0"]], DATA.late, DATA.d, DATA.z, auxiliary=DATA[["v1", "v2"]]
    )
    forest.save(tmp_path / "forest", rows=True)
    others = [
        sd.analyze(DATA, "late", **design, forest=False).effect,
        sd.load(tmp_path / "forest").average_effect(),
    ]
    np.testing.assert_allclose(
        [*(one.estimate for one in others), sd.effects_table(DATA, ["late"], **design).tidy().estimate[0]],
        fit.estimate,
    )
    assert "and the earlier 'v1', 'v2'" in fit.estimand and "earlier" not in fit.related["complete"].estimand


def test_a_forest_of_survival_effects_answers_every_question():
    forest = sd.TransformedOutcomeForest(200).fit(
        DATA[["x0", "x1"]], DATA.days, DATA.d, DATA.z, event=DATA.died, horizon=100
    )
    fit = sd.cace(DATA, **ROLES, horizon=100, covariates=["x0", "x1"])
    assert (
        forest.average_effect().estimate == pytest.approx(fit.estimate)
        and "censoring at random" in forest.estimand_
    )
    for answer in (
        forest.sorted_effects(),
        forest.ranking_curve(lower_is_better=True),
        forest.best_linear_projection(),
        forest.policy_tree(lower_is_better=True).value,
    ):
        assert np.isfinite(answer.values).all() and "risk of 'died'" in answer.estimand
    with pytest.raises(ValueError, match="event="):
        forest.quantile_effects()


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"days": DATA.days - 20}, {"horizon": 50}, "'days' is negative"),
        ({"died": DATA.died + 1}, {"horizon": 50}, "'died' holds '1', '2'.*censored="),
        ({"died": np.where(DATA.died, "relapse", "moved")}, {"horizon": 50}, "levels that are censoring"),
        (
            {"days": DATA.days.clip(upper=150), "died": DATA.died & (DATA.days < 150)},
            {"horizon": 200},
            "at most 150",
        ),
        ({}, {}, "needs horizon="),
        ({}, {"horizon": 50, "measure": "hazard"}, "measure='hazard'"),
        ({}, {"horizon": 50, "attrition": "complete"}, "attrition= cannot go with"),
        ({}, {"horizon": 50, "covariates": ["died"]}, "no other role"),
        (
            {},
            {"horizon": 50, "measure": "restricted_mean", "scale": "odds_ratio"},
            "needs an outcome of 0 or 1",
        ),
        ({}, {"event": None, "horizon": 50}, "Name the event"),
        ({}, {"event": None, "auxiliary": ["v1"], "covariates": ["v1"]}, "no other role"),
        ({"days": -DATA.days}, {"event": None, "scale": "ratio"}, "must be positive"),
    ],
)
def test_bad_clinical_input_is_named(changes, options, message):
    with pytest.raises(ValueError, match=message):
        sd.cace(DATA.assign(**changes), **ROLES | options)


def test_the_command_analyses_a_time(tmp_path, capsys):
    DATA.to_csv(path := tmp_path / "trial.csv", index=False)
    flags = (
        "--outcome days --event died --horizon 100 --treatment d --instrument z --covariates x0 x1 "
        "--scale ratio"
    )
    more = [
        "--margin",
        "0.9",
        "--alternative",
        "less",
        "--by",
        "stratum",
        "--json",
        "--html",
        str(tmp_path / "r.html"),
    ]
    assert main([str(path), *flags.split(), *more]) == 0
    found, fit = (
        json.loads(capsys.readouterr().out),
        sd.cace(DATA, **ROLES, horizon=100, covariates=["x0", "x1"], scale="ratio"),
    )
    assert found["estimate"] == pytest.approx(fit.estimate)
    assert found["tests"]["margin"]["p_value"] == pytest.approx(fit.test(0.9, "less").p_value)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert all(
        words in page
        for words in ("flow of participants", "Treatment policy", "interaction p", "Survival by arm")
    )


def test_coarse_covariates_and_a_censored_outcome_are_not_repeated_rows():
    rng, n = np.random.default_rng(0), 4000
    df = pd.DataFrame(
        {"age": rng.integers(40, 86, n), "centre": rng.integers(6, size=n), "z": np.arange(n) % 2}
    )
    dies, leaves = rng.exponential(800 * np.exp((62 - df.age) / 30 + df.z / 2)), rng.uniform(0, 2500, n)
    df = df.assign(days=np.ceil(np.minimum(dies, leaves)), died=dies <= leaves)
    call = {"outcome": "days", "treatment": "z", "event": "died", "horizon": 730, "strata": "centre"}
    plain, adjusted = sd.cace(df, **call), sd.cace(df, **call, covariates=["age"])
    assert "n_clusters" not in adjusted.details and adjusted.std_error < 1.01 * plain.std_error
    thrice = sd.cace(pd.concat([df] * 3), **call, covariates=["age"])
    assert thrice.std_error == pytest.approx(adjusted.std_error, rel=0.1)


def followed(n=2000, rates=(0.05, 0.03), seed=0):
    rng, z = np.random.default_rng(seed), np.arange(n) % 2
    dies, leaves = rng.exponential(1 / np.take(rates, z)), rng.uniform(8, 30, n)
    return pd.DataFrame({"z": z, "t": np.minimum(dies, leaves), "e": dies <= leaves, "x": rng.random(n)})


def test_curves_at_named_times_say_nothing_of_other_times():
    df = followed()
    named, whole = (sd.survival_curves(df, "t", "z", event="e", times=times) for times in ([1, 12, 28], None))
    np.testing.assert_allclose(named.at([1, 12]), whole.at([1, 12]))
    assert named.at(7).isna().all(axis=None) and f"{whole.at(12).iloc[0, 0]:.3f}"[:4] in repr(named)


def test_one_crossover_who_leaves_early_does_not_end_the_trial():
    df = followed().assign(d=lambda t: t.z * (t.index % 5 > 0))
    df.loc[0, ["d", "t", "e"]] = 1, 3.0, False
    call = {"event": "e", "horizon": 12}
    alone, found = (sd.intention_to_treat(df, "t", *roles, **call) for roles in (["z"], ["d", "z"]))
    assert found.estimate == pytest.approx(alone.estimate, abs=1e-3)
    assert sd.survival_curves(df, "t", "d", "z", event="e").tidy().time.max() > 25


def test_a_restricted_mean_allows_for_few_events():
    rates = np.array([0.002, 0.0002])
    truth = np.diff((1 - np.exp(-12 * rates)) / rates)[0]
    call = {"event": "e", "horizon": 12, "measure": "restricted_mean"}
    ends = np.array([sd.cace(followed(400, rates, seed), "t", "z", **call).conf_int() for seed in range(60)])
    assert np.mean((ends[:, 0] < truth) & (truth < ends[:, 1])) > 0.93


@pytest.mark.parametrize(("n_times", "tolerance"), [(12, 1e-5), (100_000, 0.01)])
def test_a_survival_forest_gives_the_kaplan_meier_curve_of_its_weights(n_times, tolerance):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 2))
    dies = rng.exponential(np.exp(x[:, 0] / 2))
    leaves = rng.uniform(0, 3, 800)
    time = np.ceil(np.minimum(dies, leaves) * n_times / 3)
    event = dies < leaves
    forest = sd.SurvivalForest(200).fit(x, time, event, sample_weight=rng.uniform(0.5, 2, 800))

    steps = np.unique(time[event])
    weights = forest.forest_weights(x[:20])
    at_risk = weights @ (1.0 * (time[:, None] >= steps))
    lost = weights @ (1.0 * (time[:, None] == steps) * event[:, None])
    exact = np.cumprod(1 - lost / np.maximum(at_risk, 1e-300), axis=1)
    curves = forest.predict_survival(x[:20], [0, *steps, 2 * steps[-1]])
    assert np.abs(curves[:, 1:-1] - exact).mean() < tolerance
    assert (curves[:, 0] == 1).all() and (np.diff(curves) <= 1e-12).all() and curves.min() >= 0


def test_a_survival_forest_allows_for_few_events():
    df = followed(1000, (0.0006, 0.0006))
    table = sd.SurvivalForest(200).fit(df[["x"]], df.t, df.e).survival_interval(df[["x"]][:100], [12])
    assert (table.std_error.to_numpy() > 0).all() and (table.conf_low.to_numpy() < np.exp(-0.0072)).all()


@pytest.mark.parametrize("name", ["CNSR", "is_censored"])
def test_a_flag_of_censoring_is_not_taken_for_the_event(name):
    with pytest.raises(ValueError, match="seems to mark censoring"):
        sd.cace(followed().assign(**{name: lambda t: 1 - t.e}), "t", "z", event=name, horizon=12)
