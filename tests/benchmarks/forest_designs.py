"""Simulated studies with a known conditional effect, for the forests' benchmarks.

The defaults were chosen on other draws of these designs. `TUNING` holds published designs, and `FRESH` ones
with steps, interactions and awkward outcomes. `RUGGED` holds observational studies with little noise.
`NONCOMPLIANT`, `MULTIPLYING`, `WEAK` and `RARE` test the types' dummies, the index, the prior for a weak
instrument, and the intervals for a rare event.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit


def plus(v):
    return np.maximum(v, 0)


def gaussian(rng, n, p):
    return rng.normal(size=(n, p))


def unit_cube(rng, n, p):
    return rng.uniform(size=(n, p))


def as_if_random(probability, mean):
    """No instrument: treatment depends on the covariates alone, and `mean` lies midway between the arms."""

    def respond(rng, x, tau):
        d = rng.binomial(1, np.broadcast_to(probability(x), len(x)))
        return {"y": mean(x) + (d - 0.5) * tau + rng.normal(size=len(x)), "d": d}

    return respond


def offered(mean):
    """Two in three get an offer, and those with better luck are likelier to take it."""

    def respond(rng, x, tau):
        luck, z = rng.normal(size=len(x)), rng.binomial(1, 2 / 3, len(x))
        d = z * rng.binomial(1, expit(luck))
        return {"y": mean(x) + (d - 0.5) * tau + luck, "d": d, "z": z}

    return respond


def three_types(complies, mean):
    """Compliers, with always-takers who do better and never-takers who do worse."""

    def respond(rng, x, tau):
        z, complier = rng.binomial(1, 0.5, len(x)), rng.uniform(size=len(x)) < complies(x)
        always = ~complier & (rng.uniform(size=len(x)) < 0.3)
        d = np.where(complier, z, always).astype(int)
        return {
            "y": mean(x) + ~complier * (1.5 * always - 0.5) + d * tau + rng.normal(size=len(x)),
            "d": d,
            "z": z,
        }

    return respond


@dataclass(frozen=True)
class Design:
    rows: int
    columns: int
    covariates: Callable
    effect: Callable
    respond: Callable

    def draw(self, seed, rows=None):
        """A study, and 1,000 new rows; each has the true effect `tau`."""
        rng = np.random.default_rng(seed)
        new, x = (self.covariates(rng, n, self.columns) for n in (1000, rows or self.rows))
        study, new = (pd.DataFrame(v).add_prefix("x").assign(tau=self.effect(v)) for v in (x, new))
        return study.assign(**self.respond(rng, x, self.effect(x))), new


def additive(k, columns):
    return Design(
        2000,
        columns,
        gaussian,
        lambda x: plus(x[:, :k]).sum(1),
        offered(lambda x: 3 * plus(x[:, k : k + 2]).sum(1)),
    )


def diagonal(k, columns):
    return Design(
        2000,
        columns,
        gaussian,
        lambda x: plus(x[:, :k].sum(1)),
        offered(lambda x: 3 * plus(x[:, k : k + 2].sum(1))),
    )


def ripple(x):
    return np.sin(np.pi * x[:, 0] * x[:, 1])


def first_three(x):
    return x[:, :3].sum(1)


HUMPED = as_if_random(lambda x: (1 + 20 * x[:, 0] * (1 - x[:, 0]) ** 3) / 4, lambda x: 2 * x[:, 0] - 1)

TUNING = {
    # Athey, Tibshirani and Wager (2019)
    "iv_add2": additive(2, 10),
    "iv_add4": additive(4, 20),
    "iv_ridge2": diagonal(2, 20),
    "iv_ridge4": diagonal(4, 10),
    # Patchy compliance, and a constant effect
    "iv_patchy": Design(
        4000,
        10,
        gaussian,
        lambda x: 1 + plus(x[:, 0]),
        three_types(lambda x: 0.03 + 0.9 * expit(3 * x[:, 1]), lambda x: x[:, 2]),
    ),
    "iv_flat": Design(
        2000,
        10,
        gaussian,
        lambda x: np.ones(len(x)),
        three_types(lambda x: 0.5, lambda x: x[:, 0] + plus(x[:, 1])),
    ),
    # Wager and Athey (2018)
    "wa_null": Design(2000, 10, unit_cube, lambda x: np.zeros(len(x)), HUMPED),
    "wa_steps": Design(2000, 20, unit_cube, lambda x: (1 + expit(20 * (x[:, :2] - 1 / 3))).prod(1), HUMPED),
    # Nie and Wager (2021)
    "nw_a": Design(
        2000,
        10,
        unit_cube,
        lambda x: x[:, :2].mean(1),
        as_if_random(
            lambda x: np.clip(ripple(x), 0.1, 0.9),
            lambda x: ripple(x) + 2 * (x[:, 2] - 0.5) ** 2 + x[:, 3] + x[:, 4] / 2,
        ),
    ),
    "nw_b": Design(
        2000,
        10,
        gaussian,
        lambda x: x[:, 0] + np.logaddexp(0, x[:, 1]),
        as_if_random(
            lambda x: 0.5, lambda x: np.maximum(plus(x[:, :2].sum(1)), x[:, 2]) + plus(x[:, 3:5].sum(1))
        ),
    ),
    "nw_c": Design(
        2000,
        10,
        gaussian,
        lambda x: np.ones(len(x)),
        as_if_random(lambda x: expit(-x[:, 1:3].sum(1)), lambda x: 2 * np.logaddexp(0, first_three(x))),
    ),
    "nw_d": Design(
        2000,
        10,
        gaussian,
        lambda x: plus(first_three(x)) - plus(x[:, 3:5].sum(1)),
        as_if_random(
            lambda x: 1 / (1 + np.exp(-x[:, :2]).sum(1)),
            lambda x: (plus(first_three(x)) + plus(x[:, 3:5].sum(1))) / 2,
        ),
    ),
}
CONSTANT = ["iv_flat", "wa_null", "nw_c"]


def one_factor(rng, n, p):
    return 0.6 * rng.normal(size=(n, 1)) + 0.8 * rng.normal(size=(n, p))


def survey(rng, n, p):
    """Age, a skewed income, a five-point scale, a count and yes/no answers, all related."""
    x = one_factor(rng, n, p)
    x[:, 0], x[:, 1] = np.round(45 + 12 * x[:, 0]), np.exp(10 + 0.7 * x[:, 1])
    x[:, 2], x[:, 3] = np.digitize(x[:, 2], [-1.2, -0.4, 0.4, 1.2]), rng.poisson(np.exp(0.5 * x[:, 3]))
    x[:, 4:] = x[:, 4:] > 0.3
    return x


def cured(rng, x, tau):
    """A yes/no outcome in a trial with one-sided noncompliance."""
    z, complier = rng.binomial(1, 0.5, len(x)), rng.uniform(size=len(x)) < 0.75
    probability = 0.1 + 0.15 * complier + 0.2 * x[:, 3] + z * complier * tau
    return {"y": rng.binomial(1, probability), "d": z * complier, "z": z}


def spending(rng, x, tau):
    """Skewed, heavy-tailed noise."""
    d = rng.binomial(1, 0.3, len(x))
    return {"y": plus(x[:, 4]) + d * tau + rng.lognormal(0, 0.9, len(x)), "d": d}


FRESH = {
    "staircase": Design(
        2500,
        12,
        unit_cube,
        lambda x: np.floor(3 * x[:, 0]) * 0.6 + 0.8 * (x[:, 5] > 0.7),
        three_types(lambda x: 0.7, lambda x: 2 * (x[:, 1] > 0.5) + x[:, 2]),
    ),
    "crossover": Design(
        2000,
        8,
        gaussian,
        lambda x: 0.6 * x[:, 0] * x[:, 1] + 0.5 * x[:, 2] * (x[:, 3] > 0),
        as_if_random(lambda x: expit(0.7 * x[:, 4]), lambda x: x[:, 4] + np.cos(x[:, 0])),
    ),
    "many_small": Design(
        3000,
        25,
        one_factor,
        lambda x: x @ (0.35 * (-0.87) ** np.arange(25)),
        three_types(lambda x: 0.65, lambda x: 0.25 * x[:, ::2].sum(1)),
    ),
    "cure": Design(4000, 8, unit_cube, lambda x: 0.5 * x[:, 0] * np.sqrt(x[:, 1]), cured),
    "spending": Design(3000, 10, one_factor, lambda x: np.tanh(2 * x[:, 0]) + 0.4 * x[:, 1], spending),
    "survey": Design(
        3000,
        12,
        survey,
        lambda x: 0.7 * np.log(x[:, 1] / 22000) + 0.8 * x[:, 4] * (x[:, 0] < 50),
        three_types(lambda x: 0.2 + 0.16 * x[:, 2], lambda x: x[:, 0] / 15 + np.sqrt(x[:, 3])),
    ),
    "pilot_study": Design(
        500,
        8,
        gaussian,
        lambda x: 2 * expit(2 * x[:, 0] - x[:, 1]),
        as_if_random(lambda x: 0.5, lambda x: x[:, 2] - 0.5 * x[:, 0]),
    ),
    "peak": Design(
        2500,
        15,
        unit_cube,
        lambda x: 1.5 - 4 * np.hypot(x[:, 0] - 0.6, x[:, 1] - 0.5),
        as_if_random(lambda x: 0.2 + 0.6 * x[:, 0], lambda x: np.sin(6 * x[:, 2]) + 2 * x[:, 0]),
    ),
}


def records(rng, n, p):
    """Related columns of the kinds that a register holds: measures, amounts, counts and flags."""
    x = 0.35 * rng.normal(size=(n, 4)) @ rng.normal(size=(4, p)) + 0.75 * rng.normal(size=(n, p))
    x[:, 0::5], x[:, 1::5] = np.round(8 * x[:, 0::5]), np.round(np.exp(0.7 * x[:, 1::5]), 1)
    x[:, 2::5], x[:, 3::5] = rng.poisson(np.exp(0.7 * x[:, 2::5] - 0.3)), x[:, 3::5] > 0.4
    return x


def surface(rng, x, n_terms):
    """A random sum of products of lines, steps, hinges, parabolas, ramps and waves, with a variance of 1."""

    def piece(v):
        v = (v - v.mean()) / v.std()
        cut = min(np.quantile(v, rng.uniform(0.15, 0.85)), v.max() - 1e-9)
        curves = [plus(v - cut), v + rng.normal(0, 0.4) * v**2, np.tanh(2 * (v - cut)), np.sin(1.5 * v + cut)]
        return [v, v, 1.0 * (v > cut), 1.0 * (v <= cut), *curves][rng.integers(8)]

    total = np.zeros(len(x))
    for depth in rng.choice([1, 2, 3], n_terms, p=[0.55, 0.33, 0.12]):
        term = np.prod([piece(v) for v in rng.choice(x.T, depth, replace=False)], axis=0)
        total += rng.standard_t(5) * (term - term.mean()) / (term.std() or 1)
    return total / total.std()


@dataclass(frozen=True)
class Rugged:
    """Treatment, baseline and effect are random surfaces on 14 of the covariates."""

    selection: float  # the spread of the log odds of treatment
    effect_terms: int = 4
    noise: float = 0.2
    gap: bool = False  # nobody is treated in part of the covariates' range
    targeted: bool = False  # the baseline is a function of the propensity

    def draw(self, seed, rows=4000, columns=50):
        rng = np.random.default_rng(seed)
        x = records(rng, rows + 1000, columns)
        used = x[:, rng.choice(columns, 14, replace=False)]
        shared = surface(rng, used[:, :8], 5)
        propensity = expit(self.selection * (0.8 * shared + 0.6 * surface(rng, used[:, :10], 4)))
        baseline = 0.8 * surface(rng, used, 12) + (
            np.cos(2.5 * propensity) if self.targeted else 0.6 * shared
        )
        propensity = propensity * ((used[:, 2] <= np.quantile(used[:, 2], 0.7)) | (not self.gap))
        tau, d = 0.5 + 0.5 * surface(rng, used[:, 4:], self.effect_terms), rng.binomial(1, propensity)
        y = baseline + d * tau + self.noise * rng.standard_t(8, len(x))
        study = pd.DataFrame(x).add_prefix("x").assign(tau=tau, d=d, y=y, propensity=propensity)
        return study[:rows], study[rows:].reset_index(drop=True)


RUGGED = {
    "mild": Rugged(0.8),
    "strong": Rugged(3, effect_terms=2),
    "intricate": Rugged(1.5, effect_terms=8),
    "gap": Rugged(1.5, gap=True),
    "targeted": Rugged(3, effect_terms=1, targeted=True),
    "noisy": Rugged(1.5, noise=1.0),
}


def with_attrition(study, seed):
    """About 30% of outcomes go missing, more often among the untreated and where x1 is high."""
    rank = study.x1.rank(pct=True)
    return study.assign(
        y=study.y.mask(
            np.random.default_rng([seed, 1]).uniform(size=len(study)) < 0.17 + 0.35 * rank - 0.1 * study.d
        )
    )


def with_clusters(study, seed, count=60):
    """Unequal clusters that share x2's neighbourhood, a shock to the outcome and one to the effect."""
    rng = np.random.default_rng([seed, 2])
    edges = np.cumsum(rng.dirichlet(np.full(count, 3.0)))
    cluster = np.searchsorted(edges[:-1], study.x2.rank(pct=True, method="first"))
    shocks = rng.normal(0, 0.25 * study.y.std(), (2, count))[:, cluster]
    return study.assign(cluster=cluster, y=study.y + shocks[0] + study.d * shocks[1])


