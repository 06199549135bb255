"""From the same program text to the first picture: graphviz_ext beside its peers, in one run.

    pip install -e ".[test,peers]" && python -m benchmarks.peers

Each tool starts with its library imported and a fresh Chromium open. The clock runs from handing it the file to
the frame in which its picture shows. docs/benchmarks.md has the whole method. The pages reach nothing but loopback.
"""

import argparse
import tempfile
from pathlib import Path

import jax

from tests import programs

from .measure import Outcome, measure
from .tools import TOOLS


def write_texts(name: str, folder: Path) -> None:
    """The program as StableHLO, as HLO before XLA's passes, and as compiled HLO."""
    if (folder / f"{name}-after.hlo").exists():
        return
    f, args = programs.mlp_grad() if name == "mlp" else programs.train_step(int(name))
    lowered = jax.jit(f).lower(*args)
    (folder / f"{name}-before.mlir").write_text(lowered.as_text(debug_info=True))
    (folder / f"{name}-before.hlo").write_text(lowered.as_text("hlo", debug_info=True))
    (folder / f"{name}-after.hlo").write_text(lowered.compile().as_text() or "")


def compare(tools: list[str], stem: Path, timeout: float, repeats: int) -> dict[str, Outcome]:
    """Each tool's median run. They take turns, so that a slow spell of the machine hits all alike."""
    runs: dict[str, list[Outcome]] = {tool: [] for tool in tools}
    for _ in range(repeats):
        for tool, outcomes in runs.items():
            if not (outcomes and outcomes[0].failure):
                outcomes.append(measure(TOOLS[tool], stem, timeout))
    for outcomes in runs.values():
        outcomes.sort(key=lambda outcome: (bool(outcome.failure), outcome.seconds))
    return {tool: outcomes[len(outcomes) // 2] for tool, outcomes in runs.items()}


def row(program: str, when: str, tool: str, outcome: Outcome, ours: Outcome | None) -> str:
    if outcome.failure:
        return f"| {program} | {when} | {tool} | {outcome.failure} | | | | |"
    ratio = f"{outcome.seconds / ours.seconds:.1f}×" if ours and not ours.failure else ""
    figures = f"{outcome.seconds:.2f} | {ratio} | {outcome.boxes:,} | {outcome.memory / 1e6:,.0f}"
    return f"| {program} | {when} | {tool} | {figures} | {outcome.output / 1e6:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--programs", nargs="+", default=["mlp", "2", "12", "120"], help="mlp, or numbers of layers"
    )
    parser.add_argument("--tools", nargs="+", default=list(TOOLS), choices=list(TOOLS))
    parser.add_argument("--timeout", type=float, default=45, help="seconds that a tool may take")
    parser.add_argument(
        "--repeats", type=int, default=3, help="runs of each tool, of which the median counts"
    )
    parser.add_argument(
        "--keep", type=Path, help="a folder for the program texts, to use again, and screenshots"
    )
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        print(
            "| Program | Compiled | Tool | Seconds | Over ours | Boxes | Peak MB | Output MB |\n"
            + "|---" * 8
            + "|"
        )
        for name in options.programs:
            write_texts(name, folder)
            title = "`mlp_grad()`" if name == "mlp" else f"`train_step({name})`"
            for when in ("before", "after"):
                outcomes = compare(options.tools, folder / f"{name}-{when}", options.timeout, options.repeats)
                compiled = "yes" if when == "after" else "no"
                for tool, outcome in outcomes.items():
                    print(row(title, compiled, tool, outcome, outcomes.get("graphviz_ext")), flush=True)


if __name__ == "__main__":
    main()
