"""Dropout that earlier visits predict, at every size and under each assumption."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import super_dummy as sd

ASSUMPTIONS = ["mar", "jump_to_reference", "copy_reference"]
VISITS = {"auxiliary": ["y0", "y1"]}


def trial(n, moderator=lambda x: x, early=1.0, late=1.0, seed=0):
    """A covariate moves the effect, and the log odds of leaving after each visit. Also the three truths."""
    rng = np.random.default_rng(seed)
    z = np.arange(n) % 2
    site = rng.integers(8, size=n)
    x = (site - 3.5) / 2
    effects = np.outer([1 / 3, 2 / 3, 1], 1 + 2 * moderator(x))
    noise = rng.normal(size=(3, n))
    for visit in (1, 2):
        noise[visit] = 0.8 * noise[visit - 1] + 0.6 * noise[visit]
    stays = rng.random((2, n)) > expit(-1.5 + np.outer([early, late], moderator(x)) - noise[:2] / 2)
    seen = np.vstack([np.ones(n), stays]).cumprod(axis=0) == 1
    last = seen.sum(axis=0) - 1
    df = pd.DataFrame(np.where(seen, x + noise + effects * z, np.nan).T).add_prefix("y")
    carried = effects[last, np.arange(n)] * 0.8 ** (2 - last)
    truths = [effects[2].mean(), (effects[2] * seen[2]).mean(), carried.mean()]
    return df.assign(z=z, x=x, site=site), dict(zip(ASSUMPTIONS, truths))


def check_each_assumption(fit, truths):
    for name, truth in truths.items():
        assert abs(fit.related[name].estimate - truth) < 3 * fit.related[name].std_error, name


@pytest.mark.parametrize("n", [300, 600, 602, 12_000])
def test_a_covariate_may_move_both_the_effect_and_dropout(n):
    df, truths = trial(n)
    check_each_assumption(sd.cace(df, "y2", "z", covariates=["x"], **VISITS), truths)


def test_so_may_a_stratum():
    df, truths = trial(12_000)
    check_each_assumption(sd.cace(df, "y2", "z", strata="site", **VISITS), truths)


def test_both_may_follow_a_curve():
    df, truths = trial(12_000, lambda x: x**2 - 1.3)
    check_each_assumption(sd.cace(df, "y2", "z", covariates=["x"], **VISITS), truths)


def test_the_covariate_may_move_when_people_leave():
    df, truths = trial(12_000, early=1.0, late=-1.0)
    check_each_assumption(sd.cace(df, "y2", "z", covariates=["x"], **VISITS), truths)


def test_never_takers_have_no_effect_to_lose():
    df, truths = trial(12_000)
    refusers = trial(6000, seed=1)[0].query("z == 0")
    refusers = refusers.assign(z=np.arange(len(refusers)) % 2, d=0)
    both = pd.concat([df.assign(d=df.z), refusers], ignore_index=True)
    check_each_assumption(sd.cace(both, "y2", "d", "z", covariates=["x"], **VISITS), truths)


@pytest.mark.parametrize("attrition", ASSUMPTIONS)
def test_two_more_rows_change_little(attrition):
    df = trial(602)[0]
    fits = [sd.cace(df[:n], "y2", "z", covariates=["x"], attrition=attrition, **VISITS) for n in (600, 602)]
    assert fits[1].estimate == pytest.approx(fits[0].estimate, abs=0.25 * fits[0].std_error)
    assert fits[1].std_error == pytest.approx(fits[0].std_error, rel=0.03)


def test_the_outcomes_units_do_not_matter():
    df = trial(400)[0]
    moved = df.assign(**{name: 1e9 + 1e3 * df[name] for name in ("y0", "y1", "y2")})
    fits = [sd.cace(one, "y2", "z", covariates=["x"], **VISITS) for one in (df, moved)]
    for name in ASSUMPTIONS:
        assert fits[1].related[name].estimate == pytest.approx(1e3 * fits[0].related[name].estimate, rel=1e-3)


def test_one_patient_who_stops_hardly_moves_any_assumption():
    df = trial(800)[0].reset_index(names="id")
    long = pd.wide_to_long(df, "y", "id", "visit").dropna().reset_index().eval("d = z")
    stopped = long.copy()
    stopped.loc[long.query("visit == 2 and z == 1").index[0], "d"] = 0
    fits = [sd.cace(one, "y", "d", "z", subject="id", visit="visit").related["2"] for one in (long, stopped)]
    for name in ASSUMPTIONS:
        before, after = (fit.related[name] for fit in fits)
        assert after.estimate == pytest.approx(before.estimate, abs=0.15 * before.std_error), name
        assert after.std_error == pytest.approx(before.std_error, rel=0.05), name


def test_counts_and_partitions_lose_each_stratums_own_effect(monkeypatch):
    df = trial(12_000)[0]
    df = df[["z", "site", "x"]].assign(y=df.y2.round())
    how = {"strata": "site", "attrition": "jump_to_reference"}
    counted = df.groupby(["z", "site", "y"], dropna=False).size().reset_index(name="people")
    whole = sd.cace(df, "y", "z", **how)
    assert whole.estimate < whole.related["mar"].estimate * df.y.notna().mean() - 0.3
    monkeypatch.setattr("super_dummy.files.frames.MOST_COLLECTED", 0)
    ddf = dd.from_pandas(df, 3)
    for fit in sd.cace(counted, "y", "z", counts="people", **how), sd.cace(ddf, "y", "z", **how):
        assert fit.estimate == pytest.approx(whole.estimate, abs=0.25 * whole.std_error)
        assert fit.std_error == pytest.approx(whole.std_error, rel=0.05)
    with pytest.raises(ValueError, match="by partition"):
        sd.cace(ddf, "y", "z", covariates=["x"], attrition="jump_to_reference")


def test_those_who_leave_while_on_a_treatment_that_may_stop_lose_its_effect():
    rng = np.random.default_rng(0)
    n = 20_000
    z = np.arange(n) % 2
    d = z * (rng.random((3, n)) < 0.75).cumprod(axis=0)
    leaves = rng.random((2, n)) < 0.5 * d[:2]
    seen = np.vstack([np.ones(n), ~leaves]).cumprod(axis=0) == 1
    visit, subject = np.nonzero(seen)
    y = 2 * d + 0.1 * rng.normal(size=(3, n))
    long = pd.DataFrame({"id": subject, "visit": visit, "z": z[subject], "d": d[seen], "y": y[seen]})
    fit = sd.cace(long, "y", "d", "z", subject="id", visit="visit").related["2"]
    check_each_assumption(fit, {"mar": 2, "jump_to_reference": 2 * 0.5**2})


def test_pairs_with_a_long_tail_keep_their_coverage():
    """Whether someone's partner stayed must not look like a curve in the outcome."""
    errors = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        y = (rng.random(600) < 0.15) * rng.lognormal(size=600)
        visit = y + y.std() * rng.normal(size=600)
        leaves = rng.random(600) < expit(2 * (visit - visit.mean()) / visit.std()) / 2
        df = pd.DataFrame({"y": np.where(leaves, np.nan, y), "visit": visit, "pair": np.arange(600) // 2})
        fit = sd.cace(df.assign(z=df.index % 2), "y", "z", strata="pair", auxiliary=["visit"])
        errors.append(abs(fit.estimate) / fit.std_error)
    assert max(errors) < 3.5 and np.mean(np.array(errors) < 1.96) > 0.85


@pytest.mark.parametrize("attrition", ASSUMPTIONS[1:])
def test_someone_who_is_seen_at_a_later_visit_has_not_left(attrition):
    """Nobody leaves, so the whole effect of 1 remains at visits that a third of them miss."""
    rng = np.random.default_rng(0)
    z = np.arange(1500) % 2
    df = pd.DataFrame(rng.normal(size=(1500, 3)) + z[:, None]).add_prefix("y")
    visits = list(df)
    df[["y0", "y1"]] = df[["y0", "y1"]].mask(rng.random((1500, 2)) < 1 / 3)
    wide = sd.effects_table(df.assign(z=z), visits, "z", auxiliary=visits, attrition=attrition).tidy()
    np.testing.assert_allclose(wide.estimate, 1, atol=0.15)
    rows = df.assign(z=z, id=df.index).melt(["id", "z"], var_name="visit")
    long = sd.effects_table(rows, ["value"], "z", subject="id", visit="visit", attrition=attrition).tidy()
    np.testing.assert_allclose(wide.estimate, long.estimate)


@pytest.mark.parametrize("by_outcome", [0, 0.7])
def test_copy_reference_follows_the_controls_own_slopes(by_outcome):
    """The lasting effect varies by person, so a treated patient's visits are more alike than a control's."""
    rng, n = np.random.default_rng(0), 20_000
    z = np.arange(n) % 2
    noise = rng.normal(size=(3, n))
    for visit in (1, 2):
        noise[visit] = 0.5 * noise[visit - 1] + noise[visit]
    y = noise + z * rng.normal(2, 2, n)
    stays = rng.random((2, n)) > expit(-1 + by_outcome * (y[:2] - 2))
    seen = np.vstack([np.ones(n), stays]).cumprod(axis=0) == 1
    last = seen.sum(axis=0) - 1
    truth = (y[last, np.arange(n)] * 0.5 ** (2 - last))[z == 1].mean()
    df = pd.DataFrame(np.where(seen, y, np.nan).T).add_prefix("y").assign(z=z)
    fit = sd.cace(df, "y2", "z", attrition="copy_reference", **VISITS)
    assert abs(fit.estimate - truth) < 3 * fit.std_error


@pytest.mark.parametrize("unknown", ["five people", "the leavers"])
def test_copy_reference_with_noncompliance_and_some_treatments_unknown(unknown):
    """Within an arm the treated lie above the rest at every visit, and that is no slope."""
    rng, n = np.random.default_rng(0), 10_000
    z = np.arange(n) % 2
    d = z * (rng.random(n) < 0.6)
    noise = rng.normal(size=(3, n))
    for visit in (1, 2):
        noise[visit] += 0.5 * noise[visit - 1]
    last = rng.integers(3, size=n)
    y = np.where(np.arange(3)[:, None] <= last, noise + 4 * d, np.nan)
    hidden = np.arange(n) < 5 if unknown == "five people" else last < 2
    df = pd.DataFrame(y.T).add_prefix("y").assign(z=z, d=np.where(hidden, np.nan, d))
    fit = sd.cace(df, "y2", "d", "z", attrition="copy_reference", **VISITS)
    assert abs(fit.estimate - 4 * (1 / 4 + 1 / 2 + 1) / 3) < 3 * fit.std_error


def test_leavers_whose_treatment_is_unknown_and_who_left_for_their_outcome():
    """The chance of having been treated is far from a line in the visit, and leavers lie at its end."""
    rng, n = np.random.default_rng(0), 10_000
    z = np.arange(n) % 2
    kind = rng.choice(["complier", "always", "never"], n, p=[0.6, 0.2, 0.2])
    d = np.where(kind == "complier", z, kind == "always")
    first, last = rng.normal(size=(2, n)) + 3 * d
    leaves = rng.random(n) < expit(first - 3.5)
    df = pd.DataFrame({"z": z, "first": first, "d": d, "last": last})
    df[["d", "last"]] = df[["d", "last"]].mask(pd.Series(leaves), axis=0)
    fit = sd.cace(df, "last", "d", "z", auxiliary=["first"], attrition="jump_to_reference")
    assert abs(fit.estimate - 3 * (1 - leaves[d == 1].mean())) < 3 * fit.std_error


@pytest.mark.parametrize("n", [120, 121])
def test_copy_reference_in_matched_pairs(n):
    """Each control is alone in its pair, or all but two are. The visits carry 0.9 of the effect forward."""
    rng = np.random.default_rng(0)
    z = np.arange(n) % 2
    first = rng.normal(size=n)
    last = 0.9 * first + 0.4 * rng.normal(size=n)
    leaves = (z == 1) & (rng.random(n) < 0.4)
    df = pd.DataFrame({"z": z, "first": first + 4 * z, "last": np.where(leaves, np.nan, last + 4 * z)})
    df["pair"] = np.minimum(df.index // 2, 59)
    fit = sd.cace(df, "last", "z", strata="pair", auxiliary=["first"], attrition="copy_reference")
    assert abs(fit.estimate - 4 * (1 - 0.1 * leaves[z == 1].mean())) < 0.4
    assert fit.std_error < 0.3
