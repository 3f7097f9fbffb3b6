"""Every public call's time and memory, at a usual size and at ten times it, beside its fastest peer.

usage: python calls.py [PATTERN] [--no-peers]

Times are processor times on one thread. Memory is the peak of Python's and numpy's allocations, or for the
command the whole process's. The peers are pyfixest, lifelines, DoubleML, LightGBM, scikit-learn,
statsmodels, SciPy and, if RSCRIPT is set, grf. Use an idle machine.
"""

import argparse
import io
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import super_dummy as sd

ROLES = "y", "d", "z"


@dataclass
class Trial:
    """A study with two-sided noncompliance, a skewed outcome, and a category among its covariates."""

    rows: int = 30_000
    covariates: int = 10
    outcomes: int = 3
    clusters: int = 200
    strata: int = 20
    times: int = 300
    missing: float = 0.0
    scored: int = 100_000  # new rows, for a fitted forest

    def drawn(self, n):
        rng = np.random.default_rng([7, n])
        x, z, luck = rng.normal(size=(n, max(self.covariates, 3))), rng.binomial(1, 0.4, n), rng.random(n)
        d = np.where(luck < 0.1, 1, z * (luck < 0.6 + 0.2 * np.tanh(x[:, 1])))
        y = np.sin(x[:, 0]) + x[:, 2] + d * (0.5 + np.maximum(x[:, 0], 0)) + rng.gamma(2, 0.7, n) - luck
        ends = rng.weibull(1.3, n) * (1 + 0.4 * d), rng.uniform(0, 3, n)
        df = pd.DataFrame(x[:, : self.covariates]).add_prefix("x")
        return df.assign(
            **{f"y{k}": y + rng.normal(size=n) for k in range(self.outcomes)},
            **{list(df)[-1]: pd.Categorical.from_codes(rng.integers(4, size=n), list("abcd"))},
            y=np.where(rng.random(n) < self.missing * (1 + 0.5 * np.tanh(x[:, 2])), np.nan, y),
            d=d,
            z=z,
            distance=z + rng.normal(size=n),
            shop=rng.integers(self.clusters, size=n),
            site=rng.integers(self.strata, size=n),
            group=rng.integers(3, size=n),
            share=rng.beta(2, 2, n),
            time=np.ceil(np.minimum(*ends) * self.times / 3) * 3 / self.times,
            event=ends[0] <= ends[1],
            why=(ends[0] <= ends[1]) * rng.integers(1, 3, n),
            count=rng.poisson(2 - d),
            on=lambda t: t.time * np.where(z, d, np.maximum(t.share - 0.5, 0)),
            cutoff=lambda t: np.maximum(t.time, ends[1]),
            checked=lambda t: np.where(rng.random(n) < 0.1, rng.random(n) < t.share, np.nan),
        )

    @cached_property
    def df(self):
        return self.drawn(self.rows)

    @cached_property
    def long(self):
        """A visit for each of the outcomes; a tenth of the people leave before each later one."""
        df = self.df.assign(id=np.arange(self.rows))
        seen = [
            df[df.share.rank(pct=True) > k / 10].eval(f"y = y{k}").assign(week=k)
            for k in range(self.outcomes)
        ]
        return pd.concat(seen, ignore_index=True)

    @cached_property
    def X(self):
        return self.df.filter(regex="^x")

    @cached_property
    def numbers(self):
        """The covariates, for a peer that takes no category."""
        return pd.get_dummies(self.X, drop_first=True, dtype=float)

    @cached_property
    def new(self):
        return self.drawn(self.scored)[list(self.X)]

    @property
    def metrics(self):
        return [f"y{k}" for k in range(self.outcomes)]

    def fit(self, kind, *roles, **options):
        return kind(n_jobs=1, **options).fit(self.X, *(self.df[role] for role in roles))

    @cached_property
    def forest(self):
        return self.fit(sd.TransformedOutcomeForest, *ROLES)

    def file(self, ending):
        path = Path(tempfile.mkdtemp(), "trial" + ending)
        if ending == ".parquet":
            self.df.to_parquet(path)
        elif ending == ".csv":
            self.df.round(4).to_csv(path, index=False)
        return path


