"""Explanations, new populations, rules and their proof, and experiments that are watched daily."""

import subprocess
import sys
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import super_dummy as sd
from super_dummy.report.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROLES, NAMES = ("y", "d", "z"), ["x", "flag", "noise", "coin", "site"]


def study(seed, n=3000):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.normal(size=n), "noise": rng.normal(size=n), "z": rng.integers(2, size=n)})
    df = df.assign(flag=rng.random(n) < 0.5, coin=rng.integers(2, size=n), site=rng.choice(list("pqr"), n))
    df["d"] = df.z * (rng.random(n) < 0.7)
    y = df.d * (0.7 * df.x + 1.2 * df.flag - 0.4) + df.noise + df.coin + rng.normal(size=n)
    return df.assign(y=y.mask(rng.random(n) < 0.1), noise=df.noise.mask(rng.random(n) < 0.05))


def arms(seed, n=4000):
    df, rng = study(seed, n), np.random.default_rng([seed, 1])
    arm = rng.choice(["none", "a", "b"], n)
    took = np.where(rng.random(n) < 0.8, arm, "none")
    return df.assign(z=arm, d=took, y=(took == "a") * df.x - (took == "b") * df.x + rng.normal(size=n))


FIRST, LATER = study(0), study(1)


@pytest.fixture(scope="module")
def forest():
    return sd.TransformedOutcomeForest(300).fit(FIRST[NAMES].assign(same=1), FIRST.y, FIRST.d, FIRST.z)


@pytest.fixture(scope="module")
def several():
    df = arms(0)
    return sd.TransformedOutcomeForest(100).fit(df[NAMES], df.y, df.d, df.z, control="none")


def test_explanations_add_up_whoever_else_is_explained(forest):
    why = forest.explain(LATER[:40])
    np.testing.assert_allclose(why.sum(axis=1) + why.attrs["baseline"], forest.predict(LATER[:40]), atol=1e-9)
    for person in (LATER.iloc[7], LATER.iloc[7].to_dict(), LATER[7:8]):
        np.testing.assert_allclose(forest.explain(person).iloc[0], why.iloc[7], atol=1e-9)
        ax = sd.plot_explanation(forest.explain(person), person, top=3, ax=Figure().subplots())
        assert len(ax.get_yticklabels()) == 4
    assert not why.same.any()


@pytest.mark.parametrize(
    "kind", [sd.InstrumentalForest(60), sd.TransformedOutcomeForest(60, alpha=1, beta=0)]
)
@pytest.mark.parametrize("width", [1, 2])
def test_other_forests_explain_a_matrix(kind, width):
    X = FIRST[["x", "noise"]].to_numpy()[:, :width]
    why = kind.fit(X, FIRST.y, FIRST.d, FIRST.z).explain(X[:9])
    np.testing.assert_allclose(why.sum(axis=1) + why.attrs["baseline"], kind.predict(X[:9]), atol=1e-9)


def test_what_only_moves_the_outcome_gets_little_weight(forest):
    for weights in (forest.variable_importance(), forest.explain(LATER[:200]).abs().mean()):
        assert weights[["noise", "coin", "site"]].max() < weights[["x", "flag"]].min() / 5


def test_the_study_as_a_population_is_the_study(forest):
    same, own = forest.average_effect(population=FIRST), forest.average_effect()
    assert abs(same.estimate - own.estimate) < 0.2 * own.std_error and not same.threats
    assert same.std_error == pytest.approx(own.std_error, rel=0.1)
    assert forest.average_effect(population=FIRST[::-1]).estimate == pytest.approx(same.estimate)


@pytest.mark.parametrize("change", [{"site": "s"}, {"x": np.nan}, {"x": lambda t: t.x + 5}])
def test_strangers_are_named(forest, change):
    threats = forest.average_effect(population=LATER.assign(**change)).threats
    assert any(threat.kind == "strangers" and repr(*change) in threat for threat in threats)


def test_a_lacking_covariate_is_named(forest):
    df = LATER.drop(columns="flag")
    for ask in (
        lambda: forest.average_effect(population=df),
        lambda: forest.explain(df),
        lambda: sd.evaluate(df, *ROLES, scores={"ours": forest}),
    ):
        with pytest.raises(ValueError, match="lacks the covariates 'flag'"):
            ask()