def with_weights(study, seed):
    """About 60% of the rows are sampled, most often the treated who did well and the others who did badly."""
    probability = 0.2 + 0.8 * expit(2 * (2 * study.d - 1) * (study.y - study.y.mean()) / study.y.std())
    sampled = np.random.default_rng([seed, 3]).uniform(size=len(study)) < probability
    return study.assign(weight=1 / probability)[sampled]


@dataclass(frozen=True)
class Noncompliant:
    """Random surfaces, with an offer that many ignore. `differ` says how those differ from compliers."""

    differ: str
    always: float = 0.35  # their share of those who do not comply
    effect_terms: int = 4
    noise: float = 0.25
    selection: float = 0.0  # the spread of the log odds of the offer

    def draw(self, seed, rows=4000, columns=30):
        rng = np.random.default_rng(seed)
        x = records(rng, rows + 1000, columns)
        used, n = x[:, rng.choice(columns, 14, replace=False)], len(x)
        shared, swing = surface(rng, used[:, :8], 4), 0.5 * surface(rng, used[:, 4:], self.effect_terms)
        complies = 0.1 + 0.85 * expit(0.7 + 1.1 * surface(rng, used[:, 2:9], 2))
        always = (1 - complies) * 2 * self.always * expit(0.5 * surface(rng, used, 1))
        resistance, z = rng.uniform(size=n), rng.binomial(1, expit(self.selection * shared))
        d, tau = 1 * (resistance < always + complies * z), 0.5 + swing
        gaps = {
            "levels": lambda: (0.6, -0.4),
            "simply": lambda: [sign * 0.5 + 0.25 * surface(rng, used, 2) for sign in (1, -1)],
            "smoothly": lambda: (0.0, 0.0),
            # These are built to fool a model that takes the gaps to be simpler than the effect.
            "mirrored": lambda: (0.3 - 2 * swing, 1.5 * swing - 0.3),
            "intricately": lambda: [0.7 * surface(rng, used, 12) for _ in range(2)],
            "densely": lambda: [
                0.15 * ((x - x.mean(0)) / x.std(0)) @ rng.normal(size=columns) for _ in range(2)
            ],
        }[self.differ]()
        y = 0.8 * surface(rng, used, 12) + 0.6 * shared + self.noise * rng.standard_t(8, n) + d * tau
        y += (resistance < always) * gaps[0] + (resistance > always + complies) * gaps[1]
        if self.differ == "smoothly":  # the keener do better either way, and gain more
            y, tau = y + (1 + 1.5 * d) * (0.5 - resistance), tau + 1.5 * (0.5 - always - complies / 2)
        study = pd.DataFrame(x).add_prefix("x").assign(tau=tau, y=y, d=d, z=z)
        return study[:rows], study[rows:].reset_index(drop=True)


