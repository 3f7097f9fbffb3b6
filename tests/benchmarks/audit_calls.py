"""Each public call that gives an estimate: what it takes, how it is made, and the truth it should find."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from audit_studies import BY_REFERENCE, COMPETING, HORIZON, OPTIONS, TIMES, expected, on_scale, sizes
from scipy.special import expit

import super_dummy as sd

ROLES = ("y", "d", "z")
STATES = ("untreated", "treated")
TREES = 100


@dataclass
class Answer:
    estimate: float
    pieces: list | None  # The 95% interval or set, where the call has one
    truth: float
    threats: list = field(default_factory=list)
    null: float | None = 0.0  # The value for no effect, where the call tests one
    result: object = None  # All that the call shows
    related: dict = field(default_factory=dict)  # By name, the other answers in it whose truth is known


def own_part(fit, at=0):
    """The result that holds a term of the last visit, and the term's place in it. Arms have their own."""
    if visits := fit.details.get("visits"):
        at += visits.index(visits[-1])
    if len(fit.terms) > 1 and fit.terms[at] in fit.related:
        return fit.related[fit.terms[at]], 0
    return fit, at


def answer(fit, truth, at=0, null=True, related=None):
    """From one term of a result, at the last visit."""
    own, at = own_part(fit, at)
    null = fit.null if null else None
    return Answer(own.values[at], own.shown_sets()[at], truth, fit.threats, null, fit, related or {})


def beside(fit, truths):
    """The answers of those related results that are there."""
    related = own_part(fit)[0].related
    return {name: answer(related[name], truth) for name, truth in truths.items() if name in related}


def by_assumption(study, truth):
    """What each assumption about dropout should find, where it holds."""
    truths = {"mar": truth(assumption="mar")}
    if study.levels["loss"] in ("at_random", "heavy"):
        truths |= dict.fromkeys(["complete", "latent"], truths["mar"])
    if study.levels["option"] in BY_REFERENCE:
        truths["jump_to_reference"] = truth(assumption="jump")
        truths["information_anchored"] = truth()
    if study.levels["option"] == "copy":
        truths["copy_reference"] = truth(assumption="copy")
    return truths


def bounded(table, study):
    """The intervals of a table of bounds, where their assumptions hold."""
    loss = study.levels["loss"]
    staying = study.rows.always_staying
    truths = {"manski": study.difference(assumption="mar")}
    if loss not in ("refusers", "by_visit"):
        truths["lee"] = study.offer(assumption="mar", among=staying)
    if loss not in ("refusers", "by_visit", "by_covariate", "by_block"):
        truths["always_reporters"] = study.difference(assumption="mar", among=staying)
    return {
        f"bounds: {name}": Answer(np.nan, [(table.conf_low[name], table.conf_high[name])], truths[name])
        for name in table.index.intersection(truths)
    }


def beside_an_effect(fit, study, group=None):
    """The answers that stand beside the compliers' effect, in everyone or in one group."""
    if study.levels["option"] == "super":  # its rows are weighted in its own way
        return {}
    if study.levels["arms"] == "crossovers":
        return beside(fit, {"intention_to_treat": study.offer()})
    truths = {"intention_to_treat": study.offer(group), "first_stage": study.first_stage(group)}
    truths["control_mean"], truths["treated_mean"] = study.means(group)
    if "scale" in study.arguments:
        truths["difference"] = study.difference(group)
    found = beside(fit, truths | by_assumption(study, partial(study.difference, group)))
    if group is not None:
        return {f"group: {name}": one for name, one in found.items()}
    tables = own_part(fit)[0].tables
    if "bounds" in tables:
        found |= bounded(tables["bounds"], study)
    if study.levels["arms"] == "three":
        found["second arm"] = answer(fit, study.effect(state="second"), 1)
    if "visits" in fit.details:  # the effect is the same at both
        found["earlier visit"] = answer(fit.related[fit.terms[0]], study.effect())
        found["mean of visits"] = answer(fit.related["mean"], study.effect())
    return found


def effect_of(fit, study):
    return answer(fit, study.effect(), related=beside_an_effect(fit, study))


def stages_of(fit, study):
    """The two answers that stand beside a regression's effect."""
    found = beside(fit, {"intention_to_treat": study.offer(), "first_stage": study.first_stage()})
    return {f"regression: {name}": one for name, one in found.items()}


def from_row(row, truth, threats=(), null=0.0):
    return Answer(row.estimate, [(row.conf_low, row.conf_high)], truth, list(threats), null)


def without(arguments, *names):
    return {name: value for name, value in arguments.items() if name not in names}


def grouped(study):
    """The arguments for a call that is told the groups, and so needs no covariate for them."""
    covariates = [name for name in study.arguments.get("covariates", []) if name != "g"]
    return study.arguments | {"covariates": covariates or None}


def linear(study):
    """The frame and arguments for a regression, whose control for x is linear in what the outcome is."""
    df = study.df.assign(x=expit(2 * study.df.x)) if "x" in study.df else study.df
    return df, study.arguments


def cace(study):
    return effect_of(study.ask(sd.cace, study.df, *ROLES, **study.arguments), study)


