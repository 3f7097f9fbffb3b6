"""Each option works in each call, or is refused by name, as the table says."""

import inspect
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import super_dummy as sd
from super_dummy.study.options import CALLS, LIMITS, OPTIONS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def trial(n=900):
    rng = np.random.default_rng(0)
    z, x, arm = rng.integers(2, size=n), rng.normal(size=n), rng.choice(["none", "a", "b"], n)
    keen, push = rng.random(n) < 0.7, rng.normal(size=n)
    df = pd.DataFrame({"x": x, "z": z, "d": 1 * z * keen, "arm": arm, "took": np.where(keen, arm, "none")})
    df = df.assign(
        y=rng.gamma(4, 1, n) + df.d + 0.3 * np.abs(x), g=rng.integers(2, size=n), site=rng.integers(3, size=n)
    )
    df = df.assign(
        user=np.arange(n) // 2, w=rng.uniform(1, 2, n), n=rng.integers(1, 3, n), e=1 * (rng.random(n) < 0.8)
    )
    df = df.assign(
        visit=df.y + rng.normal(size=n), dose=5.0 * df.d, push=push, chose=1 * (push > rng.normal(size=n))
    )
    df = df.assign(y=df.y.mask(rng.random(n) < 0.1), why=df.e * rng.integers(1, 3, n), cutoff=99)
    return df.assign(on=df.y * df.d, years=rng.uniform(1, 2, n))


DATA, LEARNED = trial(), {"covariates": ["x"], "learners": {"treatment": LinearRegression()}}
LONG = pd.concat([DATA.assign(week=1, y=DATA.visit.abs()), DATA.assign(week=2).dropna()]).reset_index()
# For each option, arguments that use it.
USES = {
    "covariates": {"covariates": ["x"]},
    "cluster": {"cluster": "user"},
    "weights": {"weights": "w"},
    "strata": {"strata": "site"},
    "propensity": {"propensity": 0.5},
    "randomized": {"randomized": True},
    "subset": {"subset": "x > -1"},
    "counts": {"counts": "n"},
    "control": {"control": "none", "treatment": "took", "instrument": "arm"},
    "treated": {"treated": 1},
    "assigned": {"assigned": 1},
    "treatment_kind": {"treatment_kind": "binary"},
    "threshold": {"threshold": 2, "treatment": "dose"},
    **{name: {"event": "e", "horizon": 4} for name in ("event", "horizon")},
    "measure": {"measure": "restricted_mean", "event": "e", "horizon": 4},
    "cause": {"cause": 2, "event": "why", "horizon": 4},
    "censored": {"censored": [0, 1], "event": "why", "horizon": 4},
    **{name: {"df": LONG, "subject": "index", "visit": "week"} for name in ("subject", "visit")},
    "auxiliary": {"auxiliary": ["visit"]},
    "scale": {"scale": "ratio"},
    "attrition": {"attrition": "complete"},
    "learners": LEARNED,
    "folds": {"folds": 3, **LEARNED},
    "repeats": {"repeats": 2, **LEARNED},
    "absorb": {"absorb": "site"},
    "estimator": {"estimator": "2sls"},
    "variance": {"variance": "conventional"},
    "bootstrap": {"bootstrap": 99, "cluster": "user"},
    "random_state": {"random_state": 3},
    "n_jobs": {"n_jobs": 1},
}
OWN = {
    "group_effects": {"by": "g"},
    "subgroup_effect": {"membership": "g"},
    "analyze": {"forest": False},
    "randomization_test": {"n_draws": 99},
    "survival_curves": {"event": "e"},
    "switching_effect": {"event": "e", "follow_up": "cutoff", "on_treatment": "on"},
    "evaluate": {"rules": {"new": "x > 0"}, "lower_is_better": False},
    "rate_ratio": {"exposure": "years"},
    "quantile_effects": {"quantiles": [0.3, 0.5]},
    "complier_distribution": {"at": [4]},
}
FORESTS = {
    "EffectForest.fit": lambda: sd.InstrumentalForest(20),
    "TransformedOutcomeForest.fit": lambda: sd.TransformedOutcomeForest(20),
    "CausalTree.fit": sd.CausalTree,
}


@sd.average("the effect on the square of $outcome", {"square": lambda rows: rows.outcome**2})
def on_the_square(square):
    return square.treated - square.untreated