def test_a_rule_for_everybody_gains_the_intention_to_treat():
    fit = sd.evaluate(
        LATER, *ROLES, rules={"all": True, "half": np.full(3000, 0.5), "none": False}, covariates=NAMES
    )
    offer = sd.intention_to_treat(LATER, *ROLES, covariates=NAMES)
    np.testing.assert_allclose(
        [fit.estimate, fit.std_error], np.outer([offer.estimate, offer.std_error], [1, 0.5, 0]), rtol=0.01
    )


def test_a_rule_is_the_same_in_any_form_and_order():
    df, mask = LATER.assign(word=np.where(LATER.x > 0, "yes", "no")), LATER.x > 0
    rules = {"a": mask, "b": mask.tolist(), "c": "x > 0", "d": "word", "e": mask[::-1], "f": 1 * mask}
    fit = sd.evaluate(df, *ROLES, rules=rules)
    assert np.ptp(fit.values) == 0 and not fit.related["differences"].std_error.any()
    assert sd.evaluate(df[::-1], *ROLES, rules={"a": mask}).estimate == pytest.approx(fit.values[0])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"rules": {"r": [True] * 5}}, "3,000 values"),
        ({"rules": {"r": LATER.y > 0}}, "depends on 'y'"),
        ({"scores": {"r": LATER.y.fillna(0)}}, "depends on 'y'"),
        ({"rules": {"r": "x"}}, "probability"),
        ({"scores": {"r": "noise"}}, "is missing in row"),
        ({"rules": {"r": "flg"}}, "Did you mean 'flag'"),
        ({"rules": {"r": True}, "cost": [1, 2]}, "cost must be one column"),
        ({}, "either rules= or scores="),
    ],
)
def test_a_bad_rule_is_refused(given, words):
    with pytest.raises(ValueError, match=words):
        sd.evaluate(LATER, *ROLES, **given)


@pytest.mark.parametrize("rows", [FIRST[::-1], pd.concat([FIRST[:900], LATER], ignore_index=True)])
def test_a_model_is_not_judged_on_its_own_rows(forest, rows):
    for given in ({"rules": {"ours": forest.policy_tree()}}, {"scores": {"ours": forest}}):
        with pytest.raises(ValueError, match="learned from these rows"):
            sd.evaluate(rows, *ROLES, **given)


def test_a_difference_on_few_rows_widens_no_other():
    fit = sd.evaluate(LATER, *ROLES, rules={"all": True, "p": "x > 0.003", "q": "x > 0"})
    alone = sd.evaluate(LATER, *ROLES, rules={"all": True, "q": "x > 0"})
    np.testing.assert_allclose(
        fit.related["differences"].tidy().loc["all − q"], alone.related["differences"].tidy().iloc[0]
    )


def test_a_policy_brings_its_direction():
    policy = (
        sd.InstrumentalForest(50)
        .fit(FIRST[NAMES], -FIRST.y, FIRST.d, FIRST.z)
        .policy_tree(lower_is_better=True)
    )
    assert sd.evaluate(LATER.assign(y=-LATER.y), *ROLES, rules={"ours": policy}).conf_int()[0] > 0


def test_arms_take_a_forest_and_one_arm_takes_any_rule(several):
    later = arms(1)
    assert abs(sd.evaluate(later, *ROLES, control="none", rules={"ours": several}).estimate - 0.64) < 0.15
    two = later[later.z != "b"]
    for given in ({"rules": {"r": "x > 0"}}, {"scores": {"r": "x"}}):
        plain = sd.evaluate(two.assign(z=two.z == "a", d=two.d == "a"), *ROLES, **given)
        np.testing.assert_allclose(
            sd.evaluate(later, *ROLES, control="none", subset="z != 'b'", **given).tidy(),
            plain.tidy(),
            rtol=1e-6,
        )


def test_a_missing_denominator_is_a_missing_outcome():
    df = LATER.dropna(subset="y").assign(views=lambda t: (1 + t.coin).mask(t.x > 1))
    assert "missing at random" in sd.effects_table(df, ["y"], "z", denominators={"y": "views"}).notes[0]


def test_a_plain_array_is_taken_on_trust_and_the_result_says_so(forest):
    assumed = "'ours' to have been made without these rows' outcomes"
    for given in ({"rules": {"ours": forest.predict(FIRST) > 0}}, {"scores": {"ours": forest.predict()}}):
        assert any(assumed in note for note in sd.evaluate(FIRST, *ROLES, **given).notes)
    checked = sd.evaluate(LATER, *ROLES, rules={"ours": forest, "everybody": True})
    assert not any("these rows' outcomes" in note for note in checked.notes)
    fixed = {
        "true": 0.7 * FIRST.x + 1.2 * FIRST.flag > 0.4,
        "flag": FIRST.flag,
        "both": FIRST.flag & (FIRST.x > 0),
    }
    assert (sd.evaluate(FIRST, *ROLES, rules=fixed).estimate > 0).all()


