"""The manual's example of a user's analysis."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import graphviz_ext as gx
from tests.screen import samples
from tests.screen.test_export import unpacked


@pytest.fixture
def largest():
    manual = (Path(__file__).parents[2] / "docs" / "own-analysis.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names := {})
    return names["largest"]


def test_it_prints_and_works_in_the_explorer_in_save_and_in_export(largest, tmp_path):
    run = samples.simplified_run()
    report = largest(run)
    assert "The largest result has 80 bytes." in repr(report) and "dot_general" in repr(report)
    assert json.loads(json.dumps(report.to_dict()))["heat"] == report.overlay().heat
    for each in (run, gx.load(run.save(tmp_path / "run.gxrun"))):
        explorer = each.show("hlo", overlay="largest")
        assert ["largest", "Largest", ""] in explorer._screen["outline"]["overlays"]
        assert {each["hlo"].graph[id].op for id in explorer._snapshot.overlay.heat} >= {"dot", "exponential"}
        assert "Largest results" in unpacked(each.export(tmp_path / "run.html"))
    assert "80 bytes" in report.export(tmp_path / "run.svg").read_text()


def test_a_subclass_draws_when_asked_and_may_use_numpy(tmp_path):
    class Ones(gx.Report):
        name = "ones"

        def draw(self):
            return gx.Overlay(
                self.name, heat={node.id: np.float32(1) for node in self.run["trace"].graph.nodes}
            )

    run = samples.simplified_run()
    Ones(run, "trace")
    assert set(gx.load(run.save(tmp_path / "run.gxrun")).reports["ones"].overlay().heat.values()) == {1}


def test_a_node_in_place_of_its_id_and_an_id_of_another_stage_are_refused():
    run = samples.simplified_run()
    for key in (run["trace"].graph.nodes[0], run["hlo"].graph.nodes[0].id):
        with pytest.raises(gx.Error, match="no node's id in the trace stage"):
            gx.Report(run, "trace", gx.Overlay("mine", heat={key: 1}))
    assert not run.reports
