"""The audit: one call on each of many random valid studies, and how often it fails, misses or cries wolf.

python tests/benchmarks/audit.py [FIRST_SEED LAST_SEED] [--only FACTOR=LEVEL,LEVEL ...] [--jobs N]
    [--levels] [--save FILE.csv]
"""

import argparse
import time
import traceback
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from audit_calls import CALLS
from audit_forms import FORMS, differences
from audit_results import ROUNDING, incoherences
from audit_standard import beside_the_standard
from audit_studies import BY_MODIFIER, CONFOUNDED, FACTORS, SIZES, draw, made_valid
from joblib import Parallel, delayed
from scipy.stats import binom

import super_dummy as sd

# These say what the data are like, so they cannot be false.
FACTS = {"attrition", "crossovers", "few_respondents", "few_units", "impossible_estimate", "no_respondent"}
FACTS |= {"no_spread", "weak_in_part", "weak_instrument", "weak_ratio", "zero_first_stage"}
# Tests at a stated level of 1%, and the studies in which each one's null is true.
AT_RANDOM = ("none", "at_random", "heavy")
ALIKE = (*AT_RANDOM, "by_group", *BY_MODIFIER)
TESTS = {
    "other_thresholds": lambda c: c["option"] != "threshold",
    "assumptions_disagree": lambda c: c["loss"] in AT_RANDOM,
    "unequal_response": lambda c: c["loss"] in ALIKE,
    "uneven_loss": lambda c: c["loss"] in ALIKE,
    "related_loss": lambda c: c["loss"] in ALIKE,
    "loss_by_membership": lambda c: c["loss"] != "by_group",
    "imbalance": lambda c: c["design"] not in (*CONFOUNDED, "classes"),
    **dict.fromkeys(["defiers", "impossible_risk", "invalid_instrument"], lambda c: True),
}
SHOWN = [*FACTORS, "option", "call"]
SCORES = ["covers", "too_low", "too_high", "miss"]
FAULTS = ["crash", "refusal", "alarms", "incoherent", "differs"]  # each is text, and empty for none
LEAST_COVERAGE = 0.92
MOST_AT_ONE_END = 0.04
BEYOND_CHANCE = 0.025  # the probability of a count so bad, in a level that just meets the mark
FAR = 4  # standard errors
BESIDE = ["rejects", "standard_rejects", "standard_covers", "width"]
MOST_POWER_LOST = 0.03
MOST_FALSE_FINDS = 0.06  # above this, or under LEAST_STANDARD, the standard analysis has not kept its level
LEAST_STANDARD = 0.94


def pick(levels, wanted, rng, weights=None):
    """One of the levels; of the wanted ones, if any of them is there."""
    levels = [level for level in levels if str(level) in wanted] or levels
    odds = np.array([weights[level] if weights else 1 for level in levels])
    return levels[rng.choice(len(levels), p=odds / odds.sum())]


def takes(call, only):
    """Whether a call has a wanted level of each factor."""
    levels = FACTORS | CALLS[call].levels
    return all(set(map(str, levels[factor])) & set(only[factor]) for factor in only if factor in levels)