@dataclass
class Race:
    """`ours` and `peer` take a trial, do what is not timed, and give the work that is."""

    ours: object
    peer: object = None
    peer_name: str = ""
    axes: tuple = ("rows",)
    usual: dict = field(default_factory=dict)


def average(call, roles=ROLES, adjusted=True, **options):
    def made(t):
        more = {"covariates": list(t.X)} if adjusted else {}
        return partial(call, t.df, *roles, n_jobs=1, **more, **options)

    return made


@sd.average("the effect on the square of $outcome", {"square": lambda rows: rows.outcome**2})
def effect_on_the_square(square):
    return square.treated - square.untreated


def feols(formula, vcov="hetero"):
    def made(t):
        import pyfixest as pf

        names = {"x": " + ".join(t.X), "metrics": " + ".join(t.metrics)}
        return partial(pf.feols, formula.format(**names), t.df, vcov=vcov)

    return made, "pyfixest"


def double_ml(t):
    import doubleml
    from lightgbm import LGBMClassifier, LGBMRegressor

    def fit():
        frame = t.numbers.join(t.df[list(ROLES)]).dropna()
        learners = [kind(n_jobs=1, verbose=-1) for kind in (LGBMRegressor, LGBMClassifier, LGBMClassifier)]
        doubleml.DoubleMLIIVM(doubleml.DoubleMLData(frame, "y", "d", z_cols="z"), *learners).fit()

    return fit


def double_ml_bounds(t):
    import doubleml
    from lightgbm import LGBMClassifier, LGBMRegressor

    data = doubleml.DoubleMLData(t.numbers.join(t.df[["y", "z"]]), "y", "z")
    learners = [kind(n_jobs=1, verbose=-1) for kind in (LGBMRegressor, LGBMClassifier)]
    return lambda: doubleml.DoubleMLIRM(data, *learners).fit().sensitivity_analysis()


def sensemakr(t):
    from sensemakr import Sensemakr
    from statsmodels.formula.api import ols

    numbers = list(t.X.select_dtypes("number"))
    return lambda: Sensemakr(ols(f"y ~ z + {' + '.join(t.X)}", t.df).fit(), "z", benchmark_covariates=numbers)


def explained_by_econml(t):
    from econml.dml import CausalForestDML

    forest = CausalForestDML(n_estimators=2000, n_jobs=1).fit(t.df.y, t.df.d, X=t.numbers)
    return partial(forest.shap_values, t.numbers[:1000])


def kaplan_meier(t):
    from lifelines import KaplanMeierFitter

    return lambda: [KaplanMeierFitter().fit(cell.time, cell.event) for _, cell in t.df.groupby(["z", "d"])]


def aalen_johansen(t):
    from lifelines import AalenJohansenFitter

    cells = t.df.groupby(["z", "d"])
    return lambda: [AalenJohansenFitter(calculate_variance=False).fit(c.time, c.why, 1) for _, c in cells]


def log_rank_search(t):
    """Thirty log-rank tests, which is about what three bisections need."""
    from lifelines.statistics import multivariate_logrank_test as test

    df = t.df
    return lambda: [test(df.time + k * df.on, df.z, df.event).p_value for k in np.linspace(-0.5, 0.5, 30)]


def mixed_model(t):
    from statsmodels.formula.api import mixedlm

    return lambda: mixedlm("y ~ C(week) * (z + x0)", t.long, groups="id").fit()


def mann_whitney(t):
    from scipy.stats import mannwhitneyu

    return lambda: mannwhitneyu(*(arm for _, arm in t.df["count"].groupby(t.df.z)))


def poisson(t):
    from statsmodels.formula.api import poisson

    return lambda: poisson("count ~ z", t.df, exposure=t.df.time).fit(cov_type="HC0", disp=0)


def by_visit(**options):
    given = {"subject": "id", "visit": "week", "covariates": ["x0"], "n_jobs": 1} | options
    return lambda t: partial(sd.cace, t.long, "y", "z", **given)


def boosted(rows):
    def made(t):
        from lightgbm import LGBMRegressor

        model = LGBMRegressor(n_estimators=500, n_jobs=1, verbose=-1).fit(t.X, t.df.y * (t.df.z - 0.4))
        return partial(model.predict, t.new[:rows])

    return made, "LightGBM"


