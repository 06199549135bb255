"""The command line: ``graphviz-ext FILE_OR_FOLDER [-o OUT]``."""

from __future__ import annotations

import argparse
import os
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from .._version import __version__
from ..model import Error, in_bulk

if TYPE_CHECKING:
    from ..pipeline import Stage
    from ..run import Run

PROGRAM = "graphviz-ext"
_FORMATS = (".html", ".svg", ".json", ".dot", ".gxrun")
_QUIET_SECONDS = 1.0
_SLOW_TO_READ_BYTES = 5 << 20
_DESCRIPTION = """\
Draw a compiler dump: HLO text, StableHLO or MHLO text, MLIR bytecode, a serialized jax.export
artifact, any of them gzipped, an --xla_dump_to folder, or a saved run. Without -o, print a summary."""
_EPILOG = """\
examples:
  graphviz-ext /tmp/dump                            list the modules, stages and operations
  graphviz-ext /tmp/dump -m jit_step -o step.html   one page with the whole explorer
  zcat model.hlo.gz | graphviz-ext - -o model.svg

exit status: 0 done, 1 the input cannot be read or the output written, 2 wrong usage, 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say(f"error: {message} (see --help)")
        sys.exit(2)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        PROGRAM,
        description=_DESCRIPTION,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("input", nargs="?", metavar="FILE_OR_FOLDER", help="'-', or nothing in a pipe, for standard input")
    add(
        "-o",
        "--output",
        metavar="OUT",
        help="a page (.html), a picture (.svg), .dot, .json or a saved run (.gxrun)",
    )
    add("-m", "--module", metavar="NAME", help="the module's name or a part of it (default: the largest)")
    add("-s", "--stage", metavar="NAME", help="the stage or pass to show (default: the first)")
    add("--passes", action="store_true", help="put XLA's passes in the page, or list them")
    add("--expand", metavar="DEPTH", type=_depth, help="open groups to this depth, or 'all'")
    add("--raw", action="store_true", help="draw without the cosmetic rules")
    add("--no-source", dest="source", action="store_false", help="leave out source text")
    add("--no-values", dest="values", action="store_false", help="leave out values and constants")
    add("-q", "--quiet", action="store_true", help="show no progress")
    add("--version", action="version", version=f"{PROGRAM} {__version__}")
    return parser


def _depth(text: str) -> int | str:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number or 'all', found {text!r}")
    return text if text == "all" else int(text)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.input is None and (sys.stdin is None or sys.stdin.isatty()):
        parser.error("give a file or folder, or pipe a program in")
    if arguments.output is not None and Path(arguments.output).suffix.lower() not in _FORMATS:
        parser.error(f"the output must end in one of {', '.join(_FORMATS)}, not {arguments.output!r}")
    try:
        with warnings.catch_warnings(), in_bulk():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            _work(arguments)
    except Error as error:
        _say(f"error: {error}")
        return 1
    except MemoryError:
        _say("error: out of memory")
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:  # such as a full disk under standard output
        _say(f"error: {error}")
        return 1
    return 0


def _work(arguments: argparse.Namespace) -> None:
    from ..api import load

    source, output = arguments.input or "-", arguments.output
    if output and os.path.realpath(output) == os.path.realpath(source):
        raise Error(f"{output} is the input; choose another output")
    progress = _Progress(arguments.quiet)
    if os.path.isfile(source) and os.path.getsize(source) > _SLOW_TO_READ_BYTES:
        progress.say(f"Reading {source}")
    run = load(sys.stdin if source == "-" else source, arguments.module)
    if arguments.passes:
        run.load_passes(progress)
    stage = _stage(run, arguments.stage)
    shared = {"source": arguments.source, "values": arguments.values, "progress": progress}
    if output is None:
        _print("\n".join(map(_printable, _summary(run, stage, arguments.passes))))
    elif output.lower().endswith(".gxrun"):
        run.save(output, **shared)
    else:
        options: dict[str, Any] = {"rules": ()} if arguments.raw else {}
        if arguments.expand is not None:
            options["expand"] = arguments.expand
        run.export(output, stage=stage.key, **shared, **options)


def _stage(run: Run, name: str | None) -> Stage:
    """A stage by its name or key, or the first pass of this name."""
    if name is None or name in run:
        return run[name or run.current]
    return next((stage for stage in run.passes if stage.name == name), None) or run[name]


def _summary(run: Run, stage: Stage, list_passes: bool) -> Iterator[str]:
    yield f"Modules ({len(run.modules)})"
    yield from (f"  {'*' if name == run.module else ' '} {name}" for name in run.modules)
    yield f"Stages ({len(run.stages)})"
    yield from (f"  {'*' if name == stage.key else ' '} {name}" for name in run.stages)
    if run.passes and list_passes:
        yield f"Passes ({len(run.passes)})"
        yield from (f"    {each.key}{'' if each.changed else ' (unchanged)'}" for each in run.passes)
    elif run.passes:
        yield f"Passes ({len(run.passes)}): --passes lists them"
    if stage.error:
        yield f"Error: {stage.error}"
    counts = Counter(node.op for node in stage.graph.nodes if node.kind != "output" and node.op != "argument")
    yield f"Operations in {stage.key} ({counts.total():,})"
    yield from (
        f"  {count:9,} {op}" for op, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    )


class _Progress:
    """Tells what is being done, once the work has proved long, and at most once a second."""

    def __init__(self, quiet: bool) -> None:
        self._quiet, self._last = quiet, time.monotonic()

    def __call__(self, task: str, done: float | None) -> None:
        if time.monotonic() - self._last >= _QUIET_SECONDS:
            self.say(task if done is None else f"{task} ({done:.0%})")

    def say(self, text: str) -> None:
        self._last = time.monotonic()
        if not self._quiet:
            _say(text)


def _printable(text: str) -> str:
    """One line, without the control characters with which a file could take over the terminal."""
    return "".join(char if char.isprintable() else " " for char in text)


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, errors="replace").decode(encoding), flush=True)


def _say(text: str) -> None:
    print(f"{PROGRAM}: {_printable(text)}", file=sys.stderr, flush=True)