def levels_of(seed, only=None):
    """The levels that a seed draws, among those that its call takes."""
    rng = np.random.default_rng([seed, 0])
    only = only or {}
    calls = only.get("call", list(CALLS))
    able = [name for name in calls if takes(name, only)]
    name = pick(calls, able, rng, {name: call.weight for name, call in CALLS.items()})
    levels = FACTORS | CALLS[name].levels
    c = {
        factor: pick(levels[factor], only.get(factor, ()), rng, SIZES if factor == "size" else None)
        for factor in FACTORS
    }
    options = levels["option"] + ["default"] * (len(levels["option"]) // 2)
    c["option"] = pick(options, only.get("option", ()), rng)
    return made_valid(c) | {"call": name}


def study_of(c, seed):
    made = CALLS[c["call"]].levels.get("effect_made")  # such a call adds its own treatment and effect
    study = draw(c | ({"effect": False} if made else {}), np.random.default_rng([seed, 1]))
    study.levels = c
    return study


def is_refusal(error):
    """Whether the package raised this on purpose."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(last.filename).is_relative_to(Path(sd.__file__).parent)
    return isinstance(error, ValueError) and ours and last.line.startswith("raise")


def described(error):
    return f"{type(error).__name__}: {error}"[:150]


def false_alarms(c, threats):
    true = FACTS | {kind for kind, holds in TESTS.items() if not holds(c)}
    false = (t for t in threats if t.kind not in true and "with one arm only" not in t.facts.get("where", ""))
    return "; ".join(sorted({threat.kind for threat in false}))


@contextmanager
def strict_arithmetic():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", RuntimeWarning)
        yield


def run(study):
    with strict_arithmetic():
        return CALLS[study.levels["call"]].run(study)


def holds(pieces, value):
    return any(low - ROUNDING <= value <= high + ROUNDING for low, high in pieces)


def score(answer):
    """Whether an interval holds the truth, or lies below or above it; and the miss in standard errors."""
    if answer.pieces is None:
        return {}
    ends = np.ravel(answer.pieces or [np.nan, np.nan])
    std_error = (ends[-1] - ends[0]) / 3.92
    covers = holds(answer.pieces, answer.truth)
    return {
        "covers": float(covers),
        "too_low": float(not covers and ends[-1] < answer.truth),
        "too_high": float(not covers and ends[0] > answer.truth),
        "miss": (answer.estimate - answer.truth) / std_error if ROUNDING < std_error < np.inf else np.nan,
    }


def in_another_form(study, seed, wanted):
    """How the answer to the study's question differs in one of the forms in which it can be put."""
    rng = np.random.default_rng([seed, 2])
    question, result = study.asked[0]
    names = [name for name, form in FORMS.items() if form.applies(question, study.levels)]
    if wanted and not set(wanted) & set(names):
        return {}
    name = pick(names, wanted, rng, {name: form.weight for name, form in FORMS.items()})
    try:
        with strict_arithmetic():
            again = FORMS[name].put(question, rng).ask()
    except Exception as error:
        return {"form": name, "differs": described(error)}
    gap, found = differences(FORMS[name], result, again)
    return {"form": name, "gap": gap, "differs": "; ".join(found)}


def judged(study):
    """The scores of the study's answer, and of all that stands beside it."""
    found = run(study)
    result = study.asked[0][1] if study.asked else found.result
    row = score(found)
    row["related"] = [{"quantity": name} | score(one) for name, one in found.related.items()]
    row["alarms"] = false_alarms(study.levels, found.threats)
    if result is not None:
        row["incoherent"] = "; ".join(incoherences(result))
    if found.null is not None:
        row["rejects"] = float(not holds(found.pieces, found.null))
        row |= beside_the_standard(study, found)
    return row


def audit_one(seed, only):
    start = time.process_time()
    study = study_of(levels_of(seed, only), seed)
    row = study.levels | {"seed": seed}
    try:
        row |= judged(study)
        if study.asked:
            row |= in_another_form(study, seed, only.get("form", ()))
    except Exception as error:
        row["refusal" if is_refusal(error) else "crash"] = described(error)
    return row | {"seconds": time.process_time() - start}


def audit(seeds, only=None, n_jobs=1):
    """A row for each study. With `only={"form": ["none"]}`, no question is put a second time."""
    rows = Parallel(n_jobs, batch_size=10)(delayed(audit_one)(seed, only or {}) for seed in seeds)
    columns = [*SHOWN, "seed", *SCORES, *BESIDE, "related", "form", "gap", *FAULTS, "seconds"]
    table = pd.DataFrame(rows, columns=columns).set_index("seed")
    return table.astype(dict.fromkeys(FAULTS, object)).fillna(dict.fromkeys(FAULTS, ""))


def related_scores(table):
    """A row for each estimate that stood beside a headline."""
    scores = table.related.explode().dropna()
    return pd.DataFrame(scores.tolist(), scores.index, ["quantity", *SCORES])


def coverage(table):
    """How a set of intervals fares. Bias is the mean miss in standard errors."""
    count = table.covers.count()
    flags = []
    if binom.cdf(table.covers.sum(), count, LEAST_COVERAGE) < BEYOND_CHANCE:
        flags.append("coverage")
    for end in ("too_low", "too_high"):
        if binom.sf(table[end].sum() - 1, count, MOST_AT_ONE_END) < BEYOND_CHANCE:
            flags.append(end)
    return {
        "intervals": count,
        "coverage": table.covers.mean(),
        "too_low": table.too_low.mean(),
        "too_high": table.too_high.mean(),
        "bias": table.miss.mean(),
        "flags": " ".join(flags),
    }


def by_level(table):
    """The headlines' coverage at each level of each factor, and that of each kind of related estimate."""
    rows = {(factor, str(level)): coverage(own) for factor in SHOWN for level, own in table.groupby(factor)}
    rows |= {("related", name): coverage(own) for name, own in related_scores(table).groupby("quantity")}
    return pd.DataFrame.from_dict(rows, orient="index")


def power(table):
    """How often we and the standard analysis find an effect where there is one, and where there is none."""
    real = table[table.effect]
    null = table[~table.effect]
    lost = real.standard_rejects - real.rejects
    keeps_level = (
        null.standard_rejects.mean() <= MOST_FALSE_FINDS and table.standard_covers.mean() >= LEAST_STANDARD
    )
    return {
        "effects": len(real),
        "power": real.rejects.mean(),
        "standard_power": real.standard_rejects.mean(),
        "error_of_gap": lost.sem(),
        "width": table.width.median(),
        "size": null.rejects.mean(),
        "standard_size": null.standard_rejects.mean(),
        "coverage": table.covers.mean(),
        "standard_coverage": table.standard_covers.mean(),
        "flags": "power" if keeps_level and lost.mean() > MOST_POWER_LOST + lost.sem() else "",
    }


def power_by_level(table):
    """That comparison in all the studies that have a standard analysis, and at each level of each factor."""
    table = table.dropna(subset="standard_rejects")
    # With a tenth assigned, a pooled variance does not keep its level. That design has its own row alone.
    pooled = table[table.design != "tenth"]
    rows = {("all", ""): power(pooled)}
    for factor in SHOWN:
        if factor != "effect":
            levels = (table if factor == "design" else pooled).groupby(factor)
            rows |= {(factor, str(level)): power(own) for level, own in levels}
    return pd.DataFrame.from_dict(rows, orient="index")


def by_form(table):
    forms = table.assign(differ=table.differs != "").groupby("form")
    return forms.agg(studies=("differ", "size"), differ=("differ", "sum"), largest_gap=("gap", "max"))


def figures(table):
    """The rows of the table on the audit's page."""
    related = related_scores(table)
    powers = power_by_level(table)
    overall = powers.iloc[0]
    levels = pd.concat([by_level(table), powers])

    def flagged(*flags):
        found = levels.index[levels["flags"].str.contains("|".join(flags))]
        return ", ".join(f"{factor} {level}" for factor, level in found) or "none"

    def count(fault):
        return f"{(table[fault] != '').sum():,}"

    def ends(scores):
        return f"{scores.covers.mean():.1%}; {scores.too_low.mean():.1%} and {scores.too_high.mean():.1%}"

    return {
        "Studies; those of over 3,000 rows": f"{len(table):,}; {(table['size'] > 3000).sum():,}",
        "Crashes": count("crash"),
        "Refusals": count("refusal"),
        "Coverage of the headlines' 95% intervals; too low and too high": ends(table),
        f"The same for the {related.covers.count():,} estimates beside them": ends(related),
        "Levels that cover under 92%, beyond the error of simulation": flagged("coverage"),
        "Levels where one end misses over 4%, likewise": flagged("too_low", "too_high"),
        "Headlines that miss by over four standard errors": f"{(table.miss.abs() > FAR).sum()}",
        "Their mean miss, in standard errors": f"{table.miss.mean():.2f}",
        "True effects that are found": f"{table.rejects[table.effect].mean():.0%}",
        f"The same in the {overall.effects:,} with a standard analysis; and by that analysis": (
            f"{overall.power:.1%}; {overall.standard_power:.1%}"
        ),
        "False findings there, ours and its": f"{overall['size']:.1%}; {overall.standard_size:.1%}",
        "Median width of our intervals over the standard ones": f"{overall.width:.2f}",
        "Levels where over three points of power are lost": flagged("power"),
        "Studies with a false alarm": f"{(table.alarms != '').mean():.1%}",
        "Results that contradict themselves": count("incoherent"),
        "Answers that differ in another form": f"{count('differs')} of {table.form.count():,}",
    }


def print_faults(table):
    """Each kind of fault, with its count and the first seeds that show it."""
    for fault in FAULTS:
        texts = table[fault][table[fault] != ""]
        if fault in ("alarms", "incoherent"):
            texts = texts.str.split("; ").explode()
        if fault == "differs" and len(texts):
            texts = table.form[texts.index] + ": " + texts
        causes = texts.astype(str).str.replace(r"-?\d[\d.,e-]*", "N", regex=True).str[:130]
        for cause, seeds in causes.groupby(causes.to_numpy()).groups.items():
            print(f"{fault:10} {len(seeds):4} {cause} {seeds[:4].tolist()}")


def print_if_any(title, table):
    if len(table):
        print(f"\n{title}\n{table.round(3).to_string()}")


def report(table, every_level=False):
    print("| Figure | Value |\n|---|---|")
    for name, value in figures(table).items():
        print(f"| {name} | {value} |")
    print()
    print_faults(table)
    levels = by_level(table)
    if every_level:
        print_if_any("Every level", levels)
        print_if_any("Beside the standard analysis", power_by_level(table))
        print_if_any("Every form", by_form(table))
    print_if_any("Flagged levels", levels[levels["flags"] != ""])
    scores = pd.concat([table[SCORES].assign(quantity="headline"), related_scores(table)])
    far = scores.loc[scores.miss.abs() > FAR, ["quantity", "miss"]]
    print_if_any("Misses of over four standard errors", far.join(table[SHOWN]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 3000])
    parser.add_argument("--only", nargs="+", default=[], help="levels of factors, or of option, call or form")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one for each core")
    parser.add_argument("--levels", action="store_true", help="print every level, not only the flagged ones")
    parser.add_argument("--save", help="a CSV file for the table of studies")
    given = parser.parse_args()
    only = {factor: levels.split(",") for factor, levels in (text.split("=") for text in given.only)}
    found = audit(range(*given.seeds), only, given.jobs)
    if given.save:
        found.to_csv(given.save)
    report(found, given.levels)
