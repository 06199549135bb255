"""Builds the viewer's bundle with npm before the package is built. The metadata is in setup.cfg."""

import shutil
import subprocess
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py
from setuptools.command.sdist import sdist

ROOT = Path(__file__).parent
JS = ROOT / "js"
STATIC = ROOT / "graphviz_ext" / "static"


def build_bundle() -> None:
    """Make the bundle unless it is up to date. An sdist carries it, so installing one needs no Node."""
    built = min((file.stat().st_mtime for file in STATIC.glob("*")), default=None)
    if built is not None and (ROOT / "PKG-INFO").exists():
        return
    sources = [*JS.glob("*.*"), *(JS / "src").rglob("*"), ROOT / "graphviz_ext" / "session" / "palette.json"]
    if built is not None and all(file.stat().st_mtime <= built for file in sources):
        return
    npm = shutil.which("npm")
    if npm is None:
        raise SystemExit(
            "Building graphviz_ext from a checkout needs Node.js 20 or newer; npm is not on the PATH."
        )
    installed = JS / "node_modules" / ".package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < (JS / "package-lock.json").stat().st_mtime:
        subprocess.run([npm, "ci", "--no-audit", "--no-fund"], cwd=JS, check=True)
    subprocess.run([npm, "run", "build"], cwd=JS, check=True)


class BuildPy(build_py):
    def run(self) -> None:
        build_bundle()
        self.__dict__.pop("data_files", None)  # Listed lazily, perhaps before the bundle was there.
        super().run()


class Sdist(sdist):
    def run(self) -> None:
        build_bundle()
        super().run()


setup(cmdclass={"build_py": BuildPy, "sdist": Sdist})
