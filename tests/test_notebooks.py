import re

import nbformat
import pytest

from scripts.run_notebooks import NOTEBOOKS, execute

TUTORIALS = sorted(NOTEBOOKS.glob("*.ipynb"))


def pictures(notebook):
    """The number of pictures under each cell."""
    return [
        sum("image/png" in output.get("data", ()) for output in cell.get("outputs", ()))
        for cell in notebook.cells
    ]


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_runs_and_has_its_pictures_stored(path):
    executed = execute(path)
    outputs = [output for cell in executed.cells for output in cell.get("outputs", ())]
    assert not [output.text for output in outputs if "GraphWarning" in output.get("text", "")]
    assert sum(pictures(executed)) > 0
    assert pictures(nbformat.read(path, as_version=4)) == pictures(executed), "run scripts/run_notebooks.py"


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("gallery/*.ipynb")), ids=lambda path: path.stem)
def test_the_gallery_has_its_pictures_stored(path):
    notebook = nbformat.read(path, as_version=4)
    drawing = [
        bool(re.search(r"^(%%?graph |tpu.explore|run$)", cell.source, re.M)) for cell in notebook.cells
    ]
    assert pictures(notebook) == drawing
