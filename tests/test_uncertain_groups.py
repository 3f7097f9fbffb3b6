"""Groups that are recorded with errors, or predicted by a model and verified in a sample."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import super_dummy as sd

ROLES = ("y", "d", "z")
PREDICTED = {"membership": "predicted", "verified": "checked"}


def city(n=20_000, seed=0):
    """Three in ten are members, whose effect is 2. The prediction is not calibrated."""
    rng = np.random.default_rng(seed)
    member = rng.random(n) < 0.3
    df = pd.DataFrame({"member": member, "x": rng.normal(size=n), "z": rng.integers(2, size=n)})
    df["d"] = df.z * (rng.random(n) < 0.7)
    df["y"] = df.x + member + 2 * member * df.d + rng.normal(size=n)
    df["predicted"] = expit(2 * member - 1 + rng.normal(size=n))
    df["checked"] = (1.0 * df.member).where(rng.random(n) < 0.2)
    return df, rng


def kinds(fit):
    return [threat.kind for threat in fit.threats]


def assert_finds(fit, truth):
    assert np.all(np.abs(fit.estimate - truth) < 3 * fit.std_error)


@pytest.mark.parametrize("accuracy", [0.9, (0.7, 0.95), pd.Series([0.95, 0.8])])
def test_records_with_a_known_accuracy(accuracy):
    df, rng = city()
    sensitivity, specificity = np.resize(accuracy, 2)
    is_right = rng.random(len(df)) < np.where(df.member, sensitivity, specificity)
    records = pd.Series(np.where(df.member == is_right, "yes", "no"), name="record")
    w = sd.membership(records, "yes", accuracy=accuracy)
    np.testing.assert_allclose(w, sd.category_probabilities(records, accuracy=accuracy).iloc[:, 0])
    assert w.mean() == pytest.approx(0.3, abs=0.015)
    assert_finds(sd.subgroup_effect(df, *ROLES, membership=w), 2)


def test_one_accuracy_for_several_levels():
    rng = np.random.default_rng(0)
    level = rng.choice(3, 50_000, p=[0.6, 0.3, 0.1])
    records = pd.Series((level + rng.choice(3, 50_000, p=[0.8, 0.1, 0.1])) % 3, name="record")
    table = sd.category_probabilities(records, accuracy=0.8)
    np.testing.assert_allclose(table.mean(), [0.3, 0.1], atol=0.01)
    np.testing.assert_allclose(table.iloc[:, 1], sd.membership(records, 2, accuracy=0.8))


@pytest.mark.parametrize("by", ["predicted", "z", "y"])
def test_the_chance_of_being_verified_may_depend_on_what_is_seen(by):
    df, rng = city()
    df["y"] += 2 * df.predicted * df.d  # what the model read moves the effect too
    chance = np.where(df[by] > df[by].mean(), 0.3, 0.06)
    fit = sd.subgroup_effect(
        df.assign(checked=df.member.where(rng.random(len(df)) < chance)), *ROLES, **PREDICTED
    )
    assert_finds(fit, 2 + 2 * df.predicted[df.member].mean())
    assert not fit.threats


def test_true_membership_may_decide_who_is_treated():
    df, rng = city(40_000)
    df["d"] = rng.random(len(df)) < expit(2 * df.member - 1)
    df["y"] = 3 * df.member + rng.normal(size=len(df))
    fit = sd.subgroup_effect(df, "y", "d", **PREDICTED)
    assert_finds(fit, 0)
    assert_finds(fit.related["everyone_else"], 0)


def test_true_membership_may_decide_who_drops_out():
    df, rng = city(60_000)
    df["y"] = df.y.mask(rng.random(len(df)) < np.where(df.member, 0.6, 0.05))
    assert_finds(sd.subgroup_effect(df, *ROLES, **PREDICTED), 2)


def test_several_groups_with_clusters_and_weights():
    df, rng = city()
    labels = pd.Series(np.where(df.member, "a", rng.choice(["b", "c"], len(df))))
    df = df.assign(a=df.predicted, b=(1 - df.predicted) / 2, checked=labels.where(df.checked.notna()))
    design = {"cluster": np.arange(len(df)) // 10, "weights": rng.uniform(1, 3, len(df))}
    assert_finds(
        sd.subgroup_effect(df, *ROLES, membership=["a", "b"], verified="checked", **design), [2, 0, 0]
    )


@pytest.mark.parametrize("blank", [None, "unknown", "Not checked"])
def test_words_for_unchecked_rows(blank):
    df, _ = city(3000)
    words = df.checked.map({1: "yes", 0: "no"}).where(df.checked.notna(), blank)
    found, expected = (sd.subgroup_effect(one, *ROLES, **PREDICTED) for one in (df.assign(checked=words), df))
    assert found.estimate == pytest.approx(expected.estimate)


def test_everyone_verified_is_the_known_group():
    df, _ = city(3000)
    found = sd.subgroup_effect(df, *ROLES, membership="predicted", verified="member")
    assert found.estimate == pytest.approx(sd.subgroup_effect(df, *ROLES, membership="member").estimate)


def test_a_column_that_is_not_the_truth_is_refused():
    df, _ = city(3000)
    for column in (df.checked.notna(), df.checked.fillna(0)):
        with pytest.raises(ValueError, match="is never missing"):
            sd.subgroup_effect(df.assign(checked=column), *ROLES, **PREDICTED)
    with pytest.raises(ValueError, match="reindex"):
        sd.subgroup_effect(df, *ROLES, membership="predicted", verified=df.checked.dropna())


@pytest.mark.parametrize(
    "change, kind",
    [
        (lambda t: {"checked": t.checked.where(t.predicted > 0.4)}, "never_verified"),
        (lambda t: {"checked": t.checked.where(t.y > 0.5)}, "never_verified"),
        (lambda t: {"predicted": t.checked.fillna(1.0 * (t.predicted > 0.5))}, "corrected_prediction"),
        (lambda t: {"checked": 1 - t.checked}, "reversed_prediction"),
    ],
)
def test_checks_that_cannot_correct_the_prediction_are_threats(change, kind):
    df, _ = city(5000)
    assert kind in kinds(sd.subgroup_effect(df.assign(**change(df)), *ROLES, **PREDICTED))


@pytest.mark.parametrize("by_membership", [False, True])
def test_censoring_is_a_threat_only_where_membership_decides_it(by_membership):
    df, rng = city()
    time = rng.exponential(np.where(df.member, 0.3, 2))
    end = rng.exponential(np.where(df.member & by_membership, 0.7, 2))
    df = df.assign(y=np.minimum(time, end), event=time <= end)
    fit = sd.subgroup_effect(df, *ROLES, **PREDICTED, event="event", horizon=1)
    assert ("loss_by_membership" in kinds(fit)) == by_membership


def test_a_covariate_that_only_differs_between_the_groups_is_no_threat_to_unmixing():
    "The check is a test at 1%, so one draw in a hundred would fail this."
    df, rng = city(100_000)
    signal = rng.normal(size=len(df)) + 2 * df.member
    df = df.assign(predicted=expit(2 * signal - 2 + np.log(3 / 7)), x=df.x + df.member)
    df["y"] += df.x * df.d
    fit = sd.subgroup_effect(df, *ROLES, membership="predicted", covariates=["x"])
    assert_finds(fit, 3)
    assert not fit.threats


def test_members_may_drop_out_with_their_treatment_unknown():
    df, rng = city(40_000)
    df.loc[rng.random(len(df)) < 0.1 + 0.4 * df.member * df.z, ["y", "d"]] = np.nan
    assert_finds(sd.subgroup_effect(df, *ROLES, **PREDICTED), 2)


def test_members_who_drop_out_of_pairs_are_a_threat():
    df, rng = city(6000)
    df = df.sort_values("z").assign(pair=lambda t: t.groupby("z").cumcount())
    df["y"] = df.y.mask(rng.random(len(df)) < 0.1 + 0.4 * df.member)
    assert "loss_by_membership" in kinds(sd.subgroup_effect(df, *ROLES, **PREDICTED, strata="pair"))


@pytest.mark.parametrize("lost", [0, 0.35])
def test_a_group_in_blocks_of_four_keeps_its_whole_effect(lost):
    df, rng = city(12_000)
    df = df.assign(z=np.arange(len(df)) % 2, block=np.arange(len(df)) // 4)
    df["d"] = df.z * (rng.random(len(df)) < 0.7)
    df["y"] = df.d * (1 + 2 * df.member) + df.member + rng.normal(0, 0.2, len(df))
    df["y"] = df.y.mask(rng.random(len(df)) < lost * df.member * df.z)
    assert_finds(sd.subgroup_effect(df, *ROLES, membership="member", strata="block"), 3)
