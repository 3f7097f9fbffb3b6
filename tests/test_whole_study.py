"""Several arms, counts, fixed effects, resampling and tables, across the calls that take them."""

import json

import numpy as np
import pandas as pd
import pytest

import super_dummy as sd
from super_dummy.report.cli import main

ROLES = {"treatment": "took", "instrument": "arm", "control": "control"}
DESIGNS = {
    "plain": {},
    "weights": {"weights": "w"},
    "clusters": {"cluster": "village"},
    "all": {"weights": "w", "cluster": "village", "strata": "site", "covariates": ["x"]},
}


def three_arms(n=1800, seed=0):
    rng = np.random.default_rng(seed)
    village = np.arange(n) // 10
    arm, (x, keen, noise) = np.array(["control", "a", "b"])[village % 3], rng.normal(size=(3, n))
    took = np.where((keen > -0.5) & (arm != "control"), arm, "none")
    y = x + keen + noise + (took == "a") * (1 + x) + 2 * (took == "b")
    columns = {"arm": arm, "took": took, "x": x, "y": y, "village": village, "site": village // 60}
    extra = {
        "w": rng.uniform(1, 3, n),
        "gaps": np.where(rng.random(n) < 0.2, np.nan, y),
        "n": rng.integers(0, 3, n),
    }
    return pd.DataFrame(columns | extra).assign(d=took != "none", z=arm != "control", old=x > 0)


DATA = three_arms()


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize("outcome", ["y", "gaps"])
def test_each_arm_is_its_own_pair(design, outcome):
    design = {key: value for key, value in design.items() if key != "strata"}
    fit = sd.cace(DATA, outcome, **ROLES, **design)
    table = sd.effects_table(DATA, [outcome], **ROLES, **design).tidy().set_index("arm")
    offers = sd.intention_to_treat(DATA, outcome, **ROLES, **design)
    for arm in "ab":
        pair = sd.cace(DATA[DATA.arm.isin(["control", arm])], outcome, "d", "z", **design)
        expected = [pair.estimate, pair.std_error]
        np.testing.assert_allclose([fit.estimate[arm], fit.std_error[arm]], expected, rtol=1e-6)
        np.testing.assert_allclose(
            table.loc[arm, ["estimate", "std_error"]].astype(float), expected, rtol=1e-6
        )
        np.testing.assert_allclose(
            [table.itt[arm], offers.estimate[arm]], pair.related["intention_to_treat"].estimate, rtol=1e-6
        )
    assert 0.2 < fit.covariance[0, 1] / fit.std_error.prod() < 0.7
    assert sd.Result.from_dict(json.loads(json.dumps(fit.to_dict()))).terms == ("a", "b")


def test_arms_may_be_numbers_and_the_treatment_one_column():
    expected = sd.cace(DATA, "y", **ROLES).values
    coded = DATA.assign(
        arm=DATA.arm.map({"control": 0, "a": 1, "b": 2}), took=DATA.took.map({"none": 0, "a": 1, "b": 2})
    )
    np.testing.assert_allclose(sd.cace(coded, "y", "took", "arm", control=0).values, expected)
    np.testing.assert_allclose(sd.cace(coded, "y", "d", "arm", control=0).values, expected)
    np.testing.assert_allclose(sd.tsls(coded, "y", "took", "arm", control=0).values, expected)
    means = DATA.groupby("arm").y.mean()
    np.testing.assert_allclose(
        sd.cace(DATA, "y", "arm", control="control").estimate, (means - means["control"])[:2]
    )


def test_arms_stand_for_everyone_where_their_shares_differ():
    kept = DATA[(DATA.arm != "a") | (DATA.site == 0) | (DATA.index % 10 < 3)]
    kept = kept.assign(y=3.0 * kept.site * (kept.arm != "control"))
    fit = sd.cace(kept, "y", "arm", control="control", strata="site")
    np.testing.assert_allclose(fit.estimate, 3 * kept.site.mean())


def test_crossovers_leave_only_2sls():
    crossed = DATA.assign(took=DATA.took.mask((DATA.arm == "b") & (DATA.index % 9 == 0), "a"))
    expected = sd.tsls(crossed, "y", **ROLES).values
    for fit in (sd.cace(crossed, "y", **ROLES), sd.analyze(crossed, "y", **ROLES).effect):
        np.testing.assert_allclose(fit.values, expected)
        assert fit.threats[0].kind == "crossovers" and fit.related["intention_to_treat"].terms == ("a", "b")
    table = sd.effects_table(crossed, ["y"], **ROLES)
    np.testing.assert_allclose(table.tidy().estimate, expected)
    own = crossed.eval("took == arm").groupby(crossed.arm).mean()[["a", "b"]]
    np.testing.assert_allclose(table.first_stage().tidy().estimate, own)
    by_site = sd.effects_table(
        crossed.assign(took=crossed.took.where(crossed.old, DATA.took)), ["gaps"], **ROLES, by="old"
    )
    np.testing.assert_allclose(
        by_site.tidy().estimate[2:4], sd.cace(DATA, "gaps", **ROLES, subset="~old").values
    )
    assert "2SLS" in table.header and "own arm" in table.to_markdown()
    with pytest.raises(ValueError, match="another arm's treatment"):
        sd.TransformedOutcomeForest(40).fit(
            crossed[["x"]], crossed.y, crossed.took, crossed.arm, control="control"
        )


@pytest.mark.parametrize("rows", [False, True])
def test_a_forest_of_several_arms(rows, tmp_path):
    X, design = DATA[["x"]], {"cluster": DATA.village, "sample_weight": DATA.w, "strata": DATA.site}
    forest = sd.TransformedOutcomeForest(100).fit(
        X, DATA.gaps, DATA.took, DATA.arm, control="control", **design
    )
    table = forest.predict_interval(X)
    assert np.mean((table.estimate.a - 1 - DATA.x) ** 2) < 0.2 and np.mean((table.estimate.b - 2) ** 2) < 0.2
    np.testing.assert_allclose(forest.predict(X), table.estimate)
    assert forest.predict().shape == (len(X), 2)
    with pytest.raises(ValueError, match=r"arms_\['a'\]"):
        forest.sorted_effects()
    forest.save(tmp_path / "arms", rows=rows)
    loaded = sd.load(tmp_path / "arms")
    pd.testing.assert_frame_equal(loaded.predict_interval(X), table)
    pd.testing.assert_frame_equal(loaded.average_effect().tidy(), forest.average_effect().tidy())
    assert loaded.arms_["a"].test_heterogeneity().p_value < 0.01
    assert forest.fit(X, DATA.y, DATA.d, DATA.z).predict(X).shape == (len(X),)


def test_a_report_of_several_arms():
    report = sd.analyze(DATA, ["y", "gaps"], **ROLES, covariates=["x"], subset="site < 2")
    fit = sd.cace(DATA, "y", **ROLES, covariates=["x"], subset="site < 2")
    np.testing.assert_allclose(report.tidy().estimate["y"], fit.estimate)
    text = " ".join(repr(report).split())
    assert text.count("site < 2") == 1 and text.index("mean y") < text.index("estimate") and "b - a" in text
    assert json.loads(report.to_json())["estimate"].keys() == {"a", "b"} and "<svg" not in text
    assert report.findings["y: b"].variation.percentiles is None and "y: a" in report.to_html()


CALLS = {
    "cace": lambda df, **more: sd.cace(df, "gaps", **ROLES, **more).tidy(),
    "tsls": lambda df, **more: sd.tsls(df, "gaps", "d", "z", absorb=[df.village % 7], **more).tidy(),
    "bounds": lambda df, **more: sd.attrition_bounds(df, "gaps", "d", "z", **more).tidy(),
    "groups": lambda df, **more: sd.group_effects(df, "y", "d", "z", by="old", **more).tidy(),
    "table": lambda df, **more: sd.effects_table(df, {"f": ["y", "gaps"]}, **ROLES, by="old", **more).tidy(),
    "report": lambda df, **more: sd.analyze(df, "y", "d", "z", **more).tidy(),
    "test": lambda df, **more: pd.DataFrame(
        sd.randomization_test(df, "y", "d", "z", n_draws=199, **more).conf_int()
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(
    "design", [{}, {"weights": "w", "cluster": "village", "strata": "site"}], ids=["plain", "all"]
)
def test_counts_are_repeated_rows(call, design):
    people = DATA.loc[DATA.index.repeat(DATA.n)].reset_index(drop=True)
    pd.testing.assert_frame_equal(call(DATA, counts="n", **design), call(people, **design))


def panel(n=1500):
    rng = np.random.default_rng(1)
    df = pd.DataFrame({name: rng.integers(0, k, n) for name, k in [("firm", 60), ("year", 55), ("shift", 4)]})
    z, keen = rng.normal(size=(n, 3)), rng.normal(size=n)
    d = z @ [0.4, 0.2, 0.1] + keen + df.firm / 30
    y = d + keen + rng.normal(size=60)[df.firm] * (1 + z[:, 0]) + np.sin(df.year) + rng.normal(size=n)
    return df.join(pd.DataFrame(z).add_prefix("z")).assign(d=d, y=y, w=rng.uniform(1, 2, n))


@pytest.mark.parametrize("estimator", ["2sls", "liml"])
def test_absorbed_effects_are_their_dummies(estimator):
    df, sets = panel(), ["firm", "year", "shift"]
    options = {"instrument": ["z0", "z1", "z2"], "weights": "w", "estimator": estimator}
    dummies = pd.get_dummies(df[sets].astype(str), drop_first=True, dtype=float)
    absorbed = sd.tsls(df, "y", "d", absorb=sets, covariates=[df.year.rename("trend") / 9], **options)
    pd.testing.assert_frame_equal(
        absorbed.tidy(), sd.tsls(df, "y", "d", covariates=dummies, **options).tidy()
    )


def test_liml_minimizes_the_anderson_rubin_ratio():
    df = panel()
    fit = sd.tsls(df, "y", "d", ["z0", "z1", "z2"], estimator="liml")
    z, both = (
        part - part.mean(axis=0) for part in (df.filter(regex="^z").to_numpy(), df[["y", "d"]].to_numpy())
    )

    def ratio(effect):
        left = both @ [1, -effect]
        return left @ left / np.linalg.lstsq(z, left)[1][0]

    np.testing.assert_allclose(ratio(fit.estimate), fit.details["kappa"])
    assert ratio(fit.estimate) < min(ratio(fit.estimate - 1e-4), ratio(fit.estimate + 1e-4))


def test_two_way_clusters_add_two_variances_and_subtract_their_cells():
    df = panel(6000)
    fit = sd.tsls(df, "y", "d", "z0", cluster=["firm", "year"])
    y, d, z = (df[name] - df[name].mean() for name in ("y", "d", "z0"))
    scores = z * (y - fit.estimate * d) / (z @ d)
    one, other, cells = (
        (scores.groupby(by).sum() ** 2).sum() for by in (df.firm, df.year, [df.firm, df.year])
    )
    np.testing.assert_allclose(fit.std_error**2, (one + other - cells) * 55 / 54 * 5999 / 5998)
    np.testing.assert_allclose(fit.details["effective_f"], fit.reduced_form.first_stage_f)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sd.cace(DATA, "y", "took", "arm"), "control="),
        (lambda: sd.cace(DATA, "y", **ROLES, propensity=0.3), "propensity="),
        (lambda: sd.cace(DATA, "y", "d", "z", cluster=["site", "village"]), "tsls takes one or two"),
        (lambda: sd.intention_to_treat(DATA, "y", "d", "z", absorb="site"), "absorb= is for"),
        (lambda: sd.analyze(DATA, "y", "d", "z", absorb="site"), "absorb= is for"),
        (lambda: sd.tsls(DATA, "y", "d", "z", bootstrap=999), "cluster="),
        (lambda: sd.tsls(DATA, "y", "d", "z", absorb="x"), "alone in a level"),
        (lambda: sd.marginal_effects(DATA, "gaps", **ROLES), "control= is for several arms"),
        (lambda: sd.effects_table(DATA, {"f": []}, **ROLES), "must be a list"),
        (lambda: sd.effects_table(DATA, ["y"], **ROLES, by="x"), "Cut it into groups"),
        (lambda: sd.effects_table(DATA, ["y"], **ROLES, lower_is_better=["yy"]), "Did you mean 'y'"),
        (lambda: sd.cace(DATA.assign(n=10**9), "y", "d", "z", counts="n", cluster="site"), "past the limit"),
        (
            lambda: sd.randomization_test(
                DATA.assign(z=DATA.z | (DATA.index == 0)), "y", "d", "z", cluster="village"
            ),
            "unclear",
        ),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_randomization_test_holds_its_size_in_eight_pairs():
    rng, village, rejected = np.random.default_rng(0), np.repeat(np.arange(16), np.arange(5, 21)), []
    for _ in range(200):
        z = 1 * (village % 2 == rng.integers(0, 2, 8)[village // 2])
        d = z * (rng.random(len(z)) < 0.6)
        df = pd.DataFrame(
            {"z": z, "d": d, "y": 2 * d + rng.normal(size=16)[village] + rng.normal(size=len(z))}
        )
        test = sd.randomization_test(df, "y", "d", "z", cluster=village, strata=village // 2, effect=2)
        rejected.append(test.p_value <= 0.05)
    low, high = test.conf_int()
    assert 0.015 < np.mean(rejected) < 0.09 and test.p_value_at(low) > 0.05 >= test.p_value_at(high + 1e-3)


def test_covariates_tighten_the_bounds():
    rng = np.random.default_rng(0)
    x, z, luck = rng.normal(size=4000), rng.integers(0, 2, 4000), rng.normal(size=4000)
    df = pd.DataFrame({"x": x, "z": z, "y": np.where(luck + 0.6 * z > -0.3, 3 * x + z - luck, np.nan)})
    plain, tight = (sd.attrition_bounds(df, "y", "z", covariates=names) for names in (None, ["x"]))
    assert tight.upper - tight.lower < 0.4 * (plain.upper - plain.lower)
    # Those whom assignment brings in have the highest outcomes given x, so the truth is the lower bound.
    assert abs(tight.lower - 1) < 3 * tight.std_errors[0]


def test_worst_case_bounds_do_not_flatten_the_plot():
    trial = sd.simulate_trial(20_000, attrition="mar", compliance=0.4, effect=0.1).assign(
        y=lambda t: (t.y > 0).where(t.y.notna())
    )
    bounds = sd.attrition_bounds(trial, "y", "d", "z")
    ax = sd.plot_bounds(bounds, sd.cace(trial, "y", "d", "z"))
    assert ax.get_xlim()[1] < bounds.related["manski"].upper and "[" in ax.get_yticklabels()[-1].get_text()


def test_the_command_writes_the_tables(tmp_path, capsys):
    DATA.rename(columns={"gaps": "50% <b>"}).to_csv(path := tmp_path / "trial.csv", index=False)
    roles = [
        "--treatment",
        "took",
        "--instrument",
        "arm",
        "--control",
        "control",
        "--cluster",
        "village",
        "--covariates",
        "x",
    ]
    target = ["--table", str(tmp_path / "main.tex"), "--design-tables"]
    assert main([str(path), "--family", "A & B=y,50% <b>", *roles, "--by", "old", *target]) == 0
    text = (tmp_path / "main.tex").read_text(encoding="utf-8")
    assert r"A \& B" in text and r"50\% \textless{}b" in text and "Panel C" in capsys.readouterr().out
    assert len(list(tmp_path.glob("main_*.tex"))) == 3
    assert main([str(path), "--outcome", "y", *roles, "--design-tables"]) == 2


def test_the_design_tables_compare_within_absorbed_effects():
    design = {"method": "tsls", "covariates": ["x"], **ROLES}
    absorbed, stratified = (
        sd.effects_table(DATA, ["gaps"], **design, **{how: "site"}) for how in ("absorb", "strata")
    )
    for name in ("balance", "attrition"):
        pd.testing.assert_frame_equal(getattr(absorbed, name)().tidy(), getattr(stratified, name)().tidy())


def test_two_way_errors_from_few_clusters_are_no_smaller_than_one_way():
    rng = np.random.default_rng(0)
    replaced = 0
    for _ in range(10):
        df = pd.DataFrame({"state": rng.integers(12, size=600), "year": rng.integers(12, size=600)})
        df = df.assign(d=df.state % 2, y=rng.normal(size=600))
        fit = sd.tsls(df, "y", "d", cluster=["state", "year"])
        d = df.d - df.d.mean()
        scores = d * (df.y - df.y.mean() - fit.estimate * d) / (d @ d)
        one_way = max((scores.groupby(by).sum() ** 2).sum() for by in (df.state, df.year))
        assert 1.05 * fit.std_error >= np.sqrt(one_way * 12 / 11 * 599 / 598)
        if "stata" in fit.related:
            replaced += 1
            assert fit.related["stata"].std_error < fit.std_error
    assert replaced