def intention_to_treat(study):
    fit = study.ask(sd.intention_to_treat, study.df, *ROLES, **study.arguments)
    truths = by_assumption(study, study.offer)
    if study.levels["option"] not in BY_REFERENCE:
        truths["control_mean"], truths["treated_mean"] = study.arm_means()
    related = {f"offer: {name}": one for name, one in beside(fit, truths).items()}
    return answer(fit, study.intention_to_treat(), related=related)


def group_effects(study):
    fit = study.ask(sd.group_effects, study.df, *ROLES, by="g", **grouped(study))
    related = beside_an_effect(fit, study, 0) | {"second group": answer(fit, study.effect(1), 1)}
    return answer(fit, study.effect(0), related=related)


def partially_linear(study):
    fit = study.ask(sd.partially_linear, study.df, *ROLES, **study.arguments)
    return answer(fit, study.effect(), related=stages_of(fit, study))


def tsls(study, **more):
    df, arguments = linear(study)
    if study.levels["design"] == "crossed":
        kept = [name for name in arguments["covariates"] if name not in ("room", "street")]
        arguments = arguments | {"covariates": kept or None, "absorb": ["room", "street"]}
    fit = study.ask(sd.tsls, df, *ROLES, **without(arguments, "n_jobs"), **more)
    found = answer(fit, study.effect(), related=stages_of(fit, study))
    return replace(found, pieces=[fit.details["bootstrap_interval"]]) if "bootstrap" in more else found


def effects_table(study):
    table = study.ask(sd.effects_table, study.df, ["y"], "d", "z", **study.arguments)
    (whole, entries), *_ = table.panels.items()
    entry = entries[0]
    assert "nan" not in repr(table) + ("" if whole.first.merged else repr(table.attrition()))
    if entry.result is not entry.difference:
        return answer(entry.result, study.effect())
    if entry.weak:
        return answer(sd.cace(study.df, *ROLES, **study.arguments), study.effect())
    return from_row(table.tidy().iloc[0], study.effect(), entry.result.threats)


def analyze(study):
    report = study.ask(sd.analyze, study.df, *ROLES, forest=False, **study.arguments)
    assert repr(report) and report.to_json()
    return replace(effect_of(report.effect, study), threats=report.threats)


def analyze_by(study):
    report = study.ask(sd.analyze, study.df, *ROLES, by="g", forest=False, **grouped(study))
    groups = next(iter(report.findings.values())).subgroups
    related = {"second group": from_row(groups.iloc[1], study.effect(1))}
    return replace(from_row(groups.iloc[0], study.effect(0)), related=related)


def subgroup_effect(study):
    """Membership is unknown for a fifth, unless it decides who is lost."""
    unsure = study.rng.random(len(study.df)) < (0 if study.levels["loss"] == "by_group" else 0.2)
    df = study.df.assign(member=study.df.g.mask(unsure))
    fit = study.ask(sd.subgroup_effect, df, *ROLES, membership="member", **grouped(study))
    return group_answer(fit, study, "membership")


def group_answer(fit, study, name):
    """The effect in the second of the study's groups, with everyone else's and the gap."""
    others = beside(fit, {"everyone_else": study.effect(0), "difference": study.effect(1) - study.effect(0)})
    related = {f"{name}: {key}": one for key, one in others.items()}
    return answer(fit, study.effect(1), related=related | beside_an_effect(fit, study, 1))


def recorded_group(study):
    """The records have a known sensitivity and specificity, and a tenth of them are blank."""
    rng, df = study.rng, study.df
    accuracy = [(0.9, 0.9), (0.8, 0.95), (0.75, 0.75)][rng.integers(3)]
    is_right = rng.random(len(df)) < np.where(df.g == 1, *accuracy)
    records = pd.Series(np.where((df.g == 1) == is_right, "yes", "no")).mask(rng.random(len(df)) < 0.1)
    member = sd.membership(records, "yes", accuracy=accuracy, weights=df.get("w"))
    fit = study.ask(
        sd.subgroup_effect, df.assign(member=member), *ROLES, membership="member", **grouped(study)
    )
    return group_answer(fit, study, "accuracy")


def predicted_group(n_groups, study):
    """An uncalibrated model reads x as well as the group. Who is verified may depend on what is seen."""
    rng, df = study.rng, study.df
    predicted = expit(
        rng.choice([0, 1, 3]) * (2 * df.g - 1) + df.x.clip(-3, 3) + rng.normal(size=len(df)) + 0.5
    )
    high = df.y.fillna(0) > df.y.median()
    chance = [0.25, 0.1 + 0.4 * predicted, 0.15 + 0.25 * (df.z == df.z.iloc[0]), 0.15 + 0.25 * high][
        rng.integers(4)
    ]
    unchecked = rng.random(len(df)) > chance
    if n_groups == 2:
        df = df.assign(predicted=predicted, checked=df.g.mask(unchecked))
        given = {"membership": "predicted", "verified": "checked"}
        return group_answer(
            study.ask(sd.subgroup_effect, df, *ROLES, **given, **grouped(study)), study, "verified"
        )
    labels = pd.Series(np.where(df.g == 1, "a", rng.choice(["b", "c"], len(df))))
    df = df.assign(a=predicted, b=(1 - predicted) / 3, checked=labels.mask(unchecked))
    fit = study.ask(
        sd.subgroup_effect, df, *ROLES, membership=["a", "b"], verified="checked", **grouped(study)
    )
    return answer(fit, study.effect(1), related={"verified: second group": answer(fit, study.effect(0), 1)})