NONCOMPLIANT = {
    "levels": Noncompliant("levels"),
    "one_sided": Noncompliant("simply", always=0),
    "two_sided": Noncompliant("simply", effect_terms=8),
    "keenness": Noncompliant("smoothly"),
    "offer_confounded": Noncompliant("simply", selection=1.2),
    "noisy_types": Noncompliant("levels", noise=1.0),
    "mirrored": Noncompliant("mirrored"),
    "intricate_types": Noncompliant("intricately", effect_terms=1),
    "dense_types": Noncompliant("densely", effect_terms=2),
}


@dataclass(frozen=True)
class Multiplying:
    """The mean is the exponential of an index, which the treatment multiplies or `replaces` by a line."""

    outcome: str
    rows: int
    complies: float = 1.0
    replaces: bool = False

    def draw(self, seed, columns=20):
        rng = np.random.default_rng(seed)
        x = records(rng, self.rows + 1000, columns)
        slopes, n = rng.normal(size=columns) * (rng.random(columns) < 0.5), len(x)
        index = ((x - x.mean(0)) / x.std(0)).clip(-3, 3) @ slopes
        index *= 0.8 / index.std()
        untreated = {"risk": 0.08, "count": 2.0}.get(self.outcome, 4.0) * np.exp(index)
        treated = 8 + index if self.replaces else untreated * 1.6
        z, complier = rng.binomial(1, 0.4, n), rng.random(n) < self.complies
        untreated, treated = (
            np.minimum(v, 0.95) if self.outcome == "risk" else v for v in (untreated, treated)
        )
        mean = np.where(z & complier, treated, untreated) * np.where(complier, 1, 0.7)
        y = {
            "earnings": lambda: mean * rng.lognormal(-0.18, 0.6, n),
            "spending": lambda: mean * (rng.random(n) < 0.5) * rng.gamma(2, 1, n),
            "count": lambda: rng.poisson(mean),
            "risk": lambda: rng.binomial(1, mean),
            "score": lambda: mean + rng.normal(size=n),
        }[self.outcome]()
        study = pd.DataFrame(x).add_prefix("x").assign(tau=treated - untreated, y=y, d=z * complier)
        study = study.assign(z=z) if self.complies < 1 else study
        return study[: self.rows], study[self.rows :].reset_index(drop=True)