def test_the_end_groups_do_not_hang_on_the_seed(forest):
    other = sd.TransformedOutcomeForest(300, random_state=5).fit(FIRST[NAMES], FIRST.y, FIRST.d, FIRST.z)
    ours, theirs = forest.group_profile(), other.sorted_effects().tables["covariate_means"]
    assert set(ours.index[:2]) == {"x", "flag"}
    np.testing.assert_allclose(ours.in_sd[:2], theirs.in_sd[ours.index[:2]], atol=0.2)


def test_a_cost_for_each_person_steers_the_rule(forest):
    cost = np.where(FIRST.site == "p", 9.0, -9.0)
    assert (forest.policy_tree(1, cost=cost).predict(LATER) == (LATER.site != "p")).all()
    assert ((forest.predict_gain(cost=cost) > 0) == (cost < 0)).all()
    assert forest.ranking_curve(per="offer", cost=cost).tests["area"].p_value < 1e-6
    np.testing.assert_allclose(
        forest.policy_tree(cost=np.full(3000, 0.3)).value.values, forest.policy_tree(cost=0.3).value.values
    )


def test_a_policy_chooses_among_arms(several, tmp_path):
    later, policy = arms(1), several.policy_tree(1)
    assert (policy.predict(later) == np.where(later.x > 0, "a", "b")).mean() > 0.9
    fit = sd.evaluate(
        later,
        *ROLES,
        control="none",
        rules={"ours": policy, "b": "b", "wrong": np.where(later.x > 0, "b", "a")},
    )
    assert (abs(fit.estimate - [0.64, 0, -0.64]) < 3 * fit.std_error).all()
    assert (several.policy_tree(budget=0.3).predict(arms(0)) != "none").mean() <= 0.3
    several.save(tmp_path / "arms.forest", rows=True)
    assert sd.load(tmp_path / "arms.forest").policy_tree(1).rules.equals(policy.rules)
    why = several.explain(later[:3])
    assert list(why.columns.unique(0)) == list(why.attrs["baselines"]) == ["a", "b"]
    assert why["b"].equals(several.arms_["b"].explain(later[:3]))
    assert several.average_effect(population=later[later.x > 0]).estimate.round().tolist() == [1, -1]


PROGRAM = """
import pandas as pd, super_dummy as sd
from fastcore.test import test_fail
forest, policy = sd.load("own.forest"), sd.load("own.policy")
first, later = pd.read_csv("first.csv"), pd.read_csv("later.csv")
print(forest.explain(later[:1]).x[0], forest.variable_importance().x, forest.group_profile(later).in_sd.x)
print(*sd.evaluate(later, "y", "d", "z", rules={"tree": policy, "forest": forest}).values)
for model in (policy, forest):
    test_fail(lambda: sd.evaluate(first, "y", "d", "z", rules={"ours": model}), contains="learned from")
for ask in (forest.policy_tree, forest.group_profile, lambda: forest.average_effect(population=later)):
    test_fail(ask, contains="rows=True")
"""


def test_it_all_works_from_files_in_another_process(forest, tmp_path):
    forest.save(tmp_path / "own.forest")
    (policy := forest.policy_tree()).save(tmp_path / "own.policy")
    FIRST.to_csv(tmp_path / "first.csv"), LATER.to_csv(tmp_path / "later.csv")
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    here = [
        forest.explain(LATER[:1]).x[0],
        forest.variable_importance().x,
        forest.group_profile(LATER).in_sd.x,
    ]
    here += list(sd.evaluate(LATER, *ROLES, rules={"tree": policy, "forest": forest}).values)
    np.testing.assert_allclose(list(map(float, done.stdout.split())), here, rtol=1e-6)
    assert (tmp_path / "own.policy").stat().st_size < 10_000


