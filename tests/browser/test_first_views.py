"""At a notebook's usual size a first view is whole, large enough to read, and has no text over text."""

import pytest

from scripts.contact_sheet import first_views, gallery
from tests.browser.harness import new_page


@pytest.mark.parametrize("name", ["arrays", "kernels", "models", "sparse-and-sharded"])
def test_the_gallery_fits(jupyter, browser, name):
    seen = {cell: explorer.legibility() for cell, explorer in first_views(jupyter, browser, gallery()[name])}
    assert len(seen) >= 5
    assert {cell: each for cell, each in seen.items() if each["whole"] < 1 or each["collisions"]} == {}
    assert min(each["zoom"] for each in seen.values()) >= 0.7


def test_the_check_can_fail(jupyter, browser):
    notebook = jupyter.open(new_page(browser))
    explorer = notebook.explore(
        "import graphviz_ext as gx\nfrom tests import programs\nf, args = programs.mlp_grad()\n"
        "huge = [{'selector': 'node', 'style': {'font-size': 60}}]\n"
        "gx.explore(f, *args)['trace'].show(expand='all', style=huge)"
    )
    seen = explorer.legibility()
    notebook.close()
    assert seen["whole"] < 1 and seen["collisions"]