def random_forest(t):
    from sklearn.ensemble import RandomForestRegressor

    model = RandomForestRegressor(2000, min_samples_leaf=5, max_samples=0.5, oob_score=True)
    return partial(model.fit, t.numbers, t.df.y)


def grf(t):
    from forest_peers import FORESTS

    study = t.numbers.join(t.df[list(ROLES)])
    return partial(FORESTS["grf"], study, study[:10], 1) if "RSCRIPT" in os.environ else None


FEW = {"rows": 3000}
BY_COVARIATES = "rows", "covariates"


def grown(kind, *roles, peer=(), axes=("rows",), **options):
    """Fitting a forest, and its out-of-bag predictions."""
    return Race(lambda t: lambda: t.fit(kind, *roles, **options).predict(), *peer, axes=axes, usual=FEW)


def asked(*methods, **options):
    """Questions of a forest. A fresh copy is asked each time, since a forest keeps its answers."""

    def made(t):
        def ask():
            forest = t.forest.__class__.__new__(t.forest.__class__)
            vars(forest).update(vars(t.forest), training_=replace(t.forest.training_))
            return [getattr(forest, method)(**options) for method in methods]

        return t.forest and ask

    return Race(made, usual=FEW)


def local(kind, *roles, axes=("rows",)):
    """A forest that solves a problem at each point: fitting it, and intervals at 500 new rows."""
    return Race(lambda t: lambda: t.fit(kind, *roles).predict_interval(t.X[:500]), axes=axes, usual=FEW)


def compared(t):
    fits = dict.fromkeys("abc", sd.cace(t.df, *ROLES))
    return lambda: sd.compare(fits).to_latex()


def saved(t):
    path = t.file(".forest")
    return t.forest and (lambda: t.forest.save(path) or sd.load(path))


def figures(t):
    roles, forest = (t.df, *ROLES), t.forest
    drawn = [
        (sd.plot_estimates, {"effect": sd.cace(*roles)}),
        (sd.plot_bounds, sd.attrition_bounds(*roles)),
        (sd.plot_sensitivity, sd.attrition_sensitivity(*roles)),
        (sd.plot_compliance, sd.compliance_score(t.df, "d", "z", covariates=list(t.X))),
        (sd.plot_curve, sd.quantile_effects(*roles)),
        (sd.plot_survival, sd.survival_curves(t.df, "time", "d", "z", event="event")),
        (sd.plot_sorted_effects, forest.predict_interval()),
        (sd.plot_dependence, forest.partial_dependence("x0")),
        (sd.plot_importance, forest.variable_importance()),
        (sd.plot_explanation, forest.explain(t.new[:200])),
        (sd.plot_ranking, forest.ranking_curve()),
        (sd.plot_tree, forest.policy_tree()),
        (sd.plot_power, 0.2),
        (sd.plot_visits, by_visit()(t)()),
        (sd.plot_tipping, sd.tipping_grid(*roles)),
    ]
    return lambda: [plot(source).figure.savefig(io.BytesIO(), format="png") for plot, source in drawn]


class Slope(sd.MomentForest):
    def moment(self, theta, data):
        design = np.column_stack([data.d, np.ones(len(data.y))])
        return design * (data.y - design @ theta)[:, None]

    def start(self, data):
        return [0, data.y.mean()]


def program(*words):
    def run():
        child = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, words
        return usage

    return run


def command(*words):
    def made(t):
        start = [sys.executable, "-c", "from super_dummy.report.cli import main; main()", t.file(".csv")]
        roles = ["--treatment", "d", "--instrument", "z", "--n-jobs", "1", "--covariates"]
        html = start[-1].with_suffix(".html")
        return program(*start, *roles, *t.X, *(word.format(html=html) for word in words))

    return made