@pytest.mark.parametrize("scale", ["difference", "lift"])
def test_a_table_holds_at_every_look_as_its_results_do(scale):
    df = LATER.assign(y=LATER.y + 5, views=LATER.coin + 1)
    fits = {"a": sd.cace(df, *ROLES, scale=scale), "b": sd.cace(df, *ROLES, scale=scale, denominator="views")}
    table = sd.effects_table(
        df.assign(y2=df.y), ["y", "y2"], "d", "z", scale=scale, planned=9000, denominators={"y2": "views"}
    )
    expected, columns = (
        pd.concat(fit.tidy(planned=9000) for fit in fits.values()),
        ["estimate", "conf_low", "conf_high", "p_value"],
    )
    np.testing.assert_allclose(table.tidy()[columns], expected[columns], rtol=1e-6)
    np.testing.assert_allclose(sd.compare(fits, planned=9000).tidy()[columns], expected[columns])
    widths = [np.ptp(fits["a"].conf_int(planned=n)) for n in (None, 3000, 300, 30_000)]
    assert widths[0] < widths[1] < min(widths[2:])


def test_a_ratio_metric_is_the_weighted_rate_and_is_named(tmp_path, capsys):
    df = LATER.dropna(subset="y").assign(views=lambda t: 1 + t.coin + t.flag, user=lambda t: t.index)
    fit = sd.intention_to_treat(df, "y", instrument="z", denominator="views")
    same = sd.cace(df.eval("rate = y / views"), "rate", "z", weights="views")
    np.testing.assert_allclose([fit.estimate, fit.std_error], [same.estimate, same.std_error], rtol=0.01)
    df.to_csv(path := tmp_path / "users.csv")
    assert main([str(path), "--outcome", "y", "--treatment", "z", "--denominator", "views"]) == 0
    assert "'y' per 'views'" in capsys.readouterr().out and "'y' per 'views'" in fit.estimand


def priced(n=1500, seed=0):
    """An effect of `x`, more compliance where `w` is high, and rows whose labels are in no order."""
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.normal(size=n), "w": rng.random(n), "price": rng.uniform(0, 1, n)})
    df["z"] = rng.integers(2, size=n)
    df["d"] = df.z * (rng.random(n) < df.w)
    df["y"] = df.d * (1 + df.x) + rng.normal(size=n) / 2
    return df.sample(frac=1, random_state=0)


PRICED = ["x", "w", "price"]


@pytest.fixture(scope="module")
def on_a_subset():
    df = priced()
    return sd.TransformedOutcomeForest(60).fit(df[PRICED], df.y, df.d, df.z, subset=df.x > -1), df


def test_a_cost_by_name_covers_the_rows_outside_the_study(on_a_subset, tmp_path):
    forest, df = on_a_subset
    forest.save(tmp_path / "f", rows=True)
    for one in forest, sd.load(tmp_path / "f"):
        np.testing.assert_allclose(
            one.predict_gain(cost="price"), forest.predict_gain(cost=df.price.sort_index())
        )


def test_values_in_another_order_find_their_rows_without_a_frame():
    df = priced()
    mask, price = (df.x > 0).sort_index(), df.price.sort_index()
    for X in df.x, df[["x"]].to_numpy():
        forest = sd.TransformedOutcomeForest(40).fit(X, df.y, df.d, df.z)
        assert forest.average_effect(subset=mask).estimate == pytest.approx(1.8, abs=0.3)
        np.testing.assert_array_equal(
            forest.predict_gain(cost=price), forest.predict_gain(cost=df.price.to_numpy())
        )
        by_position = forest.predict_gain(X, cost=df.price.to_numpy())
        np.testing.assert_array_equal(forest.predict_gain(X, cost=df.price), by_position)
    bare = sd.TransformedOutcomeForest(40).fit(*(df[part].to_numpy() for part in (["x"], "y", "d", "z")))
    with pytest.raises(ValueError, match="to_numpy"):
        bare.average_effect(subset=df.x > 0)


def test_a_forests_own_priorities_keep_their_meaning(on_a_subset):
    forest, _ = on_a_subset

    def area(*priorities, **options):
        return forest.ranking_curve(*priorities, per="offer", **options).estimate["AUTOC"]

    for options in {}, {"cost": 0.7}, {"cost": "price"}, {"lower_is_better": True, "cost": -1}:
        assert area(forest.predict_gain(**options), **options) == pytest.approx(area(**options))
    assert 0 < area(forest.predict()) < area()
    assert area(-forest.predict_gain()) < 0
    assert 0 < area(forest.predict() > 1) < area(forest.predict())


