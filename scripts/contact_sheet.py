"""Put the first views of the gallery, and of any files, on sheets to look at, and say which do not fit.

    python -m scripts.contact_sheet FOLDER [FILE ...] [--no-gallery]

Each is drawn in real JupyterLab, in a window of 1280×1000. It fails if any is cut off or has text over text.
"""

import argparse
import base64
import html
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import nbformat
from playwright.sync_api import Browser

from tests.browser.harness import Explorer, Jupyter, chromium, new_page

from .run_notebooks import NOTEBOOKS

_ON_A_SHEET = 6


def gallery() -> dict[str, list[str]]:
    """The cells of each notebook."""
    notebooks = {
        path.stem: nbformat.read(path, as_version=4) for path in sorted(NOTEBOOKS.glob("gallery/*.ipynb"))
    }
    return {name: [c.source for c in each.cells if c.cell_type == "code"] for name, each in notebooks.items()}


def first_views(jupyter: Jupyter, browser: Browser, cells: Sequence[str]) -> Iterator[tuple[int, Explorer]]:
    notebook = jupyter.open(new_page(browser))
    for k, code in enumerate(cells):
        if (outputs := notebook.run(code).locator(".jp-OutputArea-output")).count() > 1:
            explorer = outputs.locator(".gx").last
            yield k, Explorer(explorer).ready()
            notebook.command("notebook:clear-all-cell-outputs")
    notebook.close()


def main(folder: Path, files: Sequence[Path], with_gallery: bool) -> bool:
    notebooks = gallery() if with_gallery else {}
    if files:
        loads = [f"gx.load({str(file.resolve())!r})" for file in files]
        notebooks["files"] = ["%load_ext graphviz_ext\nimport graphviz_ext as gx", *loads]
    figures, fine = [], True
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home, Jupyter(home) as jupyter, chromium() as browser:
        for name, cells in notebooks.items():
            for k, explorer in first_views(jupyter, browser, cells):
                title, seen = (
                    files[k - 1].name if name == "files" else f"{name}, cell {k}",
                    explorer.legibility(),
                )
                fits = seen["whole"] == 1 and not seen["collisions"]
                fine &= fits
                print(f"{'fits' if fits else 'DOES NOT FIT'}: {title} {seen}", flush=True)
                picture = base64.b64encode(explorer.root.locator(".gx-canvas").screenshot()).decode()
                figures.append(
                    f'<div>{html.escape(title)}<br><img src="data:image/png;base64,{picture}"></div>'
                )
        page = new_page(browser, 2100, 600)
        style = "<style>body{display:grid;grid-template-columns:repeat(3,1fr);gap:8px}img{width:100%}</style>"
        for start in range(0, len(figures), _ON_A_SHEET):
            page.set_content(style + "".join(figures[start : start + _ON_A_SHEET]))
            page.screenshot(path=folder / f"sheet-{start // _ON_A_SHEET + 1}.png", full_page=True)
    return fine


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--no-gallery", action="store_true")
    options = parser.parse_intermixed_args()
    sys.exit(not main(options.folder, options.files, not options.no_gallery))