TIMED = "time", "d", "z"
LOST, MANY = {"missing": 0.2}, {"rows": 200_000}
BENT = "y ~ {x} + I(x0**2) + x0:x1 | site | d ~ z"
RACES = {
    "import super_dummy": Race(
        lambda t: program(sys.executable, "-c", "import super_dummy"),
        lambda t: program(sys.executable, "-c", "import pandas, scipy.stats"),
        "pandas and SciPy",
        (),
    ),
    "read_table, CSV": Race(
        lambda t: partial(sd.read_table, t.file(".csv")),
        lambda t: partial(pd.read_csv, t.file(".csv")),
        "pandas",
        usual={"rows": 100_000},
    ),
    "read_table, Parquet": Race(
        lambda t: partial(sd.read_table, t.file(".parquet")),
        lambda t: partial(pd.read_parquet, t.file(".parquet")),
        "pandas",
        usual=MANY,
    ),
    "cace, no covariates": Race(average(sd.cace, adjusted=False), *feols("y ~ 1 | d ~ z"), usual=MANY),
    "cace, clusters": Race(
        average(sd.cace, adjusted=False, cluster="shop"),
        *feols("y ~ 1 | d ~ z", {"CRV1": "shop"}),
        ("rows", "clusters"),
        MANY,
    ),
    "cace, strata": Race(
        average(sd.cace, adjusted=False, strata="site"),
        *feols("y ~ 1 | site | d ~ z"),
        ("rows", "strata"),
        MANY,
    ),
    "cace, covariates": Race(average(sd.cace), double_ml, "DoubleML", BY_COVARIATES),
    "cace, missing outcomes": Race(average(sd.cace), double_ml, "DoubleML", BY_COVARIATES, LOST),
    "cace, super": Race(average(sd.cace, method="super")),
    "cace, a risk": Race(
        average(sd.cace, TIMED, False, event="event", horizon=1),
        kaplan_meier,
        "lifelines",
        ("rows", "times"),
        MANY,
    ),
    "cace, a risk with covariates": Race(
        average(sd.cace, TIMED, event="event", horizon=1), axes=("rows", "times")
    ),
    "survival_curves": Race(
        average(sd.survival_curves, TIMED, False, event="event"), kaplan_meier, "lifelines", ("rows", "times")
    ),
    "survival_curves, clusters": Race(
        average(sd.survival_curves, TIMED, False, event="event", cluster="shop"), axes=("rows", "times")
    ),
    "survival_curves, a cause": Race(
        average(sd.survival_curves, TIMED, False, event="why", cause=1), aalen_johansen, "lifelines"
    ),
    "switching_effect": Race(
        average(sd.switching_effect, ("time", "on", "z"), False, event="event", follow_up="cutoff"),
        log_rank_search,
        "lifelines",
        usual=FEW,
    ),
    "cace, visits": Race(by_visit(), mixed_model, "statsmodels", usual={"rows": 500}),
    "cace, copy reference": Race(by_visit(attrition="copy_reference"), usual=FEW),
    "win_probability": Race(average(sd.win_probability, ("count", "z"), False), mann_whitney, "SciPy"),
    "average, a user's own": Race(average(effect_on_the_square)),
    "rate_ratio": Race(
        average(sd.rate_ratio, ("count", "z"), False, exposure="time"), poisson, "statsmodels"
    ),
    "tipping_grid": Race(average(sd.tipping_grid), usual=LOST),
    "intention_to_treat": Race(average(sd.intention_to_treat, adjusted=False), *feols("y ~ z"), usual=MANY),
    "first_stage": Race(average(sd.first_stage, "dz", False), *feols("d ~ z"), usual=MANY),
    "effects_table": Race(
        lambda t: partial(sd.effects_table, t.df, t.metrics, "d", "z"),
        *feols("{metrics} ~ z"),
        ("rows", "outcomes"),
        MANY,
    ),
    "effects_table, clusters": Race(
        lambda t: partial(sd.effects_table, t.df, t.metrics, "d", "z", cluster="shop"),
        *feols("{metrics} ~ z", {"CRV1": "shop"}),
        ("rows", "outcomes"),
        MANY,
    ),
    "tsls": Race(
        average(sd.tsls, absorb="site", cluster="shop"),
        *feols("y ~ {x} | site | d ~ z", {"CRV1": "shop"}),
        ("rows", "covariates", "clusters", "strata"),
    ),
    "tsls, a formula": Race(
        lambda t: partial(sd.tsls, t.df, formula=BENT.format(x=" + ".join(t.X)), with_controls=True),
        *feols(BENT),
    ),
    "exclusion_sensitivity": Race(average(sd.exclusion_sensitivity), double_ml, "DoubleML"),
    "confounding_sensitivity": Race(
        average(sd.confounding_sensitivity, "yz"), double_ml_bounds, "DoubleML", BY_COVARIATES
    ),
    "confounding_sensitivity, a regression": Race(
        average(sd.confounding_sensitivity, "yz", method="tsls"), sensemakr, "PySensemakr"
    ),
    "extrapolate": Race(average(sd.extrapolate), axes=BY_COVARIATES),
    "partially_linear": Race(average(sd.partially_linear)),
    "marginal_effects": Race(average(sd.marginal_effects, ("y", "d", "distance"))),
    "group_effects": Race(average(sd.group_effects, by="group")),
    "subgroup_effect": Race(average(sd.subgroup_effect, membership="share")),
    "subgroup_effect, a tenth verified": Race(
        average(sd.subgroup_effect, membership="share", verified="checked")
    ),
    "quantile_effects": Race(average(sd.quantile_effects)),
    "complier_distribution": Race(average(sd.complier_distribution)),
    "randomization_test": Race(
        average(sd.randomization_test, strata="site"), axes=("rows", "strata"), usual=FEW
    ),
    "attrition_bounds": Race(average(sd.attrition_bounds), usual=LOST),
    "attrition_sensitivity": Race(average(sd.attrition_sensitivity), usual=LOST),
    "diagnose": Race(average(sd.diagnose), axes=BY_COVARIATES),
    "complier_profile": Race(average(sd.complier_profile, "dz"), axes=BY_COVARIATES),
    "compliance_score": Race(average(sd.compliance_score, "dz")),
    "compliance_model": Race(average(sd.compliance_model, "dz")),
    "type_dummies": Race(average(sd.type_dummies, "dz")),
    "super_instrument": Race(average(sd.super_instrument, "dz")),
    "membership, category_probabilities, dose_dummy, as_measured": Race(
        lambda t: (
            lambda: (
                sd.membership(t.df.group, 1),
                sd.category_probabilities(t.df.group, 0.9),
                sd.dose_dummy(sd.as_measured(t.df.share), 0.5),
            )
        )
    ),
    "simulate_trial, true_cace, example, power": Race(
        lambda t: (
            lambda: (sd.true_cace(sd.simulate_trial(t.rows)), sd.example("vitamin_a"), sd.power(t.rows, 0.1))
        )
    ),
    "compare": Race(compared, axes=()),
    "analyze": Race(average(sd.analyze), axes=BY_COVARIATES, usual=FEW | LOST),
    "TransformedOutcomeForest": grown(
        sd.TransformedOutcomeForest, *ROLES, peer=(grf, "grf"), axes=BY_COVARIATES
    ),
    "InstrumentalForest": grown(sd.InstrumentalForest, *ROLES, peer=(grf, "grf"), axes=BY_COVARIATES),
    "CausalForest": grown(sd.CausalForest, "y", "z"),
    "LinearModelForest, a LinearMomentForest": grown(sd.LinearModelForest, "y", "group"),
    "MomentForest": local(Slope, "y", "z"),
    "LocalLinearCausalForest": local(sd.LocalLinearCausalForest, "y", "z"),
    "RegressionForest": grown(sd.RegressionForest, "y", peer=(random_forest, "scikit-learn")),
    "BoostedRegressionForest": grown(sd.BoostedRegressionForest, "y"),
    "LocalLinearForest": local(sd.LocalLinearForest, "y"),
    "QuantileForest": local(sd.QuantileForest, "y"),
    "ProbabilityForest": grown(sd.ProbabilityForest, "group"),
    "SurvivalForest": local(sd.SurvivalForest, "time", "event", axes=("rows", "times")),
    "CausalTree": Race(lambda t: partial(t.fit, sd.CausalTree, *ROLES), usual=FEW),
    "forest.predict, one person": Race(
        lambda t: partial(t.forest.predict, t.new[:1]), *boosted(1), (), {"rows": 20_000}
    ),
    "forest.predict": Race(
        lambda t: partial(t.forest.predict, t.new), *boosted(None), ("scored",), {"rows": 20_000}
    ),
    "forest.predict_interval": asked("predict_interval"),
    "forest.predict_robust": asked("predict_robust"),
    "forest.predict_gain": asked("predict_gain"),
    "forest.quantile_effects": Race(lambda t: partial(t.forest.quantile_effects, t.X[:500]), usual=FEW),
    "forest.average_effect, its tests and groups": asked(
        "average_effect", "test_calibration", "test_heterogeneity", "sorted_effects", "best_linear_projection"
    ),
    "forest.ranking_curve": asked("ranking_curve"),
    "forest.policy_tree": asked("policy_tree"),
    "forest.explain, 1,000 people": Race(
        lambda t: partial(t.forest.explain, t.new[:1000]),
        explained_by_econml,
        "EconML and shap",
        ("covariates",),
        FEW,
    ),
    "forest.variable_importance": asked("variable_importance"),
    "forest.average_effect, a population": Race(
        lambda t: partial(t.forest.average_effect, population=t.new[: t.rows])
    ),
    "forest.group_profile": asked("group_profile"),
    "forest.policy_tree, three arms": Race(
        lambda t: partial(
            sd.CausalForest(200, n_jobs=1).fit(t.X, t.df.y, t.df.group, control=0).policy_tree,
            cost={1: t.df.share, 2: 0},
        )
    ),
    "evaluate, rules": Race(
        average(sd.evaluate, adjusted=False, rules={"new": "x0 > 0", "old": "x1 > 0"}), usual=MANY
    ),
    "evaluate, scores": Race(
        average(sd.evaluate, adjusted=False, scores={"new": "x0", "old": "x1"}), usual=MANY
    ),
    "cace, a ratio metric": Race(average(sd.cace, adjusted=False, denominator="count"), usual=MANY),
    "forest.partial_dependence": asked("partial_dependence", covariate="x0"),
    "forest.save and load": Race(saved, usual=FEW),
    "fifteen figures": Race(figures, usual=FEW | LOST),
    "the command, with a report": Race(command("--outcome", "y", "--html", "{html}"), usual=FEW | LOST),
    "the command, with a table": Race(command("--outcome", "y0", "y1", "--no-forest", "--table", "{html}")),
}