def test_nothing_is_ranked_by_the_outcome_or_projected_on_it(on_a_subset):
    forest, df = on_a_subset
    for column in df.y, df.y.to_numpy(), df.d:
        for ask in forest.ranking_curve, forest.best_linear_projection:
            with pytest.raises(ValueError, match="depends on"):
                ask(column)


@pytest.mark.parametrize("control", [False, True])
def test_a_lottery_gains_its_share_of_the_offer(control):
    df = priced()
    roles = {"outcome": "y", "treatment": "d", "instrument": "z"}
    if control:
        df, roles = df.assign(z=np.where(df.z, "letter", "none")), roles | {"control": "none"}
    rules = {"all": True, "number": 0.3, "column": np.full(len(df), 0.3)}
    found = sd.evaluate(df, **roles, rules=rules).estimate
    assert found.tolist() == pytest.approx(
        sd.intention_to_treat(df, **roles).estimate * np.array([1, 0.3, 0.3])
    )


def test_an_arm_that_lowers_the_treatment_keeps_its_own_gain(tmp_path):
    def warned(seed, n=2000):
        """A letter stops six in ten from smoking, which costs each 2. So it gains 1.2."""
        rng = np.random.default_rng(seed)
        df = pd.DataFrame({"x": rng.normal(size=n), "arm": rng.choice(["none", "letter"], n)})
        df["smokes"] = rng.random(n) < np.where(df.arm == "letter", 0.2, 0.8)
        return df.assign(y=rng.normal(size=n) - 2 * df.smokes)

    df = warned(0)
    forest = sd.TransformedOutcomeForest(40).fit(df[["x"]], df.y, df.smokes, df.arm, control="none")
    forest.save(tmp_path / "f")
    policy, loaded = forest.policy_tree(1), sd.load(tmp_path / "f")
    rules = {"label": "letter", "policy": policy, "forest": forest, "loaded": loaded}
    found = sd.evaluate(warned(1), "y", "smokes", "arm", rules=rules)
    assert found.estimate.tolist() == pytest.approx([1.2] * 4, abs=0.2)
    for one in forest, loaded:
        assert one.arms_["letter"].predict_gain(df).mean() == pytest.approx(1.2, abs=0.2)


def test_a_policy_is_judged_at_its_own_cost(on_a_subset, tmp_path):
    forest, df = on_a_subset
    later = priced(seed=1)

    def gain(*policies, **options):
        rules = {str(k): policy for k, policy in enumerate(policies)}
        return sd.evaluate(later, "y", "d", "z", rules=rules, **options).estimate

    for cost in 1.0, "price":
        forest.policy_tree(cost=cost).save(tmp_path / "p")
        policy = sd.load(tmp_path / "p")
        assert gain(policy) == gain(policy, cost=cost) < gain(policy, cost=0)
    for policies in [forest.policy_tree(cost=df.price)], [policy, forest.policy_tree(cost=2)]:
        with pytest.raises(ValueError, match="as cost="):
            gain(*policies)


def test_new_rows_go_where_the_printed_rule_says(on_a_subset):
    forest, df = on_a_subset
    new = priced(50_000, seed=2)
    policy = forest.policy_tree(cost=1)
    assert len(policy.rules) > 1
    for rule, treat in policy.rules.treat.items():
        assert (policy.predict(new.query(rule.replace("≤", "<="))) == treat).all()
    tree = sd.CausalTree(max_depth=1, folds=None).fit(df[["x"]], df.y, df.d, df.z)
    assert set(tree.apply(new.query(tree.tidy().condition[1].replace("≤", "<=")))) == {1}


