"""Every number that a result shows, and what must hold among them whatever the truth."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

import super_dummy as sd
from super_dummy.inference.resampling import ResamplingTest
from super_dummy.iv.time.survival import SurvivalCurves

ROUNDING = 1e-9  # the numbers of these studies are about 1 in size
AT_THE_LEVEL = (0.048, 0.052)  # p-values that may fall either way, where an interval's end is found by search
PRINTED = 0.02  # of a number that is read from a sentence
NUMBER = r"([\d,.]+(?:e\+?\d+)?)"
NEEDED = re.compile(rf"Number needed to [^:]*: {NUMBER} \(95% interval \[{NUMBER}, {NUMBER}\]")
UNDEFINED = {"zero_first_stage"}  # the threats that explain a NaN


@dataclass
class Shown:
    """One table of a result's numbers."""

    table: pd.DataFrame
    null: float = 0.0  # The value that its p-values test
    result: sd.Result | None = None  # Where the table is a result's own


def threats_of(result):
    if isinstance(result, pd.DataFrame):
        return result.attrs.get("threats", [])
    if isinstance(result, sd.EffectsTable):
        return [threat for panel in result.panels.values() for one in panel for threat in one.result.threats]
    if hasattr(result, "threats"):
        return result.threats
    return [note for note in result.notes if hasattr(note, "kind")]


def _of_result(fit):
    found = {"": Shown(fit.tidy().assign(n_obs=fit.n_obs, n_missing=fit.n_missing), fit.null, fit)}
    for name, test in fit.tests.items():
        found[f"test {name}"] = Shown(pd.DataFrame({"statistic": [test.statistic], "p": [test.p_value]}))
    for name, table in fit.tables.items():
        if name not in fit.related:
            found[name] = Shown(table)
    for name, related in fit.related.items():
        found |= _within(name, related)
    return found


def _of_report(report):
    found = _of_result(report.effect) | {"headlines": Shown(report.tidy(), report.effect.null)}
    parts = ("super_effect", "bounds", "sensitivity", "compliers", "subgroups", "curves", "tipping")
    for at, findings in enumerate(report.findings.values()):
        for name in parts:
            if getattr(findings, name) is not None:
                found |= _within(f"{name} {at}", getattr(findings, name))
    return found


def _within(name, part):
    return {f"{name} {path}".strip(): one for path, one in shown(part).items()}


def shown(result):
    """Each of a result's tables, by where it is found. The headline's place is ''."""
    if isinstance(result, sd.Result):
        return _of_result(result)
    if isinstance(result, sd.Report):
        return _of_report(result)
    if isinstance(result, pd.DataFrame):
        return {"": Shown(result)}
    if isinstance(result, sd.EffectsTable):
        (entry, *_), *_ = result.panels.values()
        return {"": Shown(result.tidy(), entry.result.null)}
    if isinstance(result, ResamplingTest):
        low, high = result.conf_int()
        row = {"estimate": result.estimate, "conf_low": low, "conf_high": high, "p_value": result.p_value}
        return {"": Shown(pd.DataFrame([row]))}
    if isinstance(result, SurvivalCurves):
        return {"": Shown(result.tidy()), "medians": Shown(result.medians().add_prefix("median "))}
    return {"": Shown(result.tidy())}


def _out_of_order(table, *names):
    """Whether, in any row, one of these columns is above the next."""
    if not set(names) <= set(table):
        return False
    values = table[list(names)].to_numpy(float)
    return (values[:, :-1] > values[:, 1:] + ROUNDING).any()


def _p_disagrees(table, null):
    if not {"p_value", "conf_low", "conf_high"} <= set(table):
        return False
    excluded = (table.conf_low > null) | (table.conf_high < null)
    included = (table.conf_low < null) & (null < table.conf_high)
    bounded = np.isfinite(table.conf_low) & np.isfinite(table.conf_high)  # or it may be a set with a gap
    too_high = excluded & (table.p_value > AT_THE_LEVEL[1])
    too_low = included & bounded & (table.p_value < AT_THE_LEVEL[0])
    return (too_high | too_low).any()


def _faults_of_table(table, null, explained):
    if _out_of_order(table, "conf_low", "estimate", "conf_high"):
        yield "an estimate is outside its interval"
    if _out_of_order(table, "conf_low", "lower", "upper", "conf_high"):
        yield "bounds are out of order"
    if _p_disagrees(table, null):
        yield "a p-value disagrees with its interval"
    if _out_of_order(table, "p_value", "p_adjusted"):
        yield "an adjusted p-value is below its own"
    if _out_of_order(table, "reported", "rows"):
        yield "more report than there are"
    probabilities = table.filter(["p", "p_value", "p_adjusted", "p_interaction", "rate"])
    if ((probabilities < 0) | (probabilities > 1 + ROUNDING)).any(axis=None):
        yield "a probability is outside [0, 1]"
    needed = table.filter(["estimate", "std_error", "conf_low", "conf_high", "p_value", "lower", "upper"])
    if needed.isna().any(axis=None) and not explained:
        yield "a NaN has no reason"


def _faults_of_result(fit):
    if not fit.n_missing <= fit.n_obs or not fit.n_used <= fit.n_obs:
        yield "a count is above the number of rows"
    if "response" in fit.tables:
        rows, reported = fit.tables["response"][["rows", "reported"]].sum()
        if (rows, rows - reported) != (fit.n_obs, fit.n_missing) and "n_no_overlap" not in fit.details:
            yield "the arms' counts do not add up"
    if len(fit.terms) == 1 and fit.definition.scale == "difference" and fit.definition.label == "CACE":
        stages = [
            fit.related[name].estimate
            for name in ("intention_to_treat", "first_stage")
            if name in fit.related
        ]
        if len(stages) == 2 and abs(fit.estimate * stages[1] - stages[0]) > 1e-6 * fit.std_error:
            yield "the effect is not the intention to treat over the first stage"


def _faults_of_text(text):
    for found in NEEDED.findall(" ".join(text.split())):
        needed, low, high = (float(number.replace(",", "")) for number in found)
        if not low * (1 - PRINTED) <= needed <= high * (1 + PRINTED):
            yield "a number needed to treat is outside its interval"


def _has_blank_median(curves):
    table = curves.tidy()
    free = 1 - table.estimate if curves.incidence else table.estimate
    reached = table.group[free <= 0.5].unique()
    return curves.medians().loc[reached, "median"].isna().any()


def incoherences(result):
    """What a result says that cannot be so, each with its place."""
    explained = any(threat.kind in UNDEFINED for threat in threats_of(result))
    faults = list(_faults_of_text(repr(result)))
    for place, one in shown(result).items():
        own = list(_faults_of_table(one.table, one.null, explained))
        if one.result is not None:
            own += _faults_of_result(one.result)
        faults += [f"{fault} ({place or 'headline'})" for fault in own]
    if isinstance(result, SurvivalCurves) and _has_blank_median(result):
        faults.append("a median that was reached is blank")
    return faults
