"""The analysis that a statistician would run on each of the audit's studies, written without the package.

It is the analysis of covariance on the complete cases, with a fixed effect for each stratum, by two-stage
least squares where some do not comply. A yes/no outcome with no covariate gets the score test, and a time
gets Kaplan-Meier.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from audit_studies import HORIZON, TIMES
from scipy import stats

CALLS = ("cace", "intention_to_treat", "tsls")
SCALES = ("ratio", "odds_ratio", "lift")  # these share the difference's test of no effect, but not its width
OPTIONS = ("default", "randomized", "seed", "complete", *SCALES)
LOSSES = ("none", "at_random", "heavy", "by_covariate", "by_block")  # complete cases keep the estimand
UNCONFOUNDED = ("coin", "tenth", "pairs", "blocks_of_4")  # Kaplan-Meier needs one propensity for all


class Standard(NamedTuple):
    estimate: float
    margin: float  # Half the width of the 95% interval
    rejects: bool  # Whether its test finds an effect at 5%


def by_t(estimate, variance, dof):
    margin = stats.t.ppf(0.975, dof) * np.sqrt(variance)
    return Standard(estimate, margin, abs(estimate) > margin)


def strata_of(df):
    """A known propensity is controlled for as a stratum is."""
    return pd.factorize(df.get("strata", df.get("propensity", pd.Series(0, df.index))))[0]


def ancova(df, treatment, covariates):
    """With the classical variance; or with Stata's robust one, under weights or clusters."""
    weights = df.get("w", pd.Series(1.0, df.index)).to_numpy()
    strata = strata_of(df)
    columns = pd.get_dummies(
        df[["y", treatment, "z", *covariates]].set_axis(["y", "d", "z", *covariates], axis=1)
    )
    columns = columns.to_numpy(float)
    totals = pd.DataFrame(weights[:, None] * columns).groupby(strata).sum().to_numpy()
    within = np.sqrt(weights)[:, None] * (columns - (totals / np.bincount(strata, weights)[:, None])[strata])
    slopes, _, rank, _ = np.linalg.lstsq(within[:, 3:], within[:, :3])
    y, d, z = (within[:, :3] - within[:, 3:] @ slopes).T
    dof = len(df) - rank - strata.max() - 2
    if dof < 1 or abs(z @ d) < 1e-9:
        return None
    estimate = z @ y / (z @ d)
    residual = y - estimate * d
    if "cluster" in df:
        sums = pd.Series(z * residual).groupby(df.cluster.to_numpy()).sum()
        is_nested = (df.groupby(strata).cluster.nunique() == 1).all()  # such effects cost no freedom
        factor = len(sums) / (len(sums) - 1) * (len(df) - 1) / (dof + is_nested * strata.max())
        return by_t(estimate, factor * (sums @ sums) / (z @ d) ** 2, len(sums) - 1)
    if "w" in df:
        return by_t(estimate, len(df) / dof * np.sum((z * residual) ** 2) / (z @ d) ** 2, dof)
    return by_t(estimate, residual @ residual / dof * (z @ z) / (z @ d) ** 2, dof)


def score_test_rejects(df):
    """Cochran, Mantel and Haenszel's test, which in one stratum is the score test of two risks."""
    strata = strata_of(df)
    rows, assigned, events = (np.bincount(strata, values) for values in (None, df.z, df.y))
    excess = df.z @ df.y - np.sum(assigned * events / rows)
    products = assigned * (rows - assigned) * events * (rows - events)
    variance = np.sum(products / (rows**2 * np.maximum(rows - 1, 1)))
    return excess**2 > stats.chi2.ppf(0.95, 1) * variance + 1e-12


def kaplan_meier(arm, measure):
    """One arm's risk or restricted mean at the horizon, and Greenwood's variance."""
    arm = arm.sort_values("y")
    at_risk = np.arange(len(arm), 0, -1)
    events = ((arm.e == 1) & (arm.y <= HORIZON)).to_numpy()
    surviving = np.cumprod(1 - events / at_risk)
    greenwood = events / (at_risk * np.maximum(at_risk - 1, 1))
    if measure == "risk":
        return 1 - surviving[-1], surviving[-1] ** 2 * greenwood.sum()
    times = np.minimum(arm.y.to_numpy(), HORIZON)
    area_after = np.cumsum((surviving * np.diff(times, append=HORIZON))[::-1])[::-1]
    return times[0] + area_after[0], area_after**2 @ greenwood


def standard_analysis(study):
    """None where the study has no standard analysis of the same estimand."""
    c = study.levels
    if c["call"] not in CALLS or c["option"] not in OPTIONS or c["loss"] not in LOSSES or c["arms"] != "two":
        return None
    df = study.df.dropna(subset="y")
    if c["weights"] == "counts":
        df = df.loc[df.index.repeat(df.w)].drop(columns="w")
    if c["design"] == "paired_clusters":  # errors by cluster are far too small beside the pairs' effects
        df = df.assign(cluster=df.strata)
    treatment = "z" if c["call"] == "intention_to_treat" else "d"
    is_plain = "w" not in df and "cluster" not in df
    if c["outcome"] in TIMES:
        as_assigned = (df[treatment] == df.z).all()
        if not (is_plain and as_assigned and c["design"] in UNCONFOUNDED and c["loss"] != "by_covariate"):
            return None
        control, assigned = (kaplan_meier(df[df.z == arm], c["outcome"]) for arm in (0, 1))
        return by_t(assigned[0] - control[0], assigned[1] + control[1], np.inf)
    covariates = study.arguments.get("covariates", [])
    found = ancova(df, treatment, covariates)
    if found and is_plain and not covariates and c["outcome"] in ("binary", "rare"):
        return found._replace(rejects=score_test_rejects(df))
    return found


def beside_the_standard(study, answer):
    """The audit's columns that set an answer beside the standard analysis."""
    standard = standard_analysis(study)
    if standard is None:
        return {}
    row = {"standard_rejects": float(standard.rejects)}
    if study.levels["option"] not in SCALES and standard.margin > 1e-9:
        row["standard_covers"] = float(abs(standard.estimate - answer.truth) <= standard.margin)
        row["width"] = np.ptp(answer.pieces) / (2 * standard.margin)
    return row