def test_every_prediction_takes_a_dask_frame(on_a_subset, tmp_path):
    forest, df = on_a_subset
    X, arm = df[PRICED], np.where(df.z, np.where(df.w > df.price, "a", "b"), "none")
    forest.save(tmp_path / "f")
    arms = sd.TransformedOutcomeForest(40).fit(X[["x"]], df.y, df.d, arm, control="none")
    survival = sd.SurvivalForest(20).fit(X, np.exp(df.y), (df.w < 0.8).to_numpy())
    classes = sd.ProbabilityForest(20).fit(X, np.where(df.y > 0, "high", "low"))
    tree = sd.CausalTree().fit(X, df.y, df.d, df.z)
    predictions = [
        forest.predict_robust,
        forest.quantile_effects,
        lambda X: forest.predict_gain(X, cost="price", lower_is_better=True),
        lambda X: forest.predict_gain(X, cost=2 * X.price),
        sd.load(tmp_path / "f").predict_gain,
        forest.policy_tree(cost=1).predict,
        arms.predict,
        arms.predict_interval,
        arms.policy_tree().predict,
        partial(survival.predict_survival, times=[1, 2]),
        partial(survival.survival_interval, times=1),
        classes.predict,
        classes.predict_proba,
        partial(sd.QuantileForest(20).fit(X, df.y).predict, quantiles=[0.2, 0.8]),
        tree.predict,
        tree.predict_interval,
    ]
    new = X.sort_index().head(30).set_axis(range(100, 130))
    for predict in predictions:
        found, expected = predict(dd.from_pandas(new, 2)).compute(), pd.DataFrame(predict(new))
        assert found.index.equals(new.index)
        found = pd.DataFrame(found).set_axis(expected.index).set_axis(expected.columns, axis=1)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_a_frame_in_the_wrong_place_is_named(on_a_subset):
    forest, df = on_a_subset
    calls = {
        "population=": forest.average_effect,
        "X=": partial(forest.partial_dependence, "x"),
        "another fitted forest": forest.merge,
        "file's name": forest.save,
        "not a DataFrame": sd.load,
        "takes names": lambda frame: forest.policy_tree(covariates=frame),
    }
    for words, call in calls.items():
        with pytest.raises(ValueError, match=words):
            call(df)


def test_what_was_spent_is_no_cost_of_treating(on_a_subset):
    forest, df = on_a_subset
    for spent in df.price * df.d, df.price * df.z:
        with pytest.raises(ValueError, match="what was spent"):
            sd.evaluate(df, "y", "d", "z", rules={"all": True}, cost=spent)
        with pytest.raises(ValueError, match="what was spent"):
            forest.policy_tree(cost=spent)
    assert forest.policy_tree(cost=df.price * (df.w > 0.9)).rules.treat.any()


def test_a_rule_on_a_duration_is_in_days():
    df = priced()
    X = pd.DataFrame({"tenure": pd.to_timedelta((500 + 100 * df.x).round(), "D")})
    forest = sd.TransformedOutcomeForest(40).fit(X, df.y, df.d, df.z)
    policy = forest.policy_tree(1, cost=1)
    cut = pd.Timedelta(policy.rules.index[0].removeprefix("tenure ≤ "))
    assert abs(cut.days - 500) < 50 and (policy.predict(X) == (X.tenure > cut)).all()
    assert forest.partial_dependence("tenure").index.dtype.kind == "m"
    assert np.isfinite(forest.predict({"tenure": None})).all()


def test_a_policy_knows_the_long_data_that_chose_it():
    df = priced().rename_axis("id").reset_index()
    long = pd.concat([df.assign(week=1, y=df.y / 2), df.assign(week=2)], ignore_index=True)
    forest = sd.TransformedOutcomeForest(40).fit(
        long[PRICED], long.y, long.d, long.z, subject=long.id, visit=long.week
    )
    with pytest.raises(ValueError, match="flatter"):
        sd.evaluate(long, "y", "d", "z", subject="id", visit="week", rules={"own": forest.policy_tree()})


def test_a_covariate_that_was_left_out_is_named_in_any_argument(forest):
    for ask in forest.ranking_curve, forest.best_linear_projection, lambda c: forest.policy_tree(cost=c):
        with pytest.raises(ValueError, match="'same' is constant or a copy"):
            ask("same")


def test_a_forest_with_no_covariates_has_nothing_to_explain():
    X = FIRST.assign(same=1)[["same"]]
    blind = sd.CausalForest(40).fit(X, FIRST.y, FIRST.z)
    why = blind.explain(X[:3])
    assert why.same.tolist() == [0, 0, 0] and blind.variable_importance().tolist() == [0]
    assert why.attrs["baseline"] == pytest.approx(blind.predict(X[:1])[0])


def test_only_a_risk_must_say_which_way_is_better_for_a_dose():
    df = priced(400)
    roles, ending = (
        (df[["x"]], np.exp(df.y / 2), df.d * (1 + df.w), df.z),
        {"event": df.price < 0.8, "horizon": 2},
    )
    mean_time = sd.InstrumentalForest(40).fit(*roles, **ending, measure="restricted_mean")
    np.testing.assert_array_equal(mean_time.predict_gain(), mean_time.predict_gain(lower_is_better=False))
    with pytest.raises(ValueError, match="lower_is_better"):
        sd.InstrumentalForest(40).fit(*roles, **ending, measure="risk").predict_gain()
