"""Each end of an interval holds its level, one odd covariate moves little, and no range is guessed."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import super_dummy as sd
from super_dummy.inference.events import Events
from super_dummy.inference.joint import false_discovery, holm
from super_dummy.inference.result import Result

ROLES = {"outcome": "y", "treatment": "d", "instrument": "z"}


def two_by_two(events, n, control_events, m):
    y = np.r_[np.arange(n) < events, np.arange(m) < control_events]
    return pd.DataFrame({"y": 1 * y, "z": np.repeat([1, 0], [n, m])})


def likely_counts(n, risk):
    return range(int(binom.ppf(0.001, n, risk)), int(binom.ppf(0.999, n, risk)) + 1)


@pytest.mark.parametrize(
    "scale, n, treated, untreated, truth",
    [
        ("odds_ratio", 20, 0.8, 0.2, 16),
        ("ratio", 60, 0.97, 0.1, 9.7),
        ("lift", 60, 0.1, 0.97, 0.1 / 0.97 - 1),
    ],
)
def test_each_end_of_a_ratio_holds_its_level(scale, n, treated, untreated, truth):
    missed = np.zeros(2)
    for a in likely_counts(n, treated):
        for b in likely_counts(n, untreated):
            if b == 0 or (scale == "odds_ratio" and a == n):
                continue  # there is no ratio
            low, high = sd.cace(two_by_two(a, n, b, n), "y", "z", scale=scale).conf_int()
            missed += (
                binom.pmf(a, n, treated) * binom.pmf(b, n, untreated) * np.array([low > truth, high < truth])
            )
    assert 0.01 < missed.max() < 0.035


def test_each_end_of_a_lopsided_difference_holds_its_level():
    "The other arm is taken to have no variance."
    n, risk, missed = 1000, 0.035, np.zeros(2)
    for count in range(5, 80):
        events = Events.of(1.0 * (np.arange(n) < count), np.ones(n), (0, 1))
        variance = count * (n - count) / n**2 / (n - 1) + events.variance(np.full((n, 1), 1 / n))[0]
        t = (count / n - risk) / variance**0.5
        missed += binom.pmf(count, n, risk) * np.array([t > 1.96, t < -1.96])
    assert missed.max() < 0.035


@pytest.mark.parametrize("scale", ["ratio", "odds_ratio", "lift"])
@pytest.mark.parametrize("events", [0, 2, 19])
def test_a_ratios_tests_agree_with_its_interval(scale, events):
    fit = sd.cace(two_by_two(events, 50, 9, 70), "y", "z", scale=scale)
    assert fit.test(fit.conf_int(level=0.9)[1], "less").p_value == pytest.approx(0.05)
    assert fit.test(fit.null).p_value == pytest.approx(fit.p_value)
    assert fit.robust_set() == [pytest.approx(fit.conf_int())]
    restored = Result.from_dict(json.loads(json.dumps(fit.to_dict(), allow_nan=False)))
    assert restored.conf_int() == pytest.approx(fit.conf_int())


@pytest.mark.parametrize("scale", ["ratio", "odds_ratio"])
def test_a_ratios_interval_does_not_jump_at_thirty_events(scale):
    fits = [sd.cace(two_by_two(count, 500, 60, 500), "y", "z", scale=scale) for count in (29, 30)]
    before, after = (np.array(fit.conf_int()) / fit.estimate for fit in fits)
    np.testing.assert_allclose(before, after, rtol=0.04)


def test_a_ratio_of_few_events_is_the_same_from_counts():
    rows = two_by_two(3, 80, 11, 90)
    counted = rows.value_counts().reset_index()
    fit = sd.cace(counted, "y", "z", counts="count", scale="odds_ratio")
    assert fit.conf_int() == pytest.approx(sd.cace(rows, "y", "z", scale="odds_ratio").conf_int())


def test_a_groups_number_needed_to_treat_has_its_own_interval():
    rng = np.random.default_rng(0)
    w, d = rng.integers(2, size=(2, 8000))
    df = pd.DataFrame({"w": w, "d": d, "y": 1 * (rng.random(8000) < 0.2 + d * (0.2 + 0.1 * w))})
    fit = sd.subgroup_effect(df, "y", "d", membership="w")
    ends = re.search(r"Number needed.*\[([\d.]+), ([\d.]+)\]", str(fit)).groups()
    assert [float(end) for end in ends] == pytest.approx(1 / np.array(fit.conf_int())[::-1], rel=0.02)


def pupils(n):
    rng = np.random.default_rng(n)
    age, z = rng.normal(12.5, 1.3, n).round(), rng.integers(2, size=n)
    d = z * (rng.random(n) < 0.8)
    y = d + 0.3 * age + rng.normal(size=n)
    y[rng.random(n) < 0.4 + 0.05 * (age - 12.5) - 0.05 * d] = np.nan
    return pd.DataFrame({"age": age, "girl": rng.integers(2, size=n), "z": z, "d": d, "y": y})


def estimates_and_errors(df):
    design = ROLES | {"covariates": ["age", "girl"], "n_jobs": 1}
    fit, bounds = sd.cace(df, **design), sd.attrition_bounds(df, **design)
    fits = [fit, fit.related["latent"], fit.related["complete"], sd.group_effects(df, **design, by="girl")]
    fits.append(sd.quantile_effects(df, **design, quantiles=[0.5]))
    table = pd.concat([one.tidy() for one in fits])
    return np.r_[table.estimate, bounds.lower, bounds.upper], np.r_[table.std_error, bounds.std_errors]


@pytest.mark.parametrize(
    "n, arm, responded", [(300, 0, True), (300, 1, False), (2300, 0, False), (2300, 1, True)]
)
def test_one_odd_covariate_moves_little(n, arm, responded):
    df = pupils(n)
    values, errors = estimates_and_errors(df)
    df.loc[df.index[(df.z == arm) & (df.y.notna() == responded)][0], "age"] = 820
    odd_values, odd_errors = estimates_and_errors(df)
    assert (np.abs(odd_values - values) < 0.5 * errors).all()
    np.testing.assert_allclose(odd_errors, errors, rtol=0.2)


@pytest.mark.parametrize("level, effect", [(50, -30), (10, 30)])
def test_an_effect_among_strays_is_kept(level, effect):
    "Only the few accounts with 50 seats respond to the treatment."
    rng = np.random.default_rng(0)
    seats = np.repeat([0, 1, 2, 3, 50], [800, 600, 400, 170, 30])
    z = np.arange(2000) % 2
    y = np.where(seats == 50, level + effect * z, seats) + rng.normal(size=2000)
    fit = sd.cace(pd.DataFrame({"seats": seats, "z": z, "y": y}), "y", "z", covariates=["seats"], n_jobs=1)
    assert fit.estimate == pytest.approx(effect * 30 / 2000, abs=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_large_customers_on_the_line_cost_no_precision(seed):
    rng = np.random.default_rng(seed)
    before = np.r_[100, 300, 900, rng.lognormal(size=397)]
    z = np.arange(400) % 2
    df = pd.DataFrame({"before": before, "z": z, "y": before + z + rng.normal(size=400)})
    least = 0.1  # the standard error if the line were known
    assert sd.cace(df, "y", "z", covariates=["before"], n_jobs=1).std_error < 1.3 * least
    exact = sd.randomization_test(df, "y", "z", covariates=["before"], n_draws=499)
    assert np.ptp(exact.conf_int()) < 1.3 * 3.92 * least


def test_the_test_of_response_does_not_depend_on_the_outcomes_values():
    df = pupils(2300).assign(passed=lambda df: (df.y > 4).where(df.y.notna()).astype(float))
    fits = [sd.cace(df, y, "d", "z", covariates=["age", "girl"], n_jobs=1) for y in ("y", "passed")]
    assert np.ptp([fit.tests["response"].statistic for fit in fits]) < 0.05


@pytest.fixture
def scale_seen_from_2_to_6():
    y = np.r_[np.tile([2, 4, 4, 4, 6], 20), np.tile([2, 4, 5, 5, 6], 20)].astype(float)
    y[85:100] = np.nan
    return pd.DataFrame({"z": np.repeat([0, 1], 100), "y": y})


def test_only_a_stated_range_limits_a_shift(scale_seen_from_2_to_6):
    df = scale_seen_from_2_to_6
    points = sd.cace(df, "y", "z").tables["tipping_points"]
    assert points.to_zero["control"] == pytest.approx(0.4 / 0.15)
    free, stated = (
        sd.attrition_sensitivity(df, "y", "z", shifts=[4], outcome_range=given).estimate[0]
        for given in (None, (1, 7))
    )
    assert (free, stated) == pytest.approx((0.4 - 0.15 * 4, 0.4 - 0.15 * 3))


def test_worst_cases_over_an_observed_range_say_so(scale_seen_from_2_to_6):
    observed = sd.attrition_bounds(scale_seen_from_2_to_6, "y", "z")
    stated = sd.attrition_bounds(scale_seen_from_2_to_6, "y", "z", outcome_range=(1, 7))
    assert "observed" in observed.related["manski"].assumes and observed.limit == np.inf
    assert "observed" not in stated.related["manski"].assumes
    assert stated.related["manski"].lower == pytest.approx(0.4 - 0.15 * 3)


def test_a_stated_range_overrules_two_observed_values():
    df = two_by_two(20, 40, 10, 40).astype(float)
    df.loc[20:39, "y"] = np.nan
    df.loc[0, "y"] = 0
    curve = sd.attrition_sensitivity(df, "y", "z", shifts=[3], outcome_range=(0, 5))
    assert curve.estimate[0] == pytest.approx(0.95 + 0.5 * 3 - 0.25)


def test_an_unmixed_effect_states_its_assumption():
    df = pupils(600).assign(w=lambda df: np.where(df.girl, 0.7, 0.1))
    assert "calibrated" in sd.subgroup_effect(df, **ROLES, membership="w").estimand


def test_a_distribution_far_from_zero_has_distinct_terms_and_prints_on_windows():
    fit = sd.complier_distribution(pupils(300).eval("y = y + 1e9"), **ROLES)
    assert len(set(fit.terms)) == 9
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    print(fit, fit.joint_test(), fit.contrast({fit.terms[0]: 1, fit.terms[1]: -1}), file=stream, flush=True)
    assert b"<= 1000000" in stream.buffer.getvalue()


@pytest.fixture
def three_arms():
    rng, n = np.random.default_rng(1), 600
    df = pd.DataFrame({"arm": np.tile(["c", "a", "b"], n // 3), "g": rng.choice(["f", "m"], n)})
    df["z"] = 1 * (df.arm != "c")
    df["d"] = df.z * (rng.random(n) < 0.7)
    df["y"] = 5 + 0.5 * df.d + rng.normal(size=n)
    df["lossy"] = df.y.mask((df.arm == "b") & (rng.random(n) < 0.3))
    return df


@pytest.mark.parametrize("method", ["adjusted", "tsls"])
def test_an_index_has_a_robust_set_under_a_weak_instrument(three_arms, method):
    rng = np.random.default_rng(2)
    df = three_arms.assign(d=1 * (rng.random(600) < 0.2 + 0.08 * three_arms.z))
    df["other"] = df.y + rng.normal(size=600)
    index = sd.effects_table(df, {"F": ["y", "other"]}, "d", "z", method=method).numbers.iloc[-1]
    outcomes = df[["y", "other"]]
    by_hand = (sd.tsls if method == "tsls" else sd.cace)(
        df, (outcomes / outcomes[df.z == 0].std()).mean(axis=1), "d", "z"
    )
    assert by_hand.weak
    np.testing.assert_allclose([[index.conf_low, index.conf_high]], by_hand.robust_set(), rtol=1e-6)


def test_arms_name_the_assumption_that_only_a_later_arm_needs(three_arms):
    fit = sd.cace(three_arms, "lossy", "d", "arm", control="c")
    assert fit.definition.attrition == fit.related["contrasts"].definition.attrition == "mar"


def test_a_box_that_is_ticked_or_blank_can_be_a_covariate(three_arms):
    df = three_arms.assign(ticked=np.where(three_arms.g == "f", 1, np.nan))
    assert "ticked" in str(sd.analyze(df, **ROLES, covariates=["ticked"], forest=False))
    with pytest.raises(ValueError, match="'ticked' makes no two groups"):
        sd.analyze(df, **ROLES, by="ticked", forest=False)


def test_extrapolate_does_not_cut_intervals_at_two_values_of_a_wider_range(three_arms):
    df = three_arms.assign(y=three_arms.d).iloc[:150].copy()
    df.loc[df.index[df.d == 1][0], "y"] = 0
    assert sd.extrapolate(df, **ROLES).conf_int()[1]["att"] == 1
    assert sd.extrapolate(df, **ROLES, outcome_range=(0, 5)).conf_int()[1]["att"] > 1


def test_arms_count_the_rows_that_have_no_denominator(three_arms):
    df = three_arms.assign(k=three_arms.y.round())
    rates = sd.rate_ratio(df, "k", "d", "arm", exposure="lossy", control="c")
    metric = sd.cace(df, "k", "d", "arm", denominator="lossy", control="c")
    assert rates.n_missing == metric.n_missing == df.lossy.isna().sum() > 0


@pytest.mark.parametrize("one_arm_stratum", [False, True])
def test_every_result_counts_the_complete_cases_that_it_uses(three_arms, one_arm_stratum):
    apart = one_arm_stratum & (three_arms.z == 1) & (three_arms.index < 90)
    df = three_arms.assign(y=three_arms.lossy, site=1 * apart)
    options = ROLES | {"attrition": "complete", "strata": "site" if one_arm_stratum else None}
    results = [
        sd.cace(df, **options),
        sd.quantile_effects(df, **options),
        sd.win_probability(df, **options),
        sd.group_effects(df, **options, by="g", scale="ratio"),
    ]
    if not one_arm_stratum:
        results.append(results[0].related["intention_to_treat"])
        results.append(sd.cace(df, **options | {"instrument": "arm"}, control="c"))
    assert {result.n_used for result in results} == {(df.y.notna() & ~apart).sum()}


def test_rounding_leaves_no_adjusted_p_value_below_its_own():
    for seed in range(100):
        p_values = pd.Series(np.random.default_rng(seed).random(7))
        assert (false_discovery(p_values) >= p_values).all()
    np.testing.assert_allclose(holm(pd.Series([0.01, np.nan, 0.04])), [0.02, np.nan, 0.04])


def test_a_group_in_which_nobody_is_treated_has_a_blank_row(three_arms):
    men = three_arms.g == "m"
    df = three_arms.assign(d=three_arms.d * ~men, y=three_arms.y + men * three_arms.z)
    report = sd.analyze(df, **ROLES, by="g", forest=False)
    table = report.findings["y"].subgroups.set_index("group")
    assert table.loc["= m", ["estimate", "conf_low", "conf_high"]].isna().all()
    assert table.conf_low["= f"] < 0.5 < table.conf_high["= f"]


@pytest.mark.parametrize("attrition", ["latent", "jump_to_reference", "copy_reference"])
def test_each_risk_has_its_own_pseudo_events_under_every_assumption(attrition):
    df = two_by_two(6, 150, 2, 150).astype(float)
    df.loc[[149, 299], "y"] = np.nan  # so few that the assumption hardly matters
    mar = sd.cace(df, "y", "z")
    found = sd.cace(df, "y", "z", attrition=attrition)
    for mean in ("control_mean", "treated_mean"):
        assert found.related[mean].std_error == pytest.approx(mar.related[mean].std_error, rel=0.02)


def test_a_share_of_a_distribution_is_as_unsure_as_the_same_risk():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"z": np.arange(160) % 2})
    df["d"] = df.z * (rng.random(160) < 0.8)
    df["y"] = rng.normal(size=160) + 3 * df.d
    shares = sd.complier_distribution(df, **ROLES, at=[-1]).related
    risks = sd.cace(df.assign(y=1 * (df.y <= -1)), **ROLES).related
    assert shares["treated"].estimate == pytest.approx(0)
    assert shares["treated"].conf_int()[1] > 0.03
    for share, risk in [("treated", "treated_mean"), ("untreated", "control_mean")]:
        assert shares[share].std_error == pytest.approx(risks[risk].std_error, rel=0.02)


def test_a_quantile_with_hardly_a_row_beyond_it_is_a_threat():
    df = pd.DataFrame({"y": np.random.default_rng(0).lognormal(size=200), "z": np.arange(200) % 2})
    (threat,) = sd.quantile_effects(df, "y", "z", quantiles=[0.03, 0.5, 0.97, 0.99]).threats
    assert threat.kind == "few_units" and "0.99" in threat


def few_refusals(refusals):
    df = pd.DataFrame({"z": np.repeat([1, 0], 60), "y": np.random.default_rng(0).normal(size=120), "t": 2.0})
    df["d"] = df.z * (df.index >= refusals)
    return df


def test_a_first_stage_allows_for_few_noncompliers_wherever_it_is_shown():
    df = few_refusals(1)
    stage = sd.first_stage(df, "d", "z")
    # At the lower limit, so few refusals have a mid-p of under 4%. Without the allowance it is 12%.
    refusing = 1 - stage.conf_int()[0]
    assert 0.02 < binom.cdf(1, 60, refusing) - binom.pmf(1, 60, refusing) / 2 < 0.04
    beside = [sd.cace(df, **ROLES), sd.cace(df, **ROLES, denominator="t"), sd.tsls(df, **ROLES)]
    for fit in beside:
        assert fit.related["first_stage"].std_error == pytest.approx(stage.std_error, rel=0.01)
    np.testing.assert_allclose(sd.complier_profile(df, "d", "z").std_error, stage.std_error, rtol=0.01)
    assert sd.first_stage(few_refusals(0), "d", "z").std_error == pytest.approx(0, abs=1e-9)


def test_the_first_stage_f_makes_no_allowance():
    df = few_refusals(1)
    plain = 59 * 60  # (59/60)² over (59/60)(1/60)/60
    table = sd.effects_table(df, ["y"], "d", "z").first_stage().tidy()
    assert table.std_error.iloc[0] == pytest.approx(sd.first_stage(df, "d", "z").std_error)
    assert table.f_statistic.iloc[0] == pytest.approx(sd.cace(df, **ROLES).reduced_form.first_stage_f)
    assert table.f_statistic.iloc[0] == pytest.approx(plain, rel=0.03)


def test_a_lift_and_a_ratio_metric_allow_for_a_long_tail_as_the_difference_does():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"y": rng.lognormal(0, 1.5, 2000), "z": 1 * (np.arange(2000) < 200), "visits": 1.0})
    arms = df.groupby("z").y
    plain = arms.sem()
    lift = sd.cace(df, "y", "z", scale="lift")
    widening = lift.related["difference"].std_error / np.hypot(*plain)
    assert widening > 1.15
    assert lift.std_error / (1 + lift.estimate) == pytest.approx(
        widening * np.hypot(*(plain / arms.mean())), rel=0.01
    )
    metric = sd.cace(df, "y", "z", denominator="visits", scale="lift")
    assert metric.std_error == pytest.approx(lift.std_error, rel=0.01)
    for part in ("difference", "control_mean", "treated_mean"):
        assert metric.related[part].std_error == pytest.approx(lift.related[part].std_error, rel=0.01)


def test_bounds_and_extrapolation_allow_for_few_events():
    "With nothing missing and no always-takers, all of these are the complier effect."
    trial = pd.DataFrame({"z": [0] * 200 + [1] * 200, "d": [0] * 250 + [1] * 150, "y": [0] * 396 + [1] * 4})
    ends = ["conf_low", "conf_high"]
    fit = sd.cace(trial, **ROLES)  # whose standard error has the pseudo-events
    expected = fit.estimate + 1.96 * fit.std_error * np.array([-1, 1])
    beyond = sd.extrapolate(trial, **ROLES)
    manski = sd.attrition_bounds(trial, **ROLES).tidy().loc["manski"]
    for row in (beyond.tidy().loc["att"], beyond.tables["bounds"].loc["att"], manski):
        np.testing.assert_allclose(row[ends], expected, atol=5e-4)


def test_extrapolation_allows_for_a_long_tail():
    rng = np.random.default_rng(0)
    z = rng.random(1000) < 0.1
    trial = pd.DataFrame({"z": z, "d": z & (rng.random(1000) < 0.8), "y": rng.lognormal(0, 1.5, 1000)})
    error = sd.extrapolate(trial, **ROLES).std_error["att"]
    assert error == pytest.approx(sd.cace(trial, **ROLES).std_error, rel=0.05)


def test_the_overall_compliance_score_is_the_first_stage():
    trial = pd.DataFrame({"z": [0] * 60 + [1] * 60, "d": [0] * 61 + [1] * 59})
    overall = sd.compliance_model(trial, "d", "z").overall
    np.testing.assert_allclose(overall.tidy(), sd.first_stage(trial, "d", "z").tidy())


def test_preferring_not_to_answer_is_no_report():
    reports = pd.Series(["F", "M", "Prefer not to answer", "Declined to answer"])
    assert sd.membership(reports, "F").tolist() == [1, 0, 0.5, 0.5]


def test_extrapolation_takes_a_horizon_with_a_continuous_instrument():
    rng = np.random.default_rng(1)
    z, time, end = rng.normal(size=600), rng.exponential(30, 600), rng.uniform(0, 8, 600)
    trial = pd.DataFrame({"z": z, "d": z > rng.normal(size=600), "y": np.minimum(time, end), "e": time < end})
    fit = sd.extrapolate(trial, **ROLES, event="e", horizon=3)
    assert (fit.estimate.abs() < 3 * fit.std_error).all()


def test_not_knowing_is_no_report_with_a_curly_apostrophe():
    reports = pd.Series(["F", "M", "Don\N{RIGHT SINGLE QUOTATION MARK}t know"])
    assert sd.membership(reports, "F").tolist() == [1, 0, 0.5]


def test_a_quantile_at_the_top_of_a_scale_is_as_uncertain_as_one_at_the_bottom():
    "Of 200 treated, 21 give the top mark. With 19 the 90th percentile would be 4, and the effect 0."
    marks = np.repeat([1, 2, 3, 4, 5] * 2, [30, 50, 70, 46, 4, 30, 50, 60, 39, 21])
    trial = pd.DataFrame({"d": np.repeat([0, 1], 200), "y": marks, "reversed": 6 - marks})
    top = sd.quantile_effects(trial, "y", "d", quantiles=[0.9]).tidy().iloc[0]
    bottom = sd.quantile_effects(trial, "reversed", "d", quantiles=[0.1]).tidy().iloc[0]
    assert top.estimate == 1 and top.conf_low <= 0
    assert top.std_error == pytest.approx(bottom.std_error)
