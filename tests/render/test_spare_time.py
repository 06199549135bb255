"""Getting stages ready while the user reads."""

import queue
import threading

import jax
import pytest
from IPython.core.interactiveshell import InteractiveShell

import graphviz_ext as gx
from graphviz_ext.render.spare_time import SpareTime
from tests.render import samples

PATIENCE = 60


@pytest.fixture
def shell():
    yield InteractiveShell.instance()
    InteractiveShell.clear_instance()


def test_jobs_go_on_after_one_that_fails():
    done = threading.Event()
    SpareTime(lambda: None).do([lambda: 1 / 0, done.set])
    assert done.wait(PATIENCE)


def test_no_job_is_begun_while_a_cell_runs(shell):
    done, asked = threading.Event(), queue.Queue()
    spare_time = SpareTime(lambda: asked.put(threading.current_thread()))

    def cell():
        spare_time.do([done.set])
        asked.get(timeout=PATIENCE).join(PATIENCE)
        assert not done.is_set()

    shell.user_ns["cell"] = cell
    shell.run_cell("cell()").raise_error()
    assert done.wait(PATIENCE)


def watched(run):
    """An explorer that does its spare-time jobs at once, and a list of what it sends ahead."""
    explorer, sent = run.show("trace"), []
    explorer.send = lambda message, buffers: sent.append(buffers)
    explorer._spare_time.do = lambda jobs: [job() for job in jobs]
    return explorer, sent


def prepare(explorer, afresh=True):
    explorer._received(None, {"type": "prepare", "afresh": afresh}, [])


def sizes(explorer):
    return {stage["key"]: stage["nodes"] for stage in explorer._outline["stages"] if stage["computed"]}


def test_each_other_computed_stage_is_sent_ahead_once_for_each_page():
    run = samples.simplified_run()
    run["lower"]
    explorer, sent = watched(run)
    others = [name for name in run.stages if run.peek(name) and name != "trace"]
    for afresh, rounds in ((True, 1), (False, 1), (True, 2)):
        prepare(explorer, afresh)
        assert len(sent) == rounds * len(others)
    assert run.peek("compile") is None
    explorer.stage = "lower"
    assert [explorer._graph, explorer._tree] in sent


def test_the_latest_explorer_in_a_page_catches_up_with_what_a_cell_computes(shell):
    shell.user_ns["run"] = run = samples.simplified_run()
    (older, _), (latest, sent) = watched(run), watched(run)
    shell.run_cell("stage = run['lower']").raise_error()
    assert "lower" not in sizes(latest)  # No page has it.
    prepare(older), prepare(latest)
    shell.run_cell("stage = run['compile']").raise_error()
    assert sizes(latest)["compile"] == len(run["compile"].graph.nodes) and "compile" not in sizes(older)
    latest.stage = "compile"
    assert [latest._graph, latest._tree] in sent


def test_beside_a_large_stage_the_others_are_counted_in_spare_time():
    def long(x):
        for _ in range(2100):
            x = jax.lax.sin(x)
        return x

    run = gx.explore(long, 1.0)
    run["lower"]
    explorer, _ = watched(run)
    assert sizes(explorer)["lower"] is None
    prepare(explorer)
    assert sizes(explorer)["lower"] == len(run["lower"].graph.nodes)
