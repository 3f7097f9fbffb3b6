"""Random valid studies with a known answer. Each factor is drawn on its own.

A new option of the package gets a level in OPTIONS, or a factor of its own, and a line in `draw`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

# Each size, and how often it is drawn. Beside it is what the package does differently from the size before.
SIZES = {
    40: 100,
    100: 100,  # enough rows for the checks of selection, and for a report's forest
    300: 100,
    600: 60,
    1000: 60,
    2000: 40,  # 50 clusters; a local linear forest is tuned on a sample; alike rows are condensed
    3000: 40,
    8000: 10,  # the propensity's folds are drawn once, and a survival curve's times are thinned
    16_000: 6,  # splines are first sought on a sample, and so are signs of switching
    25_000: 4,  # classes and repeated values are screened in 20,000 rows
    40_000: 4,  # the learner screens its covariates, and a trial trains on a share
    60_000: 2,  # an index is learned from 50,000 rows
    120_000: 2,  # rows are read in blocks, trees are thinned, and censoring times are grouped
    250_000: 1,  # the learner's share reaches its floor
    500_000: 1,  # splines and partitions learn from a sample of 400,000
}


def sizes(least=0, most=3000):
    return [size for size in SIZES if least <= size <= most]


FACTORS = {
    "design": [
        *("coin", "tenth", "known_odds", "pairs", "blocks_of_4", "blocks_of_8", "sites", "clusters"),
        *("paired_clusters", "lotteries", "classes", "observational", "crossed"),
    ],
    "size": sizes(),  # a call that is quick takes larger ones too
    "compliance": ["full", "one_sided", "two_sided"],
    "arms": ["two", "two", "two", "three", "crossovers"],
    "outcome": ["normal", "skewed", "spending", "count", "binary", "rare", "risk", "restricted_mean"],
    "loss": [
        *("none", "at_random", "heavy", "by_covariate", "by_block", "by_group", "refusers", "by_visit"),
        *("by_modifier", "by_modifier_with_visit"),
    ],
    "outlier": ["none", "none", "none", "none", "respondent", "nonrespondent"],
    "weights": ["none", "none", "sampling", "counts"],
    "adjusted": [False, True],
    "effect": [False, True],
}
# What each level adds to the call. Those that need columns are finished in `_with_option`.
OPTIONS = {
    "default": {},
    "randomized": {"randomized": True},
    "ratio": {"scale": "ratio"},
    "odds_ratio": {"scale": "odds_ratio"},
    "lift": {"scale": "lift"},
    "super": {"method": "super"},
    "standard": {"method": "standard"},
    "latent": {"attrition": "latent"},
    "complete": {"attrition": "complete"},
    "learners": {"learners": None, "folds": 4, "repeats": 2},
    "subset": {"subset": "kept"},
    "labels": {"treated": "blue", "assigned": "heads"},
    "threshold": {"threshold": 3},
    "dose": {"treatment_kind": "dose"},
    "probability": {"treatment_kind": "probability"},
    "seed": {"random_state": 7, "n_jobs": 1},
    "visits": {"subject": "id", "visit": "week"},
    "jump": {"attrition": "jump_to_reference"},
    "copy": {"attrition": "copy_reference", "auxiliary": ["visit"]},
    "cause": {"cause": 1},
    "censored": {"cause": "relapse", "censored": ["alive", "lost"]},
}
CARRIED, OWN_CAUSE = 0.5, 0.6  # of an effect from one visit to the next; of the events
TIMES, HORIZON = ("risk", "restricted_mean"), 1.0
BLOCKS = {"pairs": 2, "blocks_of_4": 4, "blocks_of_8": 8, "lotteries": 4}
RECODED = ("labels", "threshold", "dose", "probability")
COMPETING = ("cause", "censored")
BY_REFERENCE = ("jump", "copy")
BY_MODIFIER = ("by_modifier", "by_modifier_with_visit")  # x moves both the effect and dropout
WITH_VISIT = ("by_visit", "by_modifier_with_visit")
DOSE = 5.0
OUTLYING = 25.0  # standard deviations
CONFOUNDED = ("observational", "crossed")
FEWEST_ROWS = {"tenth": 100, "clusters": 100, "paired_clusters": 100, "classes": 1000, "crossed": 300}
MOST_ROWS = {"crossed": 8000, "lotteries": 60_000}  # past which their many levels are slow
LOSSES = {
    "none": lambda t: 0 * t.x,
    "at_random": lambda t: 0.2 + 0 * t.x,
    "heavy": lambda t: 0.5 + 0.3 * t.timed,
    "by_covariate": lambda t: 0.5 * expit(2 * t.x - t.z),
    "by_block": lambda t: 0.05 + 0.45 * t.frail * (1 - t.z / 2),
    "by_group": lambda t: 0.05 + 0.45 * t.g,
    "refusers": lambda t: 0.1 + 0.45 * t.z * (1 - t.d),
    "by_visit": lambda t: 0.5 * expit(2 * (t.visit - t.visit.mean()) / t.visit.std()),
    **dict.fromkeys(BY_MODIFIER, lambda t: 0.75 * expit(3 * t.x)),
}


def uses_x(c):
    return c["adjusted"] or c["design"] == "observational" or c["loss"] in ("by_covariate", *BY_MODIFIER)


def made_valid(c):
    """The drawn levels, with any that would break an assumption, or mean nothing, set to a plain one."""
    design = c["design"]
    timed = c["outcome"] in TIMES
    blocked = design in (*BLOCKS, "sites", "paired_clusters")
    by_reference = c["option"] in BY_REFERENCE
    rules = [
        ("design", c["size"] > MOST_ROWS.get(design, np.inf), "coin"),
        ("option", timed and (by_reference or c["option"] == "visits"), "default"),
        ("weights", c["option"] == "visits" and c["weights"] == "counts", "none"),
        ("outcome", c["option"] in COMPETING, "risk"),
        ("outcome", c["option"] == "copy", "normal"),
        ("loss", by_reference and c["loss"] not in ("heavy", "by_group", *BY_MODIFIER), "at_random"),
        ("size", c["size"] < FEWEST_ROWS.get(design, 0), FEWEST_ROWS.get(design)),
        ("size", c["outcome"] in ("rare", "spending") and c["size"] < 300, 300),
        (
            "arms",
            design not in ("coin", "blocks_of_8", "sites", "clusters", "classes", "observational"),
            "two",
        ),
        ("arms", c["size"] < 300 or c["option"] in RECODED, "two"),
        ("compliance", c["arms"] == "three" and c["compliance"] == "two_sided", "one_sided"),
        ("arms", c["arms"] == "crossovers" and c["compliance"] == "full", "three"),
        ("loss", c["loss"] == "by_block" and (not blocked or (timed and design != "sites")), "at_random"),
        ("loss", c["loss"] == "refusers" and c["compliance"] == "full", "none"),
        ("loss", c["loss"] == "by_modifier_with_visit" and timed, "by_modifier"),
        ("loss", c["loss"] in WITH_VISIT and (timed or c["option"] in ("learners", "dose")), "at_random"),
        ("loss", c["option"] in ("latent", "complete", "super") and c["loss"] != "none", "at_random"),
        (
            "loss",
            c["option"] in ("standard", "dose")
            and c["loss"] in ("by_covariate", "by_group", "refusers", *BY_MODIFIER),
            "none",
        ),
        ("loss", c["option"] == "probability" and c["loss"] not in ("none", "at_random"), "none"),
        ("option", c["option"] in ("latent", "complete", "super") and timed, "default"),
        ("option", c["option"] == "odds_ratio" and c["outcome"] not in ("binary", "rare", "risk"), "ratio"),
        ("option", c["option"] == "standard" and design in CONFOUNDED, "default"),
        (
            "option",
            c["option"] in (*RECODED, "super") and c["compliance"] == "full",
            "default",
        ),
        ("option", c["option"] == "learners" and design == "crossed", "default"),
        (
            "option",
            c["arms"] == "crossovers" and c["option"] not in ("randomized", "subset", "complete"),
            "default",
        ),
        # With crossovers the estimates are coefficients, which weigh the values of x in their own way.
        ("loss", c["arms"] == "crossovers" and c["loss"] in BY_MODIFIER, "at_random"),
        ("outlier", c["outlier"] == "nonrespondent" and c["loss"] == "none", "respondent"),
        ("outlier", not uses_x(c), "none"),
    ]
    for factor, broken, level in rules:
        if broken and c[factor] != level:
            return made_valid(c | {factor: level})
    return c


def _ranks(rng, block):
    """A random place for each row within its block, as a share of the block."""
    return pd.Series(rng.random(len(block))).groupby(block).rank(pct=True).to_numpy() - 1e-9


def assign(design, rng, x, n_arms):
    """Each row's arm, the block whose level it shares, the design's columns, and covariates that it needs."""
    n, row = len(x), np.arange(len(x))
    draw, share, block, columns, needed = rng.random(n), 0.5, None, {}, {}
    if design == "tenth":
        draw, share = _ranks(rng, 0 * row), 0.1
    elif design == "known_odds":
        columns["propensity"] = share = 0.25 + 0.5 * (x > 0)
    elif design == "observational":
        share = expit(x)
    elif design == "crossed":
        block, street = (rng.permutation(row % (n // 8)) for _ in range(2))
        share, needed = 0.2 + 0.3 * (block % 2 + street % 2), {"room": block, "street": street}
    elif design in ("clusters", "paired_clusters"):
        count = 2 * max(8, n // 60)
        columns["cluster"] = block = np.sort(
            np.r_[np.arange(count).repeat(4), rng.integers(count, size=n - 4 * count)]
        )
        paired = design == "paired_clusters"
        draw = _ranks(rng, np.arange(count) // 2 * paired)[block]
        columns |= {"strata": (block := block // 2)} if paired else {}
    elif design == "classes":
        room = row // 20
        columns["strata"] = block = np.minimum(room // 4, room.max() // 4 - 1)
        draw = _ranks(rng, block[::20])[room]
        needed["tenure"] = rng.integers(28, size=room.max() + 1)[room] * 1.0
    elif design == "sites":
        count = max(2, round(n**0.5 / 3))
        columns["strata"] = block = np.sort(
            np.r_[np.arange(count).repeat(12), rng.integers(count, size=n - 12 * count)]
        )
    elif design in BLOCKS:
        columns["strata"] = block = np.minimum(row // BLOCKS[design], n // BLOCKS[design] - 1)
        columns |= {"cluster": rng.permutation(n) // 2} if design == "lotteries" else {}
    if design in (*BLOCKS, "sites"):
        draw = _ranks(rng, block)
        share = {"pairs": 0.5, "blocks_of_4": 0.5, "lotteries": 0.25}.get(
            design, np.where(block % 2, 0.75, 0.25)
        )
    if n_arms == 2:
        return 1 * (draw < share), block, columns, needed
    first = 0.75 * share if np.ndim(share) else 0.25  # the first arm is common where the second is rare
    first = np.clip(np.round(first * 8) / 8, 0.25, 0.5) if design != "observational" else first
    return np.select([draw < first, draw < 0.75], [1, 2], 0), block, columns, needed


def drawn(kind, level, rng):
    """Outcomes of one kind, for rows whose level is a number between 0 and 1."""
    uniform, tail = rng.random(level.shape), rng.lognormal(-0.5, 1, level.shape)
    if kind in TIMES:
        return HORIZON * np.log(uniform) / np.log1p(-level)
    return {
        "normal": lambda: level + rng.normal(0, 0.2, level.shape),
        "skewed": lambda: level * tail,
        "spending": lambda: (uniform < level / 2) * 2 * tail,
        "count": lambda: rng.poisson(5 * level) * 1.0,
        "binary": lambda: (uniform < level) * 1.0,
        "rare": lambda: (uniform < level / 8) * 1.0,
    }[kind]()


def expected(kind, level):
    """The mean of what is measured of those outcomes."""
    if kind == "restricted_mean":
        return -HORIZON * level / np.log1p(-level)
    return level * {"count": 5, "rare": 1 / 8}.get(kind, 1)


@dataclass(frozen=True)
class Question:
    """One call on a frame, kept so that it can be put again in another form."""

    call: Callable
    df: pd.DataFrame
    roles: tuple
    arguments: dict

    def ask(self):
        return self.call(self.df, *self.roles, **self.arguments)


@dataclass
class Study:
    """A frame, the arguments that describe it, and what is known of its rows."""

    levels: dict
    df: pd.DataFrame
    arguments: dict
    rows: (
        pd.DataFrame
    )  # Weight, group, the probabilities of complying and leaving, and the level in each state
    rng: np.random.Generator  # For whatever a call draws besides
    asked: list = field(default_factory=list)  # Each question, with its result

    def ask(self, call, df, *roles, **arguments):
        question = Question(call, df, roles, arguments)
        result = question.ask()
        self.asked.append((question, result))
        return result

    def average(self, values, among=1, group=None):
        """The mean of a value for each row, in those of one group, with `among` as a further weight."""
        weights = self.rows.weight * among
        if group is not None:
            weights = weights * (self.rows.g == group)
        return np.average(values, weights=weights)

    def kept(self):
        """The share of the events that the option's estimand counts."""
        return OWN_CAUSE if self.levels["option"] in COMPETING else 1

    def retained(self, assumption=None):
        """The share of each row's own effect that dropout leaves; by default, as the option assumes."""
        lost = {"jump": 1, "copy": 1 - CARRIED}.get(assumption or self.levels["option"], 0)
        return 1 - lost * self.rows.leaving

    def means(self, group=None, assumption=None, state="treated", among=1):
        """The compliers' means without and with a treatment, by default the first arm's."""
        untreated = expected(self.levels["outcome"], self.rows.untreated)
        gain = (expected(self.levels["outcome"], self.rows[state]) - untreated) * self.retained(assumption)
        if self.levels["option"] == "copy":
            untreated = CARRIED * untreated
        among = among * self.rows.complying
        return [self.average(mean, among, group) * self.kept() for mean in (untreated, untreated + gain)]

    def difference(self, group=None, **which):
        low, high = self.means(group, **which)
        return (high - low) / self.dose()

    def effect(self, group=None, **which):
        return on_scale(*self.means(group, **which), self.arguments.get("scale")) / self.dose()

    def dose(self):
        return DOSE if self.levels["option"] == "dose" else 1

    def first_stage(self, group=None):
        return self.average(self.rows.complying, group=group) * self.dose()

    def offer(self, group=None, assumption=None, among=1):
        """The intention to treat, as a difference."""
        return self.average(self.rows.offered * self.retained(assumption), among, group) * self.kept()

    def arm_means(self):
        control = self.average(self.rows.control) * self.kept()
        return control, control + self.offer()

    def intention_to_treat(self):
        return on_scale(*self.arm_means(), self.arguments.get("scale"))

    def compliers(self, state, count=100_000):
        """A large sample of the compliers' outcomes, in one state."""
        rng, weights = np.random.default_rng(0), self.rows.weight * self.rows.complying
        return drawn(
            self.levels["outcome"], rng.choice(self.rows[state], count, p=weights / weights.sum()), rng
        )


