"""The same study in another form, which must give the same answer.

A form is a function from a question to the same question put in another way. Its entry in FORMS says
which questions can be put so, and how nearly the answers must agree.
"""

import io
import json
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from audit_calls import forest_average, own_part
from audit_results import ROUNDING, shown, threats_of
from audit_studies import OUTLYING, RECODED, TIMES, long_of

import super_dummy as sd
from super_dummy.report.cli import main

IDENTICAL = 1e-4  # of a number, or of the standard error if that is more; learners work in single precision
NEARLY = 0.5  # standard errors, by which the end of an interval may move
IDS = ("strata", "cluster", "id")
COLUMN_ARGUMENTS = ("strata", "cluster", "weights", "counts", "propensity", "event", "subject", "visit")
IN_OUTCOME_UNITS = ("horizon", "at", "shifts", "direct", "outcome_range")
CONTINUOUS = ("normal", "skewed", "spending")


def changed(question, df=None, **arguments):
    """The question with another frame or other arguments. An argument of None is taken away."""
    arguments = {name: value for name, value in (question.arguments | arguments).items() if value is not None}
    return replace(question, df=question.df if df is None else df, arguments=arguments)


def one_of(choices, rng):
    return choices[rng.integers(len(choices))]


def with_strangers(df, rng, **marks):
    """The frame, mixed with marked copies of a third of its rows that have each other's outcomes."""
    copies = df.sample(frac=1 / 3, random_state=rng)
    copies = copies.assign(y=rng.permutation(copies.y), **marks)
    return pd.concat([df, copies], ignore_index=True).sample(frac=1, random_state=rng)


def rows_in_another_order(question, rng):
    return changed(question, question.df.sample(frac=1, random_state=rng))


def long_or_wide(question, rng):
    df = question.df
    if "subject" not in question.arguments:
        return changed(question, long_of(df), auxiliary=None, subject="id", visit="week")
    wide = df[df.week == 1].set_index("id")
    wide = wide.assign(visit=wide.y, y=df[df.week == 2].set_index("id").y)
    return changed(question, wide.reset_index(), auxiliary=["visit"], subject=None, visit=None)


def blank_rows(question, rng):
    df = question.df
    left = df[~df.id.isin(df.id[df.week == 2])]
    return changed(question, pd.concat([df, left.assign(week=2, y=np.nan)], ignore_index=True))


def visits_as_dates_or_text(question, rng):
    dates = pd.to_datetime(["2024-12-20", "2025-01-10"])
    first, last = one_of([dates, ("Week 4", "Week 12"), ("Week-4", "Week-12")], rng)
    return changed(question, question.df.assign(week=question.df.week.map({1: first, 2: last})))


def roles_as_series(question, rng):
    """Each in an order of its own, and all with one name, which may be that of another column."""
    name = one_of([None, "value", "z", "y"], rng)

    def series(column):
        return question.df[column].sample(frac=1, random_state=rng).rename(name)

    arguments = {
        role: series(question.arguments[role]) for role in COLUMN_ARGUMENTS if role in question.arguments
    }
    roles = tuple(series(role) if isinstance(role, str) else role for role in question.roles)
    return replace(changed(question, **arguments), roles=roles)


def subset_or_filtered(question, rng):
    df = question.df
    if "subset" in question.arguments:
        return changed(question, df[df.kept], subset=None)
    return changed(
        question, with_strangers(df.assign(part="main"), rng, part="pilot"), subset="part == 'main'"
    )


def zero_weights(question, rng):
    df = question.df if "weights" in question.arguments else question.df.assign(w=1.0)
    return changed(question, with_strangers(df, rng, w=0.0), weights="w")


def rescaled_weights(question, rng):
    return changed(question, question.df.assign(w=question.df.w * one_of([1e-12, 1e6], rng)))


def rescaled_outcome(factor, question, rng):
    df = question.df.copy()
    df[df.columns.intersection(["y", "visit", "on", "cutoff"])] *= factor
    given = question.arguments
    amounts = {name: np.multiply(given[name], factor).tolist() for name in IN_OUTCOME_UNITS if name in given}
    return changed(question, df, **amounts)


def shifted_outcome(question, rng):
    df = question.df.copy()
    df[df.columns.intersection(["y", "visit"])] += 1e9
    return changed(question, df)