def answer(row, df=DATA, **given):
    name, _, method = row.partition(", method=")
    arguments = {"outcome": "y", "treatment": "d", "instrument": "z"} | OWN.get(name, {}) | given
    if name in FORESTS:
        roles = [df[arguments.pop(role)] for role in ("outcome", "treatment", "instrument")]
        columns = {
            key: df[value]
            for key, value in arguments.items()
            if key in ("cluster", "strata", "event", "auxiliary", "subject", "visit")
        }
        return FORESTS[name]().fit(df[["x"]], *roles, **arguments | columns)
    if name == "marginal_effects":
        arguments |= {"treatment": "chose", "instrument": "push"}
    if name == "evaluate" and "control" in given:
        arguments["rules"] = {"new": np.where(df.x > 0, "a", "b")}
    if name == "switching_effect":
        del arguments["treatment"]
    if name == "effects_table":
        arguments["outcomes"] = [arguments.pop("outcome")]
    call = on_the_square if name == "average" else getattr(sd, name)
    return call(df, **arguments | ({"method": "tsls"} if method else {}))


def test_every_option_is_tried():
    assert set(USES) == set(OPTIONS)


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("call", CALLS)
def test_an_option_works_unless_the_table_rules_it_out(call, option):
    refused = {name for limit in CALLS[call].limits for name in LIMITS[limit].arguments.split()}
    if names := refused & set(USES[option]):
        with pytest.raises(ValueError, match=f"^({'|'.join(names)})= "):
            answer(call, **USES[option])
    elif call == "marginal_effects" and option in ("propensity", "assigned", "threshold"):
        pytest.skip("These describe a binary instrument, or another treatment.")
    else:
        assert "nan" not in repr(answer(call, **USES[option])).split()


@pytest.mark.parametrize("call", CALLS)
def test_a_misspelt_option_gets_the_same_help_everywhere(call):
    with pytest.raises(ValueError, match=r"no argument 'stratum'\. Did you mean 'strata'\?"):
        answer(call, stratum="site")


@pytest.mark.parametrize("call", [name for name in CALLS if name not in FORESTS])
def test_a_small_dask_frame_works_in_every_call(call):
    given = {} if call == "switching_effect" else {"covariates": ["x"]}
    whole, parted = (answer(call, df, **given) for df in (DATA, dd.from_pandas(DATA, 3)))
    assert repr(parted) == repr(whole)


def test_a_signature_shows_the_options_that_work():
    assert "scale" in inspect.signature(sd.group_effects).parameters
    assert "scale" not in inspect.signature(sd.tsls).parameters


@pytest.mark.parametrize("call", ["group_effects", "quantile_effects", "attrition_bounds", "diagnose"])
def test_each_of_several_arms_is_what_that_arm_gives_alone(call):
    together = answer(call, **USES["control"])
    pair = DATA[DATA.arm != "b"].assign(z=lambda t: t.arm == "a", d=lambda t: t.took == "a")
    own = together.related["a"]
    alone = answer(call, pair)
    if call == "diagnose":
        assert own.first_stage_f == pytest.approx(alone.first_stage_f)
    else:
        np.testing.assert_allclose(own.tidy(), alone.tidy())


def test_a_groups_ratio_is_that_of_the_group_alone():
    table, alone = (
        answer("group_effects", scale="lift").tidy(),
        answer("cace", scale="lift", subset="g == 1").tidy(),
    )
    np.testing.assert_allclose(table.iloc[1], alone.iloc[0], rtol=0.01, atol=1e-4)


@pytest.mark.parametrize(
    "call, options",
    [
        ("cace", {}),
        ("cace", {"strata": "site", "weights": "w", "scale": "ratio"}),
        ("cace", {"attrition": "latent", "propensity": 0.4}),
        ("intention_to_treat", USES["control"]),
        ("first_stage", {}),
        ("effects_table", {"strata": "site"}),
        ("tsls", {"strata": "site", "covariates": ["g"]}),
    ],
)
def test_counts_are_weights_that_give_what_the_people_do(call, options):
    people = trial(6000).assign(y=lambda t: t.y.round(), w=lambda t: t.g + 1)
    columns = ["y", "g", "w", "site", *(("arm", "took") if "control" in options else ("d", "z"))]
    cells = people.groupby(columns, dropna=False).size().rename("n").reset_index()
    whole, counted = answer(call, people, **options), answer(call, cells, counts="n", **options)
    if call == "effects_table":
        for table in (lambda t: t, lambda t: t.attrition(), lambda t: t.first_stage()):
            pd.testing.assert_frame_equal(table(counted).tidy(), table(whole).tidy(), rtol=1e-6)
    else:
        assert repr(counted) == repr(whole)
    tracemalloc.start()
    answer(call, cells.assign(n=cells.n * 10**6), counts="n", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