MULTIPLYING = {
    "earnings": Multiplying("earnings", 3000),
    "earnings_offer": Multiplying("earnings", 4000, 0.7),
    "purchases": Multiplying("spending", 5000),
    "visits": Multiplying("count", 1500, 0.75),
    "risk": Multiplying("risk", 6000),
    "evened_out": Multiplying("score", 600, replaces=True),
}


def barely_moved(strength, continuous):
    """An instrument that moves few, and a treatment that follows the outcome's noise."""

    def respond(rng, x, tau):
        luck, z = (
            rng.normal(size=len(x)),
            rng.normal(size=len(x)) if continuous else rng.integers(2, size=len(x)),
        )
        d = 1 * (strength * (z - z.mean()) / z.std() + 0.6 * luck + 0.8 * rng.normal(size=len(x)) > 0)
        return {"y": np.sin(x[:, 1]) + d * tau + 0.7 * luck, "d": d, "z": z}

    return respond


WEAK = {
    f"{kind}_{strength}": Design(
        1000, 6, gaussian, lambda x: 0.4 + 0.3 * x[:, 0], barely_moved(strength, kind == "continuous")
    )
    for kind in ("binary", "continuous")
    for strength in (0.0, 0.05, 0.15)
}


@dataclass(frozen=True)
class Rare:
    """A yes/no outcome whose log odds are a random surface. Treatment adds about `lift` to them."""

    risk: float
    rows: int
    lift: float = 0.4
    varies: float = 0.25  # the spread of the lift
    complies: float = 1.0

    def draw(self, seed, columns=12):
        rng = np.random.default_rng(seed)
        x = records(rng, self.rows + 1000, columns)
        untreated = logit(self.risk) + 0.9 * surface(rng, x, 6).clip(-3, 3)
        treated = untreated + self.lift + self.varies * surface(rng, x, 3).clip(-3, 3)
        z, complier = rng.binomial(1, 0.5, len(x)), rng.random(len(x)) < self.complies
        y = rng.binomial(1, expit(np.where(z & complier, treated, untreated) - 0.4 * ~complier))
        study = (
            pd.DataFrame(x).add_prefix("x").assign(tau=expit(treated) - expit(untreated), y=y, d=z * complier)
        )
        study = study.assign(z=z) if self.complies < 1 else study
        return study[: self.rows], study[self.rows :].reset_index(drop=True)


RARE = {
    "purchase": Rare(0.02, 30_000),
    "click": Rare(0.05, 10_000, lift=0.2),
    "same_odds_ratio": Rare(0.03, 15_000, varies=0),
    "relapse": Rare(0.15, 1500, lift=-0.6),
    "screening": Rare(0.04, 20_000, lift=-0.4, complies=0.6),
    "no_effect": Rare(0.02, 8000, lift=0, varies=0),
}
