"""A study in a Dask frame gives the answer that it gives in memory, or is refused by name."""

import json
import os
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from scipy.special import expit

import super_dummy as sd
from super_dummy.report.cli import main

X = ["x0", "x1", "x2"]
DESIGNS = {
    "plain": ({}, {}),
    "weights": ({"weighted": True}, {"weights": "weight"}),
    "strata": ({"strata": 4}, {"strata": "stratum"}),
    "clusters": ({"clusters": 800}, {"cluster": "cluster"}),
    "missing": ({"attrition": "mar"}, {}),
    "known propensity": ({"propensity": 0.3}, {"propensity": 0.3}),
    "a column of propensities": ({"propensity": lambda x: expit(x.x1)}, {"propensity": "p"}),
}


@pytest.fixture(autouse=True)
def never_collected(monkeypatch):
    """These frames are small, and are to be summed as large ones are."""
    monkeypatch.setattr("super_dummy.files.frames.MOST_COLLECTED", 0)
    monkeypatch.setattr("super_dummy.scores.partitions.chunks.SAMPLE_ROWS", 16_000)
    monkeypatch.setattr("super_dummy.forest.partitioned._MOST_ROWS", 2400)


def by_day(n=8000, **design):
    """The partitions differ, and clusters span them."""
    trial = sd.simulate_trial(n, **design).sort_values("x0", ignore_index=True)
    trial = trial.assign(p=expit(trial.x1), y2=(trial.x2 + trial.d > 1) * 1.0)
    return trial, dd.from_pandas(trial, npartitions=5)


@pytest.mark.parametrize("design, roles", DESIGNS.values(), ids=DESIGNS)
def test_the_answer_is_the_same_where_nothing_is_learned(design, roles):
    whole, parted = (sd.cace(data, "y", "d", "z", **roles) for data in by_day(**design))
    within = 1e-5 if roles.get("propensity") == "p" else 1e-9  # such propensities are merged on a grid
    assert parted.estimate == pytest.approx(whole.estimate, rel=within)
    assert parted.std_error == pytest.approx(whole.std_error, rel=1e-3)
    assert set(parted.related) == set(whole.related) and set(parted.tests) == set(whole.tests)
    assert (parted.n_obs, parted.n_missing, parted.estimand) == (whole.n_obs, whole.n_missing, whole.estimand)
    for name in ("intention_to_treat", "first_stage", "control_mean", "treated_mean"):
        assert parted.related[name].estimate == pytest.approx(
            whole.related[name].estimate, rel=within, abs=within
        )


@pytest.mark.parametrize("design", [{"attrition": "mar"}, {"propensity": lambda x: expit(x.x0)}])
def test_what_is_learned_agrees_within_a_standard_error(design):
    whole, parted = (sd.cace(data, "y", "d", "z", covariates=X) for data in by_day(20_000, **design))
    assert abs(parted.estimate - whole.estimate) < 0.6 * whole.std_error
    assert parted.std_error == pytest.approx(whole.std_error, rel=0.1)


def test_intention_to_treat_and_the_table_agree():
    both = by_day(strata=3)
    whole, parted = (sd.intention_to_treat(data, "y", "z", strata="stratum") for data in both)
    assert parted.estimate == pytest.approx(whole.estimate) and parted.estimand == whole.estimand
    whole, parted = (sd.effects_table(data, ["y", "y2"], "d", "z", strata="stratum").tidy() for data in both)
    shared = [name for name in parted.select_dtypes("number") if "p_" not in name]
    pd.testing.assert_frame_equal(parted[shared], whole[shared], rtol=2e-3, check_dtype=False)


@pytest.mark.parametrize("roles", [{}, {"cluster": "cluster", "weights": "weight", "strata": "stratum"}])
def test_two_stage_least_squares_is_exact(roles):
    both = by_day(clusters=800, weighted=True, strata=3, attrition="mar")
    whole, parted = (sd.tsls(data, "y", "d", "z", covariates=X, **roles) for data in both)
    assert (parted.estimate, parted.n_obs) == pytest.approx((whole.estimate, whole.n_obs), rel=1e-9)
    assert parted.std_error == pytest.approx(whole.std_error, rel=0.005)