def arms_recoded(question, rng):
    codings = [
        lambda column: column.astype(bool),
        lambda column: column.astype("boolean"),
        lambda column: column.astype("Int64"),
        lambda column: column.astype("category"),
        lambda column: column + 1,
        lambda column: column.map({0: "No", 1: " yes"}),
        lambda column: column.map({0: "control", 1: "TREATED"}),
    ]
    df = question.df.copy()
    for name in ("d", "z"):
        if df[name].isin([0, 1]).all():
            df[name] = one_of(codings, rng)(df[name].astype(int))
    return changed(question, df)


def instrument_reversed(question, rng):
    df = question.df.copy()
    flipped = df.columns.intersection(["z", "propensity"])
    df[flipped] = 1 - df[flipped]
    return changed(question, df)


def ids_as_text(question, rng):
    df = question.df.copy()
    for name in df.columns.intersection(IDS):
        df[name] = "no. " + pd.Series(rng.permutation(df[name].max() + 1)[df[name]], df.index).astype(str)
    return changed(question, df)


def idle_covariate(question, rng):
    covariates = question.arguments["covariates"]
    df = question.df.assign(idle=one_of([7.0, np.nan, question.df[covariates[0]]], rng))
    return changed(question, df, covariates=[*covariates, "idle"])


def two_threads(question, rng):
    return changed(question, n_jobs=1 if question.arguments.get("n_jobs", -1) != 1 else 2)


def as_formula(question, rng):
    """Each number is stored in disguise, and a term of the formula brings it back."""
    disguises = [
        ("{}", "{}", lambda column: column),
        ("{} (raw)", "`{} (raw)`", lambda column: column),
        ("{}_root", "I({}_root ** 3)", np.cbrt),
        ("{}_root", "I({}_root ^ 3)", np.cbrt),
        ("{}_grown", "np.log({}_grown)", lambda column: np.exp(column / 100)),
        ("{}_less", "I({}_less + 1)", lambda column: column - 1),
    ]
    df = question.df.copy()
    terms = []
    for name in question.arguments.get("covariates") or []:
        stored, term, disguise = one_of(disguises, rng)
        df[stored.format(name)] = disguise(df.pop(name))
        terms.append(term.format(name))
    df["arm"] = (df.pop("z") + 1).astype("category")
    instrument = one_of(["I(arm == 2)", "(arm == 2)"], rng)
    text = f"y ~ {' + '.join(terms) or 1} | 0 | d ~ {instrument}"
    return replace(changed(question, df, formula=text, covariates=None), roles=())


def _flags(arguments):
    for name, value in arguments.items():
        flag = "--" + name.replace("_", "-")
        if name == "forest":
            yield "--no-forest"
        elif name == "randomized":
            yield from (flag, "yes" if value else "no")
        elif value is True:
            yield flag
        elif value is not None:
            yield from (flag, *map(str, np.atleast_1d(value)))


def _run_command(df, *flags):
    """The headline result of the command, on the frame as a CSV file."""
    categories = df.select_dtypes("category").columns.tolist()
    if categories:
        flags = (*flags, "--categorical", *categories)
    output, errors = io.StringIO(), io.StringIO()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(output), redirect_stderr(errors):
        path = Path(folder) / "study.csv"
        df.to_csv(path, index=False)
        status = main([str(path), "--json", *flags])
    if status:
        raise RuntimeError(errors.getvalue().strip())
    return sd.Result.from_dict(json.loads(output.getvalue()))


def by_command(question, rng):
    arguments = dict(zip(["outcome", "treatment", "instrument"], question.roles)) | question.arguments
    if question.call is sd.win_probability:
        arguments["ordered"] = "higher"
    return replace(question, call=_run_command, roles=tuple(_flags(arguments)), arguments={})


def _on_partitions(call, df, *roles, **arguments):
    """The call on three unlike partitions, summed as a large frame's are unless that is refused."""
    partitions = dd.from_pandas(df.sort_values(["z", "y"]), 3, sort=False)
    with dask.config.set(scheduler="synchronous"):
        try:
            with patch("super_dummy.files.frames.MOST_COLLECTED", 0):
                return call(partitions, *roles, **arguments)
        except ValueError as error:
            if "by partition" not in str(error):
                raise
        with patch("super_dummy.files.frames.MOST_COLLECTED", len(df)):
            return call(partitions, *roles, **arguments)


