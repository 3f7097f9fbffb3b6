"""Random valid studies with a known answer. Each factor is drawn on its own.

A new option of the package gets a level in OPTIONS, or a factor of its own, and a line in `draw`.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

FACTORS = {
    "design": [
        *("coin", "tenth", "known_odds", "pairs", "blocks_of_4", "blocks_of_8", "sites", "clusters"),
        *("paired_clusters", "lotteries", "classes", "observational", "crossed"),
    ],
    "size": [40, 100, 300, 1000, 3000],
    "compliance": ["full", "one_sided", "two_sided"],
    "arms": ["two", "two", "two", "three", "crossovers"],
    "outcome": ["normal", "skewed", "spending", "count", "binary", "rare", "risk", "restricted_mean"],
    "loss": ["none", "at_random", "heavy", "by_covariate", "by_block", "by_group", "refusers", "by_visit"],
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
}
CARRIED, OWN_CAUSE = 0.5, 0.6  # of an effect from one visit to the next; of the events
TIMES, HORIZON = ("risk", "restricted_mean"), 1.0
BLOCKS = {"pairs": 2, "blocks_of_4": 4, "blocks_of_8": 8, "lotteries": 4}
RECODED = ("labels", "threshold", "dose", "probability")
CONFOUNDED = ("observational", "crossed")
FEWEST_ROWS = {"tenth": 100, "clusters": 100, "paired_clusters": 100, "classes": 1000, "crossed": 300}
LOSSES = {
    "none": lambda t: 0 * t.x,
    "at_random": lambda t: 0.2 + 0 * t.x,
    "heavy": lambda t: 0.5 + 0.3 * t.timed,
    "by_covariate": lambda t: 0.5 * expit(2 * t.x - t.z),
    "by_block": lambda t: 0.05 + 0.45 * t.frail * (1 - t.z / 2),
    "by_group": lambda t: 0.05 + 0.45 * t.g,
    "refusers": lambda t: 0.1 + 0.45 * t.z * (1 - t.d),
    "by_visit": lambda t: 0.5 * expit(2 * (t.visit - t.visit.mean()) / t.visit.std()),
}


def made_valid(c):
    """The drawn levels, with any that would break an assumption, or mean nothing, set to a plain one."""
    design, timed, blocked = (
        c["design"],
        c["outcome"] in TIMES,
        c["design"] in (*BLOCKS, "sites", "paired_clusters"),
    )
    by_reference = c["option"] in ("jump", "copy")
    rules = [
        ("option", timed and (by_reference or c["option"] == "visits"), "default"),
        ("weights", c["option"] == "visits" and c["weights"] == "counts", "none"),
        ("outcome", c["option"] == "cause", "risk"),
        ("outcome", c["option"] == "copy", "normal"),
        ("loss", by_reference and c["loss"] not in ("heavy", "by_group"), "at_random"),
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
        ("loss", c["loss"] == "by_visit" and (timed or c["option"] in ("learners", "dose")), "at_random"),
        ("loss", c["option"] in ("latent", "complete", "super") and c["loss"] != "none", "at_random"),
        (
            "loss",
            c["option"] in ("standard", "dose") and c["loss"] in ("by_covariate", "by_group", "refusers"),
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


@dataclass
class Study:
    """A frame, the arguments that describe it, and what is known of its rows."""

    levels: dict
    df: pd.DataFrame
    arguments: dict
    rows: pd.DataFrame  # Weight, group, the probability of complying, the level untreated and treated
    rng: np.random.Generator  # For whatever a call draws besides

    def means(self, group=None):
        """The compliers' means without and with the first arm's treatment."""
        rows = self.rows if group is None else self.rows[self.rows.g == group]
        kind, weights = self.levels["outcome"], rows.weight * rows.complying
        return [
            np.average(expected(kind, rows[state]), weights=weights) for state in ("untreated", "treated")
        ]

    def effect(self, group=None):
        return on_scale(*self.means(group), self.arguments.get("scale")) * self.kept()

    def kept(self):
        """The share of the effect that the option's estimand keeps."""
        left = np.average(self.rows.leaving, weights=self.rows.weight * self.rows.complying)
        shares = {"dose": 1 / 5, "cause": OWN_CAUSE, "jump": 1 - left, "copy": 1 - left * (1 - CARRIED)}
        return shares.get(self.levels["option"], 1)

    def first_stage(self):
        return np.average(self.rows.complying, weights=self.rows.weight)

    def intention_to_treat(self):
        offered = self.rows.offered
        if "scale" not in self.arguments:
            return np.average(offered, weights=self.rows.weight) * self.kept()
        control = np.average(self.rows.control, weights=self.rows.weight)
        return on_scale(
            control, control + np.average(offered, weights=self.rows.weight), self.arguments["scale"]
        )

    def compliers(self, state, count=100_000):
        """A large sample of the compliers' outcomes, in one state."""
        rng, weights = np.random.default_rng(0), self.rows.weight * self.rows.complying
        return drawn(
            self.levels["outcome"], rng.choice(self.rows[state], count, p=weights / weights.sum()), rng
        )


def on_scale(low, high, scale):
    odds = high * (1 - low) / (low * (1 - high)) if scale == "odds_ratio" else None
    return {None: high - low, "ratio": high / low, "lift": high / low - 1, "odds_ratio": odds}[scale]