@pytest.mark.parametrize("call", [sd.cace, sd.tsls])
@pytest.mark.parametrize("roles", [{}, {"cluster": "cluster", "covariates": X}])
def test_rows_sorted_by_arm_and_empty_partitions_change_nothing(call, roles):
    trial = by_day(clusters=800, attrition="mar")[0].sample(frac=1, random_state=0)
    trial = trial.sort_values(
        "z", kind="stable", ignore_index=True
    )  # so the rows dropped are random controls
    ddf = dd.from_pandas(trial.assign(keep=trial.index >= 2000), npartitions=8)
    whole, parted = (call(data, "y", "d", "z", **roles) for data in (trial[2000:], ddf[ddf.keep]))
    assert abs(parted.estimate - whole.estimate) < (0.6 if roles else 1e-9) * whole.std_error


@pytest.mark.parametrize(
    "propensity",
    [
        lambda x: 0.5 * (x.x1 < 0.8),
        lambda x: np.where(x.x1 < -1, 1, 0.5),
        lambda x: 0.5 * (abs(x.x1 - 0.5) > 0.3),
        lambda x: 0.5 * ((x.x1 < 0) | (x.x2 < 0)),
    ],
    ids=["top", "bottom", "middle", "quadrant"],
)
def test_a_range_with_one_arm_is_left_out_as_in_memory(propensity):
    trial, ddf = by_day(propensity=propensity, effect=lambda x: 1 + x.x1)
    both_arms = trial[(trial.propensity > 0) & (trial.propensity < 1)]
    whole, parted = (sd.cace(data, "y", "d", "z", covariates=X) for data in (trial, ddf))
    for found in (whole, parted):
        assert found.n_used == pytest.approx(len(both_arms), rel=0.03) and "overlap" in str(found.estimand)
        assert abs(found.estimate - both_arms.tau.mean()) < 3 * found.std_error
    assert abs(parted.estimate - whole.estimate) < 0.6 * whole.std_error


def test_a_later_covariate_and_unequal_response_are_flagged_as_in_memory():
    trial = by_day()[0]
    noise = np.random.default_rng(0).normal(size=(2, len(trial)))
    moved = trial.assign(x2=trial.d + noise[0], y=trial.y.mask(noise[1] > 1.5 - trial.z / 2))
    calm = trial.assign(y=trial.y.mask(noise[1] > 1))
    for study, expected in [(moved, {"after_assignment", "unequal_response"}), (calm, set())]:
        ddf = dd.from_pandas(study, npartitions=3)
        for call in (sd.cace, sd.intention_to_treat):
            found = call(ddf, "y", "d", "z", covariates=X, randomized=True).threats
            assert {threat.kind for threat in found} - {"assumptions_disagree"} == expected
        notes = " ".join(sd.effects_table(ddf, ["y"], "d", "z", covariates=X, randomized=True).notes)
        assert ("measured afterwards" in notes) == bool(expected)


def test_a_covariate_that_fixes_assignment_is_refused_by_partition():
    with pytest.raises(ValueError, match="No rows have overlap"):
        sd.cace(by_day(propensity=lambda x: 1.0 * (x.x1 > 0))[1], "y", "d", "z", covariates=X)


@pytest.mark.parametrize("option", [{"subset": "x1 > 0"}, {"threshold": 0.5}, {"auxiliary": "x1"}])
def test_what_cannot_be_done_by_partition_is_refused_by_name(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}= cannot be done by partition"):
        sd.cace(by_day(500)[1], "y", "d", "z", **option)


def test_a_confounder_of_many_levels_is_strata_or_is_refused():
    rng = np.random.default_rng(0)
    site = rng.integers(80, size=16_000)
    level = rng.uniform(-1, 1, 80)[site]
    df = pd.DataFrame({"site": [f"h{k}" for k in site], "d": rng.random(len(site)) < expit(level)})
    ddf = dd.from_pandas(df.assign(y=df.d + 2 * level + rng.normal(size=len(df))), npartitions=4)
    fit = sd.cace(ddf, "y", "d", covariates=["site"])
    assert fit.estimate == pytest.approx(
        sd.cace(ddf.compute(), "y", "d", covariates=["site"]).estimate, abs=0.002
    )
    assert abs(fit.estimate - 1) < 0.06
    with pytest.raises(ValueError, match="many levels"):
        sd.cace(ddf.partitions[0].head(600, compute=False), "y", "d", covariates=["site"], randomized=False)