def on_dask(question, rng):
    return replace(question, call=partial(_on_partitions, question.call))


def one_more_row(question, rng):
    """A copy of the person whose outcome is nearest the median."""
    df = question.df
    typical = df.loc[[(df.y - df.y.median()).abs().idxmin()]]
    if "subject" in question.arguments:
        typical = df[df.id == typical.id.iloc[0]].assign(id=df.id.max() + 1)
    if "counts" in question.arguments:
        typical = typical.assign(w=1)
    return changed(question, pd.concat([df, typical], ignore_index=True))


def one_odd_covariate(question, rng):
    """Of a nonrespondent, where there is one."""
    df = question.df.copy()
    missing = df.y.isna()
    df.loc[rng.choice(df.index[missing] if missing.any() else df.index), "noise"] = OUTLYING
    return changed(question, df)


def always(question, c):
    return True


def has(*names):
    return lambda question, c: any(question.arguments.get(name) is not None for name in names)


def takes_frame(question, c):
    return question.call is not forest_average


def has_visits(question, c):
    return question.call in (sd.cace, sd.intention_to_treat) and has("subject", "auxiliary")(question, c)


def can_be_reshaped(question, c):
    return has_visits(question, c) and not has("counts", "subset")(question, c) and c["arms"] != "crossovers"


def names_roles(question, c):
    """Two Series with one name and the same values are one column, so d must differ from z."""
    if question.df.d.equals(question.df.z):
        return False
    return takes_frame(question, c) and bool(question.roles) and question.call is not sd.effects_table


def can_be_weighted(question, c):
    return not has("counts", "subject")(question, c)


def has_units(question, c):
    if c["call"] == "own_average":  # its cut is written into the call
        return False
    return c["outcome"] in (*CONTINUOUS, *TIMES) and not has("baselines")(question, c)


def has_no_origin(question, c):
    plain = question.call in (sd.cace, sd.tsls) and not has("scale", "denominator")(question, c)
    return plain and c["outcome"] in CONTINUOUS


def has_two_arms(question, c):
    return c["arms"] == "two" and c["option"] not in RECODED


def can_be_reversed(question, c):
    plain = c["call"] in ("cace", "tsls") and c["compliance"] != "full"
    return plain and has_two_arms(question, c) and c["size"] >= 300


def has_ids(question, c):
    return has("strata", "cluster", "subject")(question, c)


def has_threads(question, c):
    return question.call in (sd.cace, sd.analyze, sd.group_effects) and has("covariates")(question, c)


def is_plain_regression(question, c):
    return c["call"] == "tsls" and c["design"] != "crossed" and has_two_arms(question, c)


def is_in_command(question, c):
    return c["call"] in ("analyze", "tsls_formula", "ratio_metric", "rate_ratio", "win_probability")


def can_grow(question, c):
    """One row is little among a few hundred, unless it breaks a block."""
    return c["size"] >= 300 and c["design"] in (
        "coin",
        "tenth",
        "known_odds",
        "sites",
        "clusters",
        "observational",
    )


def has_idle_number(question, c):
    used = "noise" in (question.arguments.get("covariates") or [])
    return used and c["size"] >= 300 and c["outlier"] == "none" and "subject" not in question.arguments


def whole(result):
    return result


def headline(result):
    return result.effect if isinstance(result, sd.Report) else result


def last_visit(result):
    return own_part(result)[0]


def bare(result):
    return replace(last_visit(result), related={}, tables={}, tests={})


def by_visit_number(result):
    """With the visits in their order, whatever they are called."""
    names = {term: str(at) for at, term in enumerate(result.terms)}
    related = {names.get(name, name): one for name, one in result.related.items()}
    return replace(result, terms=tuple(names.values()), related=related)


@dataclass
class Form:
    put: Callable
    applies: Callable = always
    weight: int = 1  # How often it is drawn where it applies; more for those that seldom do
    part: Callable = whole  # What of the two results is compared
    exact: bool = True  # Or else the intervals must be nearly the same
    factor: float = 1.0  # By which the outcome's units change