def quantile_effects(study):
    medians = {state: np.median(study.compliers(state)) for state in STATES}
    fit = study.ask(sd.quantile_effects, study.df, *ROLES, quantiles=[0.5], **study.arguments)
    related = {f"median: {name}": one for name, one in beside(fit, medians).items()}
    return answer(fit, medians["treated"] - medians["untreated"], related=related)


def complier_distribution(study):
    untreated = study.compliers("untreated")
    cut = float(np.quantile(untreated, 0.6, method="lower")) if len(np.unique(untreated)) > 2 else 0.0
    shares = {state: np.mean(study.compliers(state) <= cut) for state in STATES}
    fit = study.ask(sd.complier_distribution, study.df, *ROLES, at=[cut], **study.arguments)
    related = {f"distribution: {name}": one for name, one in beside(fit, shares).items()}
    return answer(fit, shares["treated"] - shares["untreated"], related=related)


def own_average(study):
    """The square of a share is not linear in it, so the delta method has work to do."""
    untreated = study.compliers("untreated")
    cut = float(np.quantile(untreated, 0.6, method="lower")) if len(np.unique(untreated)) > 2 else 0.0
    low, high = (np.mean(study.compliers(state) <= cut) for state in STATES)

    @sd.average("the effect on the chance that two are both low", {"low": lambda rows: rows.outcome <= cut})
    def both_low(low):
        return low.treated**2 - low.untreated**2

    return answer(study.ask(both_low, study.df, *ROLES, **study.arguments), high**2 - low**2)


def randomization_test(study):
    test = study.ask(
        sd.randomization_test, study.df, *ROLES, n_draws=499, **without(study.arguments, "n_jobs")
    )
    return Answer(test.estimate, [test.conf_int()], study.effect(), test.threats)


def survival_curves(study):
    curves = study.ask(sd.survival_curves, study.df, *ROLES, **without(study.arguments, "measure"))
    rows = curves.tidy().query("time == @HORIZON", local_dict={"HORIZON": HORIZON})
    threats = [note for note in curves.notes if hasattr(note, "kind")]
    control, assigned = (risk if "cause" in study.arguments else 1 - risk for risk in study.arm_means())
    related = {"assigned arm's curve": from_row(rows.iloc[1], assigned)}
    return replace(from_row(rows.iloc[0], control, threats, None), related=related)


def tipping_grid(study):
    """The assigned arm's missing outcomes are raised, and the controls' are not."""
    grid = study.ask(sd.tipping_grid, study.df, *ROLES, shifts=[0, 0.2], **study.arguments)
    gain = 0.2 * np.average(study.rows.leaving, weights=study.rows.weight) / study.first_stage()
    return from_row(
        grid[(grid.iloc[:, 0] > 0) & (grid.iloc[:, 1] == 0)].iloc[0], study.effect() + gain, null=None
    )


def win_probability(study):
    low, high = np.sort(study.compliers("untreated")), study.compliers("treated")
    truth = np.mean([np.searchsorted(low, high, side) for side in ("left", "right")]) / len(low)
    return answer(study.ask(sd.win_probability, study.df, *ROLES, **study.arguments), truth)


def rate_ratio(study):
    """Each event is counted if it falls in the row's own share of the time."""
    seen = study.rng.uniform(0.3, 1, len(study.df))
    counted = study.rng.binomial(study.df.y.fillna(0).astype(int), seen) + 0 * study.df.y
    fit = study.ask(
        sd.rate_ratio, study.df.assign(y=counted, seen=seen), *ROLES, exposure="seen", **study.arguments
    )
    low, high = study.means()
    rates = beside(fit, {"control_mean": low, "treated_mean": high, "difference": high - low})
    return answer(fit, high / low, related={f"rate: {name}": one for name, one in rates.items()})


def switching_effect(study):
    """Those who are not treated at the start switch at a share of their own time, if they ever do."""
    rng, df, psi = study.rng, study.df, -0.5 * study.levels["effect"]
    untreated, cutoff = rng.exponential(np.exp(2 * df.y)), rng.uniform(3, 8, len(df))
    starts = untreated * np.where(df.d == 1, 0, rng.uniform(0.3, 1.5, len(df)).clip(max=1))
    ends = starts + (untreated - starts) * np.exp(-psi)
    df = df.assign(y=np.minimum(ends, cutoff), e=ends <= cutoff, cutoff=cutoff)
    given = without(study.arguments, "covariates") | {"event": "e", "follow_up": "cutoff"}
    fit = study.ask(sd.switching_effect, df.assign(on=(df.y - starts).clip(0)), "y", "on", "z", **given)
    return Answer(fit.estimate, [fit.conf_int()], psi, fit.threats)


def attrition_bounds(study):
    bounds = study.ask(sd.attrition_bounds, study.df, *ROLES, **study.arguments)
    threats = [note for note in bounds.notes if hasattr(note, "kind")]
    related = bounded(bounds.tidy(), study)
    return replace(related.pop("bounds: always_reporters"), threats=threats, related=related)