def test_a_fraction_among_the_ids_splits_no_cluster():
    trial = by_day(clusters=400)[0]
    trial["cluster"] = trial.cluster.mask(trial.index == 0, 0.5)
    whole, parted = (
        sd.tsls(data, "y", "d", "z", cluster="cluster") for data in (trial, dd.from_pandas(trial, 5))
    )
    assert parted.details["n_clusters"] == whole.details["n_clusters"]


@pytest.mark.parametrize("roles", [{}, {"weights": "weight", "strata": "stratum"}])
@pytest.mark.parametrize("place", range(4))
def test_an_event_that_the_sample_misses_still_counts(place, roles):
    trial = by_day(2000, weighted=True, strata=2)[0]
    trial["y"] = np.where(trial.index == place, "yes", "no")
    whole, parted = (sd.cace(data, "y", "d", "z", **roles) for data in (trial, dd.from_pandas(trial, 5)))
    assert (parted.estimate, parted.std_error) == pytest.approx((whole.estimate, whole.std_error), rel=0.02)


def three_arms(n=9000):
    rng = np.random.default_rng(0)
    df = pd.DataFrame(
        {"arm": rng.choice(["control", "b", "c"], n), "site": rng.choice(["North", "South"], n)}
    )
    df = df.assign(
        took=df.arm.where(rng.random(n) < 0.7, "none").replace("control", "none"), x=rng.normal(size=n)
    )
    df = df.assign(y=rng.gamma(2, 10, n) + 5 * (df.took == "b") + df.x, user=rng.integers(1500, size=n))
    df = df.assign(y=df.y.mask(rng.random(n) < 0.1), won=1.0 * (df.y > 25), n=rng.integers(1, 4, n))
    df.loc[::10, "site"] = df.site.str.lower()
    return df.sort_values(["arm", "y"], ignore_index=True)


@pytest.mark.parametrize("design", [{}, {"strata": "site", "cluster": "user"}, {"counts": "n"}])
@pytest.mark.parametrize(
    "call, options",
    [
        (sd.cace, {"scale": "lift"}),
        (sd.cace, {"attrition": "latent"}),
        (sd.intention_to_treat, {"attrition": "complete", "scale": "ratio"}),
        (sd.cace, {"propensity": dict.fromkeys(["control", "b", "c"], 1 / 3)}),
        (sd.tsls, {"covariates": ["x"]}),
    ],
)
def test_several_arms_are_as_in_memory(call, options, design):
    df = three_arms()
    whole, parted = (
        call(data, "y", "took", "arm", control="control", **options, **design)
        for data in (df, dd.from_pandas(df, 4))
    )
    np.testing.assert_allclose(parted.estimate, whole.estimate, rtol=1e-8)
    np.testing.assert_allclose(parted.covariance, whole.covariance, rtol=0.01)
    assert (parted.estimand, parted.n_obs, parted.threats) == (whole.estimand, whole.n_obs, whole.threats)
    assert {k: t.statistic for k, t in parted.tests.items()} == pytest.approx(
        {k: t.statistic for k, t in whole.tests.items()}, rel=0.01
    )


def test_a_table_of_several_arms_and_outcomes_is_as_in_memory():
    df, design = three_arms().assign(y=lambda t: t.y + 1e9), {"control": "control", "cluster": "user"}
    whole, parted = (
        sd.effects_table(data, {"all": ["y", "won"]}, "took", "arm", **design).tidy()
        for data in (df, dd.from_pandas(df, 4))
    )
    pd.testing.assert_frame_equal(parted, whole, rtol=0.01, atol=0.002)


def test_covariates_help_several_arms():
    df = three_arms().assign(y=lambda t: t.y + 30 * t.x)
    whole, parted = (
        sd.cace(data, "y", "took", "arm", control="control", covariates=["x"])
        for data in (df, dd.from_pandas(df, 4))
    )
    assert (abs(parted.estimate - whole.estimate) < 0.6 * whole.std_error).all()
    np.testing.assert_allclose(parted.std_error, whole.std_error, rtol=0.1)