def on_scale(low, high, scale):
    odds = high * (1 - low) / (low * (1 - high)) if scale == "odds_ratio" else None
    return {None: high - low, "ratio": high / low, "lift": high / low - 1, "odds_ratio": odds}[scale]


def _with_option(c, df, arguments, lost, rng):
    option = c["option"]
    arguments |= OPTIONS[option]
    if option == "randomized" and c["design"] in (*CONFOUNDED, "known_odds"):
        arguments["randomized"] = c["design"] == "known_odds"
    elif option == "learners":
        from sklearn.linear_model import Ridge

        arguments["learners"] = {"outcome": Ridge()}
    elif option == "labels":
        df = df.assign(d=np.where(df.d, "blue", "red"), z=np.where(df.z, "heads", "tails"))
    elif option in ("threshold", "dose"):
        df = df.assign(d=DOSE * df.d + (option == "threshold") * rng.random(len(df)))
    elif option == "cause":
        df = df.assign(e=df.e * (1 + (rng.random(len(df)) > OWN_CAUSE)))
    elif option == "censored":
        cause = np.where(rng.random(len(df)) > OWN_CAUSE, "death", "relapse")
        df = df.assign(e=np.where(df.e, cause, np.where(lost, "lost", "alive")))
        # Only levels that occur can be named.
        arguments["censored"] = [level for level in arguments["censored"] if (df.e == level).any()]
    elif option == "subset":
        others = df.sample(len(df) // 3, random_state=0).assign(y=lambda t: t.y * (1 + (t.z == t.z.iloc[0])))
        df = pd.concat([df.assign(kept=True), others.assign(kept=False)], ignore_index=True)
    return df


def _with_outlier(df, among):
    """The highest x among those rows, moved far out. Its effects have levelled off, so no truth moves."""
    if not among.any():
        return df
    df = df.copy()
    df.loc[df.x[among].idxmax(), ["x", "noise"]] = OUTLYING
    return df


def _covariates(c):
    covariates = ["x"] if uses_x(c) else []
    if c["adjusted"]:
        covariates.append("noise")
    if c["loss"] == "by_group":
        covariates.append("g")
    return covariates


def _counted(df, arguments):
    """One row for each combination of the columns that are used, with its count."""
    used = ["y", "d", "z", "g", *df.columns.intersection(["e", "kept", "strata", "cluster", "propensity"])]
    used += arguments.get("auxiliary", []) + arguments.get("covariates", [])
    return df.groupby(list(dict.fromkeys(used)), dropna=False, observed=True).size().rename("w").reset_index()


def long_of(df):
    """A row for each visit that took place."""
    df = df.assign(id=np.arange(len(df)))
    return pd.concat([df.assign(week=1, y=df.visit), df.assign(week=2).dropna(subset="y")], ignore_index=True)


def _with_arm_means(rows, c, always):
    """Adds each row's mean in the control arm, and what an offer of the first arm adds to it."""
    kind = c["outcome"]
    untreated = expected(kind, rows.untreated)
    never_treated = expected(kind, rows.untreated + 0.05)
    always_treated = expected(kind, rows.treated + 0.05)
    control = rows.complying * untreated + (1 - rows.complying - always) * never_treated
    offered = rows.complying * (expected(kind, rows.treated) - untreated)
    if c["arms"] == "crossovers":
        offered += 0.02 * (expected(kind, rows.second + 0.05) - never_treated)
    return rows.assign(control=control + always * always_treated, offered=offered)


def draw(c, rng):
    """A study with these levels."""
    n = c["size"]
    kind = c["outcome"]
    several = c["arms"] != "two"
    x = rng.normal(size=n)
    g = rng.permutation(n) % 2
    resistance = rng.random(n)
    arm, block, columns, needed = assign(c["design"], rng, x, 3 if several else 2)

    frail = 0 * g if block is None or c["design"] == "clusters" else block % 2
    level = 0.05 + 0.2 * frail + 0.2 * expit(2 * x) + 0.1 * (needed.get("street", 0) % 2)
    for shared in (block, columns.get("cluster")):
        if shared is not None:
            level = level + 0.06 * rng.random(shared.max() + 1)[shared]

    complying = np.ones(n) if c["compliance"] == "full" else 0.5 + 0.3 * expit(2 * x)
    always = 0.12 if c["compliance"] == "two_sided" else 0
    took = np.where(resistance < complying, arm, resistance > 1 - always)
    if c["arms"] == "crossovers":
        took = np.where((arm == 1) & (resistance > complying) & (resistance < complying + 0.02), 2, took)

    effect = 0.03 * g + 0.3 * expit(3 * x) if c["loss"] in BY_MODIFIER else 0.1 + 0.1 * g
    effect = effect * c["effect"]
    # The second arm's effect differs by block, unless a block's response does too.
    second = 0.05 + 0.15 * frail * (c["loss"] != "by_block")
    gain = effect * (took == 1) + second * (took == 2)
    y = drawn(kind, level + 0.05 * (resistance > complying) + gain, rng)
    df = pd.DataFrame({"x": x, "g": g, "z": 1 * (arm > 0), "d": 1 * (took > 0), "y": y} | columns | needed)
    df = df.assign(visit=y + y.std() * rng.normal(size=n), noise=rng.normal(size=n))
    if c["option"] == "copy":
        df["visit"] = y
        y = CARRIED * y + (1 - CARRIED) * gain + rng.normal(0, 0.15, n)
    if c["option"] == "probability":  # for a fifth of the rows, only the odds are known
        df["d"] = df.d.where(rng.random(n) < 0.8, complying * df.z + always)

    causes_of_loss = df.assign(frail=frail, timed=kind in TIMES)
    leaving = LOSSES[c["loss"]](causes_of_loss)
    lost = rng.random(n) < leaving
    arguments = {name: name for name in columns}
    if c["loss"] in WITH_VISIT:
        arguments["auxiliary"] = ["visit"]
    if kind in TIMES:
        end = np.where(lost, rng.random(n), 2) * HORIZON
        df = df.assign(y=np.minimum(y, end), e=1 * (y <= end))
        arguments |= {"event": "e", "horizon": HORIZON, "measure": kind}
    else:
        df = df.assign(y=np.where(lost, np.nan, y))
    if c["outlier"] != "none":
        df = _with_outlier(df, lost if c["outlier"] == "nonrespondent" else ~lost)

    if several:
        names = np.array(["none", "a", "b"])
        df = df.assign(z=names[arm], d=names[took * 1])
        arguments["control"] = "none"
    weight = np.ones(n)
    if c["weights"] == "sampling":
        weight = rng.uniform(1, 2, n) * (1 + g)
        df = df.assign(w=weight)
        arguments["weights"] = "w"
    if covariates := _covariates(c) + list(needed):
        arguments["covariates"] = covariates
    df = df.astype(dict.fromkeys({"room", "street"} & set(needed), "category"))
    df = _with_option(c, df, arguments, lost, rng)
    if c["weights"] == "counts":
        df = _counted(df, arguments)
        arguments["counts"] = "w"
    if c["option"] == "visits":
        df = long_of(df)
        arguments.pop("auxiliary", None)

    rows = pd.DataFrame({"weight": weight, "g": g, "x": x, "complying": complying, "leaving": leaving})
    rows = rows.assign(untreated=level, treated=level + effect, second=level + second)
    # Where the arm moves dropout at all it lowers it, so whoever stays as a control stays in either arm.
    rows["always_staying"] = 1 - LOSSES[c["loss"]](causes_of_loss.assign(z=0))
    return Study(c, df, arguments, _with_arm_means(rows, c, always), rng)
