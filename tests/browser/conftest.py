"""One Chromium, one Jupyter server and one notebook for all the tests that do not disturb them."""

import pytest

from tests.browser.harness import Explorer, Jupyter, chromium, new_page

PRELUDE = """\
%load_ext graphviz_ext
import graphviz_ext as gx, jax, jax.numpy as jnp
from tests import programs
from tests.screen import samples
"""


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "browser":
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def jupyter(tmp_path_factory):
    with Jupyter(tmp_path_factory.mktemp("jupyter")) as jupyter:
        yield jupyter


@pytest.fixture(scope="session")
def shared_notebook(browser, jupyter):
    notebook = jupyter.open(new_page(browser, height=1200))
    notebook.run(PRELUDE)
    yield notebook
    notebook.close()


@pytest.fixture
def lab(shared_notebook):
    """A notebook in JupyterLab with the extension loaded."""
    yield shared_notebook
    shared_notebook.command("notebook:clear-all-cell-outputs")
    errors, shared_notebook.page.errors[:] = shared_notebook.page.errors[:], []
    assert errors == []


@pytest.fixture
def page(browser):
    page = new_page(browser)
    yield page
    page.close()


@pytest.fixture
def open_file(page):
    """Opens an exported page. It must raise no error and ask for nothing but itself."""
    requests, opened = [], []
    page.on("request", lambda request: requests.append(request.url))

    def open_file(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return Explorer(page.locator(".gx")).ready()

    yield open_file
    assert page.errors == []
    assert [url for url in requests if not url.startswith(("blob:", "data:"))] == opened