def test_labels_and_ids_are_coded_once_whatever_each_partition_holds():
    df = by_day(clusters=800)[0].assign(site=np.arange(8000) // 1000)
    parts = [df[:4000], df[4000:].astype({"cluster": str})]
    ddf = dd.from_map(lambda k: parts[k].astype({"site": "category"}), [0, 1], enforce_metadata=False)
    for call in (sd.tsls, sd.cace):
        whole, parted = (
            call(data, "y", "d", "z", covariates=["site"], cluster="cluster")
            for data in (df.astype({"site": "category"}), ddf)
        )
        assert parted.details["n_clusters"] == 800
        assert abs(parted.estimate - whole.estimate) < (1e-9 if call is sd.tsls else 0.3) * whole.std_error


def test_a_shuffled_frame_gives_one_answer_for_one_seed():
    df = by_day(20_000)[0]
    ddfs = [
        dd.from_pandas(df, 4).map_partitions(lambda part, k=k: part.sample(frac=1, random_state=k))
        for k in (0, 1)
    ]
    first, second = (sd.cace(ddf, "y", "d", "z", covariates=X).estimate for ddf in ddfs)
    assert first == pytest.approx(second, rel=1e-9)


def test_the_checks_see_rows_outside_the_sample():
    df = by_day(60_000)[0]
    assert sd.cace(dd.from_pandas(df, 3), "y", "d", "z", propensity=0.49).threats[0].kind == "sample_ratio"
    with pytest.raises(ValueError, match="code for missing"):
        sd.cace(dd.from_pandas(df.assign(y=df.y.mask(df.index == 5, 9999)), 3), "y", "d", "z")


def test_a_folder_that_is_partitioned_on_a_column_with_gaps(tmp_path, capsys):
    df = by_day()[0].assign(site=np.resize(["a", "b", None], 8000))
    df.to_parquet(tmp_path / "sites", partition_cols=["site"])
    assert sd.read_table(tmp_path / "sites").site.isna().sum() == df.site.isna().sum()
    main(
        [
            str(tmp_path / "sites"),
            "--outcome",
            "y",
            "--treatment",
            "d",
            "--instrument",
            "z",
            "--strata",
            "site",
            "--json",
        ]
    )
    assert json.loads(capsys.readouterr().out)["estimate"] == pytest.approx(
        sd.cace(df, "y", "d", "z", strata="site").estimate
    )


def test_the_command_takes_a_folder(tmp_path, capsys):
    trial, ddf = by_day()
    ddf.to_parquet(tmp_path / "days")
    main([str(tmp_path / "days"), "--outcome", "y", "--treatment", "d", "--instrument", "z", "--json"])
    found = sd.Result.from_dict(json.loads(capsys.readouterr().out))
    assert found.estimate == pytest.approx(sd.cace(trial, "y", "d", "z").estimate)


def test_a_forest_keeps_the_whole_studys_average_when_it_is_saved(tmp_path):
    trial, ddf = by_day(3000)
    forest = sd.TransformedOutcomeForest(200).fit(ddf[X], ddf.y, treatment=ddf.d, instrument=ddf.z)
    forest.save(tmp_path / "forest.sdm")
    again = sd.load(tmp_path / "forest.sdm")
    assert again.average_effect().n_obs == 3000
    np.testing.assert_allclose(again.predict(ddf[X]).compute(), forest.predict(trial[X]))
    assert len(again.predict_interval(ddf[ddf.x0 > 1][X]).compute()) == (trial.x0 > 1).sum()


def on_all_rows(trial, names=X, forest=None, **roles):
    """A default forest whose sample is a small part of the study."""
    ddf, roles = dd.from_pandas(trial, 12), {"y": "y", "treatment": "d", "instrument": "z"} | roles
    ddf = ddf[ddf.x0 > trial.x0.quantile(0.1)]  # which empties the first partition
    with patch("super_dummy.forest.partitioned._MOST_ROWS", 3000):
        columns = {role: ddf[name] for role, name in roles.items() if name}
        return (forest or sd.TransformedOutcomeForest(200)).fit(ddf[names], **columns)


def kinked(n=60_000, **design):
    return by_day(n, effect=lambda x: 1 + np.maximum(x.x1, 0), **design)[0]


@pytest.mark.parametrize(
    "design, roles",
    [
        ({"attrition": "mar", "weighted": True}, {"sample_weight": "weight"}),
        ({"clusters": 3000, "strata": 4}, {"cluster": "cluster", "strata": "stratum"}),
        ({"propensity": lambda x: expit(x.x1), "compliance": 1.0}, {"instrument": None}),
    ],
)
def test_the_forest_learns_from_rows_outside_its_sample(design, roles):
    trial = kinked(**design)
    new = trial[10_000::20]
    table = on_all_rows(trial, **roles).predict_interval(new[X])
    assert np.mean((table.estimate - new.tau) ** 2) < 0.008
    assert new.tau.between(table.conf_low, table.conf_high).mean() > 0.9


@pytest.mark.parametrize("propensity", ["e", None], ids=["known", "learned"])
def test_rows_with_poor_overlap_do_not_drown_the_others(propensity):
    def error(seed):
        trial = kinked(propensity=lambda x: np.where(x.x2 > 0, 0.5, 0.02), compliance=1.0, random_state=seed)
        trial["e"], new = np.where(trial.x2 > 0, 0.5, 0.02), trial[10_000::20]
        found = on_all_rows(trial, instrument=None, propensity=propensity).predict(new[X])
        return np.mean((found - new.tau) ** 2)

    assert np.mean([error(seed) for seed in range(2)]) < 0.003


def test_all_rows_show_a_category_and_a_gap_in_the_users_units():
    trial = kinked()
    trial = trial.assign(kind=np.resize(list("abc"), len(trial)), x2=trial.x2.mask(trial.x3 > 0.5))
    more = 0.5 * (trial.kind == "b") + 0.5 * trial.x2.isna()
    trial = trial.assign(y=1e6 - 1000 * (trial.y + trial.d * more), z=1 - trial.z)
    found = on_all_rows(trial, [*X, "kind"]).predict(trial[10_000:][[*X, "kind"]])
    assert np.mean((found / -1000 - (trial.tau + more)[10_000:]) ** 2) < 0.01


def test_the_questions_of_such_a_forest_are_about_the_whole_effect(tmp_path):
    trial = kinked(compliance=0.8)
    forest, new = on_all_rows(trial), trial[10_000::50]
    own, sets = forest.predict_interval(), forest.predict_robust(new[X])
    assert np.mean((own.estimate - trial.tau[own.index]) ** 2) < 0.02
    assert new.tau.between(sets.conf_low, sets.conf_high).mean() > 0.9 and (sets.conf_low > 0).mean() > 0.5
    assert forest.test_heterogeneity().p_value < 0.01 and np.ptp(forest.sorted_effects().values) > 0.8
    assert forest.average_effect().n_obs == 54_000 and forest.feature_importances_[1] > 0.6
    before = forest.predict(new[X])
    forest.save(tmp_path / "forest.sdm", rows=True)
    np.testing.assert_allclose(
        sd.load(tmp_path / "forest.sdm").add_trees(200).predict(new[X]), before, atol=0.1
    )


def test_a_rare_outcomes_effect_is_not_shrunk_and_its_interval_counts_all_events():
    trial = kinked(200_000, compliance=1.0)
    trial["y"] = np.random.default_rng(0).random(len(trial)) < 0.002 + 0.004 * trial.d
    table = on_all_rows(trial, instrument=None).predict_interval(trial[30_000::50][X])
    assert table.estimate.mean() == pytest.approx(0.004, abs=0.0008) and table.std_error.median() < 0.01


def test_equal_clusters_are_refused_by_partition():
    with pytest.raises(ValueError, match=r"equalize_clusters.*cannot be done by partition"):
        on_all_rows(
            kinked(4000, clusters=100), X, sd.InstrumentalForest(equalize_clusters=True), cluster="cluster"
        )


def _dying_once(part, marker):
    if not marker.exists() and part.index[0] == 0:
        marker.touch()
        os._exit(1)
    return part


def test_a_killed_worker_changes_no_number(tmp_path):
    ddf, roles = by_day(clusters=800)[1], {"cluster": "cluster"}
    calm = sd.cace(ddf, "y", "d", "z", **roles)
    dying = ddf.map_partitions(_dying_once, tmp_path / "died", meta=ddf._meta)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        found = sd.cace(dying, "y", "d", "z", **roles)
    assert (tmp_path / "died").exists()
    assert (found.estimate, found.std_error) == pytest.approx((calm.estimate, calm.std_error), rel=1e-12)