def _with_option(c, df, arguments, rng):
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
        df = df.assign(d=5.0 * df.d + (option == "threshold") * rng.random(len(df)))
    elif option == "cause":
        df = df.assign(e=df.e * (1 + (rng.random(len(df)) > OWN_CAUSE)))
    elif option == "subset":
        others = df.sample(len(df) // 3, random_state=0).assign(y=lambda t: t.y * (1 + (t.z == t.z.iloc[0])))
        df = pd.concat([df.assign(kept=True), others.assign(kept=False)], ignore_index=True)
    return df


def draw(c, rng):
    """A study with these levels."""
    n, kind, several = c["size"], c["outcome"], c["arms"] != "two"
    x, g, u = rng.normal(size=n), rng.permutation(n) % 2, rng.random(n)
    arm, block, columns, needed = assign(c["design"], rng, x, 2 + several)
    frail = 0 * g if block is None or c["design"] == "clusters" else block % 2
    level = 0.05 + 0.2 * frail + 0.2 * expit(2 * x) + 0.1 * (needed.get("street", 0) % 2)
    for shared in (codes for codes in (block, columns.get("cluster")) if codes is not None):
        level = level + 0.06 * rng.random(shared.max() + 1)[shared]
    complying = np.ones(n) if c["compliance"] == "full" else 0.5 + 0.3 * expit(2 * x)
    always = 0.12 * (c["compliance"] == "two_sided")
    took = np.where(u < complying, arm, u > 1 - always)
    if c["arms"] == "crossovers":
        took = np.where((arm == 1) & (u > complying) & (u < complying + 0.02), 2, took)
    # The second arm's effect differs by block, unless a block's response does too.
    effect, second = c["effect"] * (0.1 + 0.1 * g), 0.05 + 0.15 * frail * (c["loss"] != "by_block")
    y = drawn(kind, level + 0.05 * (u > complying) + effect * (took == 1) + second * (took == 2), rng)
    df = pd.DataFrame({"x": x, "g": g, "z": 1 * (arm > 0), "d": 1 * (took > 0), "y": y} | columns | needed)
    df = df.assign(visit=y + y.std() * rng.normal(size=n), noise=rng.normal(size=n))
    if c["option"] == "copy":
        gain = (1 - CARRIED) * (effect * (took == 1) + second * (took == 2))
        df["visit"], y = y, CARRIED * y + gain + rng.normal(0, 0.15, n)
    if c["option"] == "probability":  # for a fifth of the rows, only the odds are known
        df["d"] = df.d.where(rng.random(n) < 0.8, complying * df.z + always)
    leaving = LOSSES[c["loss"]](df.assign(frail=frail, timed=kind in TIMES))
    lost = rng.random(n) < leaving
    arguments = {name: name for name in columns} | (
        {"auxiliary": ["visit"]} if c["loss"] == "by_visit" else {}
    )
    if kind in TIMES:
        end = np.where(lost, rng.random(n), 2) * HORIZON
        df = df.assign(y=np.minimum(y, end), e=1 * (y <= end))
        arguments |= {"event": "e", "horizon": HORIZON, "measure": kind}
    else:
        df = df.assign(y=np.where(lost, np.nan, y))
    if several:
        names = np.array(["none", "a", "b"])
        df, arguments["control"] = df.assign(z=names[arm], d=names[took * 1]), "none"
    weight = rng.uniform(1, 2, n) * (1 + g) if c["weights"] == "sampling" else np.ones(n)
    if c["weights"] != "none":
        argument = {"sampling": "weights", "counts": "counts"}[c["weights"]]
        df, arguments[argument] = df.assign(w=weight), "w"
    uses_x = c["adjusted"] or c["design"] == "observational" or c["loss"] == "by_covariate"
    covariates = ["x"] * uses_x + ["noise"] * c["adjusted"] + ["g"] * (c["loss"] == "by_group") + list(needed)
    arguments |= {"covariates": covariates} if covariates else {}
    df = _with_option(
        c, df.astype(dict.fromkeys({"room", "street"} & set(needed), "category")), arguments, rng
    )
    if c["weights"] == "counts":
        used = [
            "y",
            "d",
            "z",
            "g",
            *(df.columns.intersection(["e", "kept"])),
            *columns,
            *(["visit"] if c["option"] == "visits" else arguments.get("auxiliary", [])),
        ]
        used = list(dict.fromkeys(used + covariates))
        df = df.groupby(used, dropna=False, observed=True).size().rename("w").reset_index()
    if c["option"] == "visits":  # someone who left has no second row
        df, _ = df.assign(id=np.arange(len(df))), arguments.pop("auxiliary", None)
        df = pd.concat(
            [df.assign(week=1, y=df.visit), df.assign(week=2).dropna(subset="y")], ignore_index=True
        )
    others = expected(kind, level + 0.05)
    rows = pd.DataFrame({"weight": weight, "g": g, "x": x, "complying": complying, "untreated": level})
    rows["leaving"] = leaving
    rows["treated"], rows["offered"] = (
        level + effect,
        complying * (expected(kind, level + effect) - expected(kind, level)),
    )
    rows["control"] = complying * expected(kind, level) + (1 - complying - always) * others
    rows["control"] += always * expected(kind, level + 0.05 + effect)
    if c["arms"] == "crossovers":
        rows["offered"] += 0.02 * (expected(kind, level + 0.05 + second) - others)
    return Study(c, df, arguments, rows, rng)
