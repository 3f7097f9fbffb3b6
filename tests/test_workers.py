"""Growing on a cluster, stopping, showing progress, and compiling once."""

import io
import os
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import super_dummy as sd
from super_dummy.study import progress
from super_dummy.tree.ensemble import trees, workers

TRIAL = sd.simulate_trial(1500, effect=lambda x: 1 + x.x0, clusters=100, assign_clusters=False)
X = TRIAL.filter(regex="^x")
FIT = "import super_dummy as sd; t = sd.simulate_trial(300); x = t.filter(regex='^x'); "
FIT += "sd.TransformedOutcomeForest(40).fit(x, t.y, t.d, t.z).predict_interval(x)"


def effects():
    forest = sd.TransformedOutcomeForest(400).fit(X, TRIAL.y, TRIAL.d, TRIAL.z, cluster=TRIAL.cluster)
    return forest.predict_interval()


@pytest.mark.skipif(sys.platform == "win32", reason="kills with a signal")
def test_a_cluster_gives_the_local_result_even_if_a_worker_dies(monkeypatch):
    local, killed = effects(), []
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client, sd.on_cluster(client):
        pd.testing.assert_frame_equal(effects(), local, check_exact=True)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        victim = min(client.run(os.getpid).values())

        def kill_after_the_first_batch(results, total, label):
            for result in results:
                if not killed:
                    os.kill(victim, signal.SIGKILL)
                    killed.append(victim)
                yield result

        monkeypatch.setattr(trees, "with_progress", kill_after_the_first_batch)
        pd.testing.assert_frame_equal(effects(), local, check_exact=True)
    assert killed


@pytest.mark.skipif(sys.platform == "win32", reason="kills with a signal")
def test_data_that_die_with_a_worker_are_sent_again(monkeypatch):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client, sd.on_cluster(client):
        (address, victim), scatter, calls = min(client.run(os.getpid).items()), client.scatter, []

        def to_a_dying_worker_first(data, **options):
            calls.append(data)
            if len(calls) > 1:
                return scatter(data, **options)
            placed = scatter(data, workers=[address], hash=False)
            os.kill(victim, signal.SIGKILL)
            return placed

        monkeypatch.setattr(client, "scatter", to_a_dying_worker_first)
        assert list(workers.anywhere(lambda shared, task, halt: shared + task, 10, range(3), 1)) == [
            10,
            11,
            12,
        ]
    assert len(calls) > 1


def test_an_interrupt_halts_the_kernel_and_leaves_no_thread(monkeypatch):
    started, grow_batch, before = [], trees._grow_batch, threading.active_count()

    def interrupted(results, total, label):
        yield next(results)
        raise KeyboardInterrupt

    monkeypatch.setattr(trees, "_grow_batch", lambda *task: started.append(task) or grow_batch(*task))
    monkeypatch.setattr(trees, "with_progress", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sd.RegressionForest(100_000, n_jobs=2).fit(X, TRIAL.y)
    job, batch, halt = started[0]
    assert len(started) < 10 and threading.active_count() <= before
    assert halt[0] and len(grow_batch(job, batch, halt)[0].nodes) == 0


@pytest.mark.parametrize(("terminal", "notebook"), [(True, False), (False, True), (False, False)])
def test_progress_is_shown_only_to_a_person(monkeypatch, terminal, notebook):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    forest = sd.QuantileForest(50).fit(X, TRIAL.y)
    for step in (forest.predict, partial(sd.cace, TRIAL, "y", "d", "z", covariates=list(X))):
        step()
    for label in ("Growing trees", "Predicting", "Fitting"):
        assert (label in stream.getvalue()) == (terminal or notebook)
    assert "\n" not in stream.getvalue()


def said_by(program, **environment):
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_a_second_process_compiles_nothing():
    said_by(FIT)
    assert "compiling" not in said_by(FIT)


def test_the_first_run_says_that_it_is_compiling(tmp_path):
    program = "from super_dummy.tree.sample import mix; mix(1, 2)"
    assert "compiling" in said_by(program, NUMBA_CACHE_DIR=str(tmp_path))
    assert "compiling" not in said_by(program, NUMBA_CACHE_DIR=str(tmp_path))


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_again(tmp_path, ending):
    program = "from super_dummy.tree.sample import mix; mix(1, 2)"
    said_by(program, NUMBA_CACHE_DIR=str(tmp_path))
    for path in tmp_path.rglob(f"*.{ending}"):
        path.write_bytes(path.read_bytes()[:40])
    assert "compiling" in said_by(program, NUMBA_CACHE_DIR=str(tmp_path))
    assert "compiling" not in said_by(program, NUMBA_CACHE_DIR=str(tmp_path))


def test_the_package_imports_without_the_compiler():
    program = "import super_dummy as sd; assert sd.cace(sd.simulate_trial(), 'y', 'd', 'z').estimate > 0.5"
    assert said_by(program, NUMBA_DISABLE_JIT="1") == ""


def test_a_cluster_with_no_workers_is_waited_for():
    options = {"n_workers": 0, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client, sd.on_cluster(client):
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert list(workers.anywhere(lambda shared, task, halt: shared + task, 10, range(2), 1)) == [10, 11]


@pytest.mark.parametrize("kind", [sd.InstrumentalForest, sd.TransformedOutcomeForest])
def test_effect_forests_merge_and_grow(kind):
    first, second = (kind(200, random_state=seed).fit(X, TRIAL.y, TRIAL.d, TRIAL.z) for seed in (0, 1))

    def error(forest):
        return np.mean((forest.predict() - TRIAL.tau) ** 2)

    before = error(first), error(second)
    for larger, smaller in zip((first.merge(second), second.add_trees(200)), before):
        assert larger.ensemble_.n_trees == 400 and error(larger) < 1.2 * smaller
    with pytest.raises(ValueError, match="same options and data"):
        first.merge(kind(200, random_state=2).fit(X, -TRIAL.y, TRIAL.d, TRIAL.z))


def test_the_cache_is_outside_the_package():
    from super_dummy.tree.compile import _packaged

    folders = {Path(kernel._cache.cache_path) for kernel in _packaged}
    assert folders and not any(folder.is_relative_to(Path(sd.__file__).parent) for folder in folders)