def attrition_sensitivity(study):
    return from_row(
        study.ask(sd.attrition_sensitivity, study.df, *ROLES, shifts=[0], **study.arguments).iloc[0],
        study.effect(),
    )


def formula(study):
    df, arguments = linear(study)
    controls = [f"I(2 * {name})" if name == "noise" else name for name in arguments.get("covariates", ["1"])]
    text = f"y ~ {' + '.join(controls)} | {arguments.get('strata', 0)} | d ~ z"
    fit = study.ask(
        sd.tsls, df, formula=text, with_controls=True, **without(arguments, "covariates", "strata")
    )
    return answer(fit, study.effect())


def contrast(study):
    fit = study.ask(sd.group_effects, study.df, *ROLES, by="g", **grouped(study))
    return answer(fit.contrast(dict(zip(fit.terms, [-1, 1]))), study.effect(1) - study.effect(0), null=False)


def baselines(method, study):
    """A baseline that is missing for a fifth, beside an outcome that has none."""
    df, arguments = linear(study)
    before = df.noise + 10 * study.rows.untreated.to_numpy()
    df = df.assign(before=before.mask(study.rng.random(len(df)) < 0.2), other=df.y + df.noise)
    table = study.ask(
        sd.effects_table,
        df,
        ["y", "other"],
        "d",
        "z",
        baselines={"y": "before"},
        adjust="fdr",
        method=method,
        **arguments,
    )
    return from_row(table.tidy().iloc[0], study.effect())


def exclusion(study):
    """The instrument adds a known amount to the outcome."""
    df = study.df.assign(y=study.df.y + 0.2 * study.df.z)
    table = study.ask(sd.exclusion_sensitivity, df, *ROLES, direct=0.2, **study.arguments)
    return from_row(table.iloc[0], study.effect(), table.attrs["threats"])


def exclusion_formula(study):
    df, arguments = linear(study)
    text = f"y ~ {' + '.join(arguments.get('covariates', ['1']))} | {arguments.get('strata', 0)} | d ~ z"
    df = df.assign(y=df.y + 0.2 * (df.z == arguments.get("assigned", 1)))
    given = without(arguments, "covariates", "strata")
    table = study.ask(sd.exclusion_sensitivity, df, formula=text, direct=0.2, **given)
    return from_row(table.iloc[0], study.effect(), table.attrs["threats"])


def confounding(method, study):
    """A confounder that each cluster shares is left out, and the bounds are told its true strength."""
    rng, (df, arguments), effect = study.rng, linear(study), 0.2 * study.levels["effect"]
    units = df.get("cluster", df.index).to_numpy()
    hidden, draw = rng.normal(size=len(df))[units], rng.random(len(df))[units]
    z, rest = draw < expit(hidden), df.y + 0.15 * hidden
    took = z & (rng.random(len(df)) < 0.7)
    known = np.column_stack([np.ones(len(df)), z, df[arguments.get("covariates", [])]])[seen := rest.notna()]
    left = [np.linalg.lstsq(x, rest[seen])[1][0] for x in (known, np.column_stack([known, hidden[seen]]))]
    # The mean of 1 / π(1 − π) is 4 without the confounder, and 2 + 2√e with it.
    shares = 1 - 4 / (2 + 2 * np.exp(0.5)), 1 - left[1] / left[0]
    df = df.assign(y=rest + effect * took, d=took, z=z)
    row = study.ask(sd.confounding_sensitivity, df, *ROLES, shares=[shares], method=method, **arguments).iloc[
        0
    ]
    return Answer(np.nan, [(row.conf_low, row.conf_high)], effect)


def extrapolate(continuous, study):
    """The effect falls with the resistance, and one of the three averages is drawn."""
    rng, df, slope = study.rng, study.df, 0.4 * study.levels["effect"]
    z, u = rng.normal(size=len(df)) if continuous else df.z, rng.random(len(df))
    p = expit((z if continuous else 2 * z - 1) + 0.3 * df.x * ("x" in study.arguments.get("covariates", [])))
    df = df.assign(y=df.y + 0.2 * u + (u < p) * slope * (1 - u), d=u < p, z=z)
    fit = study.ask(
        sd.extrapolate,
        df,
        *ROLES,
        outcome_range=(-9, 99),
        **without(study.arguments, *["propensity"] * continuous),
    )
    groups = {"ate": (1, 0.5), "att": (p, p / 2), "atu": (1 - p, (1 + p) / 2)}  # share, and mean resistance
    related = {}
    for at, (name, (share, mean)) in enumerate(groups.items()):
        related[f"extrapolated: {name}"] = answer(fit, study.average(slope * (1 - mean) + 0 * p, share), at)
    return replace(list(related.values())[rng.integers(3)], related=related)


def share_of_compliers(call, study):
    fit = call(study.df, "d", "z", **study.arguments)
    return answer(getattr(fit, "overall", fit), study.first_stage(), null=False)


