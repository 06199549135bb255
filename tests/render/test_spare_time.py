"""Getting stages ready while the user reads."""

import queue
import threading

import pytest
from IPython.core.interactiveshell import InteractiveShell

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


def test_each_computed_stage_is_sent_ahead_once_for_each_page():
    run = samples.simplified_run()
    run["lower"]
    explorer, sent = run.show("trace"), []
    explorer.send = lambda message, buffers: sent.append(buffers)
    explorer._spare_time.do = lambda jobs: [job() for job in jobs]
    computed = [name for name in run.stages if run.peek(name)]
    for afresh, rounds in ((True, 1), (False, 1), (True, 2)):
        explorer._received(None, {"type": "prepare", "afresh": afresh}, [])
        assert len(sent) == rounds * len(computed)
    assert run.peek("compile") is None
    explorer.stage = "lower"
    assert [explorer._graph, explorer._tree] in sent