def seconds(work):
    """The least of several runs, the work of child processes included."""
    times = []
    while len(times) < 20 and sum(times) < (1 if len(times) > 1 else 10):  # the first may have compiled
        start = time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        work()
        times.append(time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)
    return min(times)


def megabytes(work):
    tracemalloc.start()
    found = work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return found.ru_maxrss / 1e3 if isinstance(found, resource.struct_rusage) else peak / 1e6


def measured(name, peers):
    race, warnings.showwarning = RACES[name], lambda *message: None
    tempfile.tempdir = tempfile.mkdtemp()
    with threadpool_limits(1):
        (work := race.ours(trial := Trial(**race.usual)))()
        ours, memory = seconds(work), megabytes(work)
        theirs = race.peer(trial) if race.peer and peers else None
        cells = [name, f"{trial.rows:,}", f"{ours:.2g}", f"{memory:.0f}"]
        cells.append(f"{ours / seconds(theirs):.2g} of {race.peer_name}" if theirs else "")
        growth = []
        for axis in race.axes:
            work = race.ours(replace(trial, **{axis: 10 * getattr(trial, axis)}))
            most = megabytes(work)
            growth.append(f"{axis} {seconds(work) / ours:.1f}, {most / memory:.1f}")
    shutil.rmtree(tempfile.tempdir)
    return "| " + " | ".join([*cells, "; ".join(growth)]) + " |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the calls' names")
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    print("| Call | Rows | Seconds | MB | Time beside the peer | At ten times the size: time, memory |")
    print("|---|---|---|---|---|---|")
    for name in (name for name in RACES if re.search(args.pattern, name)):
        with ProcessPoolExecutor(1) as alone:  # so that no call inherits another's memory
            print(alone.submit(measured, name, not args.no_peers).result(), flush=True)