FORMS = {
    "rows_in_another_order": Form(rows_in_another_order),
    "long_or_wide": Form(long_or_wide, can_be_reshaped, 8, last_visit),
    "blank_rows": Form(blank_rows, has("subject"), 8),
    "visits_as_dates_or_text": Form(
        visits_as_dates_or_text, lambda q, c: has_visits(q, c) and has("subject")(q, c), 8, by_visit_number
    ),
    "roles_as_series": Form(roles_as_series, names_roles, 2),
    "subset_or_filtered": Form(subset_or_filtered, takes_frame, 2),
    "command": Form(by_command, is_in_command, 10, headline),
    "formula": Form(as_formula, is_plain_regression, 20),
    "tiny_outcome": Form(partial(rescaled_outcome, 1e-9), has_units, factor=1e-9),
    "huge_outcome": Form(partial(rescaled_outcome, 1e9), has_units, factor=1e9),
    "shifted_outcome": Form(shifted_outcome, has_no_origin, 4, bare),
    "rescaled_weights": Form(rescaled_weights, has("weights"), 2),
    "zero_weights": Form(zero_weights, can_be_weighted),
    "arms_recoded": Form(arms_recoded, has_two_arms),
    "instrument_reversed": Form(instrument_reversed, can_be_reversed, 4, bare, exact=False),
    "ids_as_text": Form(ids_as_text, has_ids),
    "idle_covariate": Form(idle_covariate, has("covariates")),
    "threads": Form(two_threads, has_threads),
    "dask": Form(on_dask, takes_frame, 2, exact=False),
    "one_more_row": Form(one_more_row, can_grow, 3, exact=False),
    "one_odd_covariate": Form(one_odd_covariate, has_idle_number, 3, exact=False),
}


def _numbers(table):
    return table.select_dtypes("number").to_numpy(float)


def _errors(table):
    """A standard error for each row, from its interval's width. NaN where that says nothing."""
    errors = (table.conf_high - table.conf_low).to_numpy(float) / 3.92
    return np.where((errors > ROUNDING) & (errors < np.inf), errors, np.nan)


def _largest(values):
    return np.max(values[~np.isnan(values)], initial=0.0)


def _gap(first, second, least, factor):
    """The largest share by which a number differs. It may have no units, the outcome's, or their square."""
    first, second = _numbers(first), _numbers(second)
    if first.shape != second.shape:
        return np.inf
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    with np.errstate(invalid="ignore"):
        gaps = [
            np.abs(second / factor**power - first) / np.maximum(np.abs(first), least) for power in (0, 1, 2)
        ]
    return _largest(np.where(same, 0, np.nan_to_num(np.min(gaps, axis=0), nan=np.inf, posinf=np.inf)))


def _move(first, second):
    """The furthest that the end of an interval moves, in standard errors."""
    if "conf_low" not in first or len(first) != len(second):
        return 0.0
    ends = ["conf_low", "conf_high"]
    with np.errstate(invalid="ignore"):
        moves = np.abs(first[ends].to_numpy(float) - second[ends].to_numpy(float))
    return _largest(moves / np.fmax(_errors(first), _errors(second))[:, None])


def differences(form, first, second):
    """The largest gap between two results, and words for each way in which they differ too much."""
    first, second = form.part(first), form.part(second)
    ours, theirs = ({place: one.table for place, one in shown(result).items()} for result in (first, second))
    shared = [place for place in ours if place in theirs]
    kinds = [{threat.kind for threat in threats_of(result)} for result in (first, second)]
    found = []
    if form.exact:
        least = _largest(_errors(ours[""])) or 1.0
        gaps = {place: _gap(ours[place], theirs[place], least, form.factor) for place in shared}
        found += [f"only one has {place}" for place in sorted(ours.keys() ^ theirs.keys())[:1]]
    elif any(kind.startswith(("weak", "few", "zero")) for kind in kinds[0] | kinds[1]):
        gaps = {"": 0.0}  # the result itself says that a row can move its intervals
    else:
        gaps = {place: _move(ours[place], theirs[place]) for place in shared}
    beyond = [place for place in gaps if gaps[place] > (IDENTICAL if form.exact else NEARLY)]
    found += [f"numbers differ ({place or 'headline'})" for place in beyond[:1]]
    if form.exact or form.put is on_dask:  # another row can tip a test over its level
        found += [f"only one has the threat {kind}" for kind in sorted(kinds[0] ^ kinds[1])]
    return max(gaps.values()), found
