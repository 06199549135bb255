"""The package works outside the checkout, however it was installed."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
USE = """
import networkx, graphviz_ext as gx
assert gx.__file__.startswith({site!r}), gx.__file__
gx.graph(networkx.path_graph(3)).view().export("page.html")
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree's files, with nothing built."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    assert not (folder / "graphviz_ext" / "static").exists()
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "All", cwd=folder)
    return folder


def install_and_use(what, folder, **options):
    site = folder / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, what, **options)
    run(
        sys.executable,
        "-c",
        USE.format(site=str(site)),
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(site)},
    )
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert len(page) > 500_000  # The viewer is in it.
    [package] = importlib.metadata.distributions(name="graphviz_ext", path=[str(site)])
    assert package.metadata["License"] == "Apache-2.0"
    notices = "".join(file.read_text() for file in package.files if file.name.startswith("LICENSE"))
    assert "TERMS AND CONDITIONS" in notices
    for text in (notices, page):
        assert all(part in text for part in ("Cytoscape Consortium", "Eclipse Public", "hereby granted"))


def test_from_a_git_url(checkout, tmp_path):
    install_and_use(f"git+{checkout.as_uri()}", tmp_path)


def test_from_a_folder(checkout, tmp_path):
    install_and_use(".", tmp_path, cwd=checkout)


@pytest.mark.parametrize("kind", ["sdist", "wheel"])
def test_from_a_built_file_without_node(checkout, tmp_path, kind):
    run(sys.executable, "-m", "build", f"--{kind}", "--outdir", tmp_path / "dist", cwd=checkout)
    (built,) = (tmp_path / "dist").iterdir()
    install_and_use(built, tmp_path, env=os.environ | {"PATH": str(tmp_path / "nothing")})