def type_dummies(study):
    """The complier dummy's mean is the share of compliers. It is given the first stage's standard error."""
    dummy = sd.type_dummies(study.df, "d", "z", **study.arguments).complier
    weights = study.df.get(study.arguments.get("weights", ""))
    mean = np.average(dummy, weights=None if weights is None else weights[dummy.index])
    fit = sd.first_stage(study.df, "d", "z", **study.arguments)
    return answer(replace(fit, values=np.array([mean])), study.first_stage(), null=False)


def marginal_effects(study):
    """The effect is the same at every resistance, and the instrument is made continuous."""
    rng, (df, arguments) = study.rng, linear(study)
    push, resistance = rng.normal(size=len(df)), rng.random(len(df))
    took, effect = resistance < expit(1.5 * push), 0.2 * study.levels["effect"]
    df = df.assign(y=df.y + effect * took + 0.1 * resistance, d=took, z=push)
    return answer(
        study.ask(sd.marginal_effects, df, *ROLES, degree=1, points=3, **without(arguments, "propensity")),
        effect,
        1,
    )


def judges(study, estimator):
    """Forty instruments, with the study's strata absorbed beside a set of months."""
    rng, (df, arguments) = study.rng, linear(study)
    judge, month, risk = (
        rng.integers(40, size=len(df)),
        rng.integers(len(df) // 10, size=len(df)),
        rng.normal(size=len(df)),
    )
    took, effect = risk + np.linspace(-1.2, 1.2, 40)[judge] > 0, 0.2 * study.levels["effect"]
    df = df.assign(
        y=df.y + effect * took + 0.2 * risk + month % 2, d=took, z=pd.Categorical(judge), month=month
    )
    return answer(
        study.ask(
            sd.tsls, df, *ROLES, absorb="month", estimator=estimator, **without(arguments, "propensity")
        ),
        effect,
    )


def fit_to_columns(forest, df, roles, arguments):
    """The forest, fitted to a frame's columns as a call with these arguments would read them, and its X."""
    given = without(arguments, "covariates", "random_state", "n_jobs")
    for name in given.keys() & {"cluster", "strata", "propensity", "weights", "event", "auxiliary"}:
        given[name] = df[given[name]]
    if "weights" in given:
        given["sample_weight"] = given.pop("weights")
    X = df[list(dict.fromkeys(["x", "g", *arguments.get("covariates", [])]))]
    return forest.fit(X, *(df[role] for role in roles), **given), X


def fitted(forest, study):
    return fit_to_columns(forest, study.df, ROLES, study.arguments)


def forest_average(df, *roles, kind, **arguments):
    return fit_to_columns(kind(TREES), df, roles, arguments)[0].average_effect()


def average_effect(kind, study):
    roles = ROLES if kind in (sd.TransformedOutcomeForest, sd.InstrumentalForest) else ROLES[:2]
    return effect_of(study.ask(forest_average, study.df, *roles, kind=kind, **study.arguments), study)


def forest_subset(study):
    return answer(
        fitted(sd.TransformedOutcomeForest(TREES), study)[0].average_effect(subset="g == 1"), study.effect(1)
    )


def forest_projection(study):
    fit = fitted(sd.TransformedOutcomeForest(TREES), study)[0].best_linear_projection(["g"])
    return answer(fit, study.effect(1) - study.effect(0), 1)


def forest_policy(study):
    """The rule's gain over offering to nobody."""
    forest, X = fitted(sd.TransformedOutcomeForest(TREES), study)
    policy = forest.policy_tree(depth=1, covariates=["g"], lower_is_better=False)
    return answer(
        policy.value,
        np.average(study.rows.offered * policy.predict(X), weights=study.rows.weight) * study.kept(),
        null=False,
    )


def forest_ranking(study):
    """Ranked by a covariate that the effect does not depend on, both areas are zero."""
    forest, _ = fitted(sd.TransformedOutcomeForest(TREES), study)
    return answer(forest.ranking_curve(study.df.noise, lower_is_better=False), 0.0, null=False)


def forest_groups(study):
    forest, _ = fitted(sd.TransformedOutcomeForest(TREES), study)
    return answer(forest.sorted_effects(2, priorities=study.df.noise), study.effect())


def forest_population(study):
    """Three in four of the new people are in the group that gains more, and their `x` is higher."""
    forest, X = fitted(sd.TransformedOutcomeForest(TREES), study)
    odds = (1 + 2 * study.rows.g) * expit(study.rows.x)
    rows = study.rows.iloc[chosen := study.rng.choice(len(X), 5000, p=odds / odds.sum())]
    return answer(
        forest.average_effect(population=X.iloc[chosen]),
        rows.offered.sum() / rows.complying.sum() * study.kept(),
    )


def forest_costs(study):
    """A cost for each person, in a study of two arms or three; the second arm costs too much to be chosen."""
    forest, X = fitted(sd.TransformedOutcomeForest(TREES), study)
    cost = study.rng.random(len(X)) * np.abs(study.intention_to_treat())
    several = "control" in study.arguments
    policy = forest.policy_tree(1, cost={"a": cost, "b": 99} if several else cost, lower_is_better=False)
    offered = policy.predict(X) == ("a" if several else True)
    gains = study.rows.offered * study.kept() - cost * study.rows.complying
    return answer(policy.value, np.average(gains * offered, weights=study.rows.weight), null=False)


def evaluate_rules(study):
    """The difference of two rules that partly agree."""
    df, rows = study.df, study.rows
    rules = {"new": df.g == 1, "old": df.x + df.noise > 0.5}
    truth = np.average(rows.offered * (1.0 * rules["new"] - rules["old"]), weights=rows.weight) * study.kept()
    if "control" in study.arguments:
        rules = {name: np.where(rule, "a", "none") for name, rule in rules.items()}
    fit = sd.evaluate(df, *ROLES, rules=rules, lower_is_better=False, **study.arguments)
    gain = study.offer(among=rows.g) * study.average(rows.g)
    return answer(fit.related["differences"], truth, null=False, related={"rule's gain": answer(fit, gain)})


def evaluate_scores(study):
    """The groups as a score, against noise. The top group's mean of −log(rank) − 1 is −log(its share)."""
    rows, scores = study.rows, {"new": "g", "old": "noise"}
    fit = sd.evaluate(study.df, *ROLES, scores=scores, lower_is_better=False, **study.arguments)
    share = np.average(rows.g, weights=rows.weight)
    low, high = (np.average(rows.offered, weights=rows.weight * (rows.g == g)) for g in (0, 1))
    return answer(
        fit.related["differences"], -share * np.log(share) * (high - low) * study.kept(), null=False
    )


def ratio_metric(table, study):
    """Each row's denominator has a mean of 2, and of 3 under treatment."""
    df = study.df.assign(views=study.rng.poisson(2 + study.df.d))
    low, high = study.means()
    truth = on_scale(low / 2, high / 3, study.arguments.get("scale"))
    if table:
        found = study.ask(
            sd.effects_table, df, ["y"], "d", "z", denominators={"y": "views"}, **study.arguments
        )
        return from_row(found.tidy().iloc[0], truth, null=None)
    return answer(study.ask(sd.cace, df, *ROLES, denominator="views", **study.arguments), truth, null=False)


def fourteen_looks(study):
    """What is left of the intervals of fourteen looks, as the rows arrive."""
    df, ends = study.df.sample(frac=1, random_state=1), []
    for day in range(1, 15):
        fit = sd.cace(df.head(len(df) * day // 14), *ROLES, **study.arguments)
        margin = fit.test(study.effect(), planned=len(df))
        ends.append(
            np.ravel(fit.robust_set(planned=len(df)))[[0, -1]] if fit.weak else fit.conf_int(planned=len(df))
        )
        assert fit.weak or (margin.p_value > 0.05) == (ends[-1][0] < study.effect() < ends[-1][1])
    return Answer(np.nan, [(max(low for low, _ in ends), min(high for _, high in ends))], study.effect())


def one_persons_effect(kind, study):
    forest, X = fitted(kind(4 * TREES), study)
    row, kind = study.rows.iloc[0], study.levels["outcome"]
    truth = (expected(kind, row.treated) - expected(kind, row.untreated)) * study.kept()
    found = forest.predict_interval(X.head(1)).iloc[0]
    return from_row(
        found.xs(found.index[0][1], level=1) if forest.outputs_ else found, truth, forest.threats_
    )


def causal_tree(study):
    return from_row(fitted(sd.CausalTree(), study)[0].tidy().iloc[0], study.effect())


class LinearMeanForest(sd.LinearMomentForest):
    def equations(self, data):
        return data.y[:, None], np.ones((len(data.y), 1, 1))


class MeanForest(sd.MomentForest):
    def moment(self, theta, data):
        return data.y[:, None] - theta

    def start(self, data):
        return [1.0]


def regression(kind, study):
    """A forest of the outcome alone, on a covariate that predicts nothing."""
    df, level = study.df, study.rows.untreated.to_numpy()
    given = {"sample_weight": df.w} if "weights" in study.arguments else {}
    truth = np.average(expected(study.levels["outcome"], level), weights=study.rows.weight)
    X, point = df[["noise"]], pd.DataFrame({"noise": [0.0]})
    if kind is sd.BoostedRegressionForest:
        return Answer(kind(TREES).fit(X, df.y, **given).predict(point)[0], None, truth, null=None)
    if kind is sd.SurvivalForest:
        found, truth = (
            kind(4 * TREES).fit(X, df.y, df.e, **given).survival_interval(point, HORIZON),
            1 - truth,
        )
    elif kind is sd.QuantileForest:
        found = kind(4 * TREES, quantiles=0.5).fit(X, df.y, **given).predict_interval(point)
        truth = np.median(study.compliers("untreated"))
    else:
        found = kind(4 * TREES).fit(X, df.y, **given).predict_interval(point)
    row = found.iloc[0]
    return from_row(row.xs(row.index[-1][1], level=1) if row.index.nlevels > 1 else row, truth, null=None)


@dataclass
class Call:
    run: Callable
    levels: dict = field(default_factory=dict)  # For some factors, the only levels that it takes
    weight: int = 1  # How often it is drawn, beside the others


def only(*options, **levels):
    return {"option": ["default", *options], **levels}


UNTIMED = ["normal", "skewed", "spending", "count", "binary", "rare"]
NO_VISIT = ["at_random", "none", "heavy", "by_covariate", "by_block", "by_group", "refusers", "by_modifier"]
DESIGN = ("randomized", "subset", "labels", "seed")
TWO = {"arms": ["two"]}
PLAIN = only(*DESIGN, **TWO, outcome=UNTIMED, loss=NO_VISIT)
COMPLETE = only(*DESIGN, outcome=UNTIMED, loss=["at_random", "none", "heavy"])
OFFERED = only(
    *DESIGN, **TWO, outcome=["normal"], loss=["none"], compliance=["one_sided", "two_sided"], effect=[True]
)
SCALES = ("ratio", "odds_ratio", "lift")
OVER_TIME = ("visits", *BY_REFERENCE, *COMPETING)
# Large studies are for the calls that are quick there, and whose truth is exact.
LARGE = {"size": sizes(most=60_000)}
HUGE = {"size": sizes(most=500_000)}
ASKED = {"size": sizes(300), "weights": ["none", "sampling"]}
FOREST = only("randomized", "labels", *COMPETING, **ASKED, arms=["two", "three"])
ONE_ARM = FOREST | TWO
UNBLOCKED = ["coin", "tenth", "known_odds", "clusters", "observational"]
REBUILT = only(
    **TWO, **ASKED, outcome=["normal", "skewed", "count"], loss=["none", "at_random"], compliance=["full"]
)
NO_EFFECT = only(
    **TWO, **ASKED, design=["coin"], compliance=["full"], effect=[False], loss=["none", "at_random"]
)
RANDOMIZED = ["coin", "tenth", "known_odds", "pairs", "blocks_of_4", "blocks_of_8", "sites", "clusters"]
RANDOMIZED += ["paired_clusters", "lotteries", "classes"]
CALLS = {
    "cace": Call(cace, {"option": list(OPTIONS)} | HUGE, 12),
    "intention_to_treat": Call(intention_to_treat, only(*DESIGN, *SCALES, *OVER_TIME, "complete") | HUGE, 3),
    "effects_table": Call(effects_table, only(*DESIGN, *SCALES, "latent", "complete") | HUGE, 2),
    "analyze": Call(analyze, only(*DESIGN, *SCALES, *OVER_TIME, "latent", "complete", "dose") | LARGE, 3),
    "analyze_by": Call(analyze_by, only(*DESIGN, arms=["two", "three"], size=sizes(100)), 2),
    "group_effects": Call(
        group_effects,
        only(*DESIGN, "complete", "learners", "visits", *COMPETING, **TWO, size=sizes(100, 60_000)),
        2,
    ),
    "subgroup_effect": Call(subgroup_effect, PLAIN | ASKED),
    "recorded_group": Call(
        recorded_group, PLAIN | ASKED | {"loss": [one for one in NO_VISIT if one != "by_group"]}
    ),
    "predicted_group": Call(partial(predicted_group, 2), PLAIN | ASKED | {"size": sizes(1000)}, 2),
    "predicted_groups": Call(partial(predicted_group, 3), PLAIN | ASKED | {"size": sizes(1000)}),
    "first_stage": Call(partial(share_of_compliers, sd.first_stage), OFFERED | HUGE),
    "complier_profile": Call(partial(share_of_compliers, sd.complier_profile), OFFERED),
    "compliance_model": Call(partial(share_of_compliers, sd.compliance_model), OFFERED),
    "type_dummies": Call(type_dummies, OFFERED),
    "tsls": Call(tsls, COMPLETE | TWO | HUGE, 2),
    # Stata's errors hold where no correction is called for.
    "tsls_conventional": Call(
        partial(tsls, variance="conventional"),
        COMPLETE | TWO | {"size": sizes(300), "design": ["coin", "sites"], "outcome": ["normal", "count"]},
    ),
    "tsls_judges": Call(
        partial(judges, estimator=None), REBUILT | {"size": sizes(1000), "effect_made": True}
    ),
    "tsls_liml": Call(partial(judges, estimator="liml"), REBUILT | {"size": [3000], "effect_made": True}),
    "tsls_bootstrap": Call(
        partial(tsls, bootstrap=499), COMPLETE | TWO | {"design": ["clusters", "paired_clusters"]}
    ),
    "partially_linear": Call(partially_linear, COMPLETE | TWO | LARGE),
    "marginal_effects": Call(marginal_effects, REBUILT | {"design": UNBLOCKED, "effect_made": True}),
    "quantile_effects": Call(quantile_effects, PLAIN | {"outcome": ["normal", "skewed"]}),
    "complier_distribution": Call(complier_distribution, PLAIN),
    "randomization_test": Call(randomization_test, COMPLETE | TWO | {"design": RANDOMIZED}),
    "survival_curves": Call(
        survival_curves, only(*DESIGN, *COMPETING, outcome=["risk"], arms=["two", "three"]) | LARGE
    ),
    "switching_effect": Call(
        switching_effect,
        OFFERED
        | only("seed", design=[name for name in RANDOMIZED if name not in ("known_odds", "classes")])
        | {
            "size": sizes(100, 1000),
            "weights": ["none", "sampling"],
            "effect": [False, True],
            "effect_made": True,
        },
    ),
    "own_average": Call(
        own_average, PLAIN | ASKED | only(*DESIGN, "visits", "complete", arms=["two", "three"])
    ),
    "win_probability": Call(win_probability, PLAIN | only(*DESIGN, "visits", "complete")),
    "rate_ratio": Call(rate_ratio, PLAIN | ASKED | {"outcome": ["count"]}),
    "tipping_grid": Call(
        tipping_grid,
        PLAIN | ASKED | only(*DESIGN, "visits", outcome=["normal"], loss=["at_random", "by_group"]),
    ),
    "tsls_formula": Call(formula, COMPLETE | TWO | LARGE | {"design": RANDOMIZED}),
    "contrast": Call(contrast, only(*DESIGN, "complete", **TWO, size=sizes(300))),
    **{
        f"baselines_{method}": Call(
            partial(baselines, method), COMPLETE | TWO | ASKED | only("seed", "labels")
        )
        for method in ("adjusted", "tsls")
    },
    "exclusion_formula": Call(
        exclusion_formula, OFFERED | {"design": ["coin", "pairs", "sites", "clusters"]}
    ),
    "exclusion_sensitivity": Call(
        exclusion,
        only(
            "randomized",
            "subset",
            "seed",
            "visits",
            "complete",
            **TWO,
            outcome=["normal", "skewed", "count"],
            compliance=["one_sided", "two_sided"],
        ),
    ),
    **{
        f"confounding_{method}": Call(
            partial(confounding, method), REBUILT | {"design": ["coin", "clusters"], "effect_made": True}
        )
        for method in ("adjusted", "tsls")
    },
    "extrapolate": Call(
        partial(extrapolate, False),
        REBUILT | {"loss": NO_VISIT[:6], "size": sizes(300, 500_000), "effect_made": True},
    ),
    "extrapolate_continuous": Call(
        partial(extrapolate, True), REBUILT | {"design": UNBLOCKED, "effect_made": True}
    ),
    "attrition_bounds": Call(
        attrition_bounds,
        COMPLETE | TWO | HUGE | {"loss": ["at_random", "none", "heavy", "by_group", "by_modifier"]},
    ),
    "attrition_sensitivity": Call(
        attrition_sensitivity, PLAIN | ASKED | {"loss": ["at_random", *NO_VISIT[2:6]]}
    ),
    "TransformedOutcomeForest": Call(
        partial(average_effect, sd.TransformedOutcomeForest), FOREST | {"size": sizes(300, 120_000)}
    ),
    "InstrumentalForest": Call(partial(average_effect, sd.InstrumentalForest), ONE_ARM),
    "forest_subset": Call(forest_subset, ONE_ARM),
    "forest_projection": Call(forest_projection, ONE_ARM),
    "forest_policy": Call(forest_policy, ONE_ARM | {"size": sizes(1000)}),
    "forest_population": Call(forest_population, FOREST),
    "forest_costs": Call(forest_costs, FOREST | {"size": sizes(1000)}),
    "evaluate_rules": Call(evaluate_rules, FOREST),
    "evaluate_scores": Call(evaluate_scores, ONE_ARM),
    **{
        name: Call(
            partial(ratio_metric, name != "ratio_metric"),
            PLAIN | ASKED | only("seed", "lift", "complete", outcome=["normal", "skewed", "count"]),
        )
        for name in ("ratio_metric", "ratio_metric_table")
    },
    "fourteen_looks": Call(
        fourteen_looks,
        COMPLETE | TWO | ASKED | only(design=["coin", "known_odds"], size=[3000], adjusted=[False]),
    ),
    "forest_ranking": Call(forest_ranking, ONE_ARM),
    "forest_groups": Call(forest_groups, ONE_ARM),
    "forest_person": Call(partial(one_persons_effect, sd.TransformedOutcomeForest), ONE_ARM),
    "CausalTree": Call(causal_tree, ONE_ARM | only("randomized", "labels", outcome=UNTIMED, loss=NO_VISIT)),
}
UNINSTRUMENTED = ONE_ARM | {"compliance": ["full"], "option": ["default", "randomized"]}
OTHER_FORESTS = {
    "CausalForest": Call(partial(average_effect, sd.CausalForest), UNINSTRUMENTED),
    "LocalLinearCausalForest": Call(partial(average_effect, sd.LocalLinearCausalForest), UNINSTRUMENTED),
    "LinearModelForest": Call(
        partial(one_persons_effect, sd.LinearModelForest),
        only(
            **TWO, **ASKED, outcome=UNTIMED, loss=["none", "at_random"], design=["coin", "sites", "clusters"]
        ),
    ),
    **{
        kind.__name__: Call(partial(regression, kind), NO_EFFECT | {"outcome": outcomes})
        for kind, outcomes in [
            (sd.RegressionForest, ["normal", "count"]),
            (sd.LocalLinearForest, ["normal", "count"]),
            (sd.BoostedRegressionForest, ["normal"]),
            (LinearMeanForest, ["normal", "count"]),
            (MeanForest, ["normal"]),
            (sd.QuantileForest, ["normal"]),
            (sd.ProbabilityForest, ["binary"]),
            (sd.SurvivalForest, TIMES[:1]),
        ]
    },
}
CALLS |= OTHER_FORESTS
