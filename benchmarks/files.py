"""How opening a dump scales: ``python -m benchmarks.files``.

Each figure is taken in a new process, from the file to the result, and memory is the peak above that of a
process that opens a tiny module.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax

from graphviz_ext.dialects.hlo import read_hlo
from tests import programs

MEASURE = """
import resource, sys, time
start = time.process_time()
import graphviz_ext as gx
run = gx.load(sys.argv[1])
if len(sys.argv) > 2:
    run.export(sys.argv[2])
print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
# A child inherits its parent's peak of memory, so a small process stands between.
LAUNCH = "import subprocess, sys; subprocess.run(sys.argv[1:], check=True)"
TINY = "ENTRY e { x = f32[] parameter(0) }"


def measure(*paths: Path) -> tuple[float, float]:
    """The seconds of processor time, and the peak of memory in MB."""
    command = [sys.executable, "-c", LAUNCH, sys.executable, "-c", MEASURE, *map(str, paths)]
    seconds, peak = map(float, subprocess.check_output(command).split())
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def repeated(text: str, size: int) -> str:
    """A module of about this size: the compiled one again and again under new names, all in one entry."""
    start, entry = text.index("\n%"), text.index("\nENTRY")
    body = text[text.index("\n", entry + 1) : text.rindex("}")].replace("ROOT ", "")
    parameters = body.count(" parameter(")

    def renamed(part: str, k: int) -> str:
        part = re.sub(r"%([\w.-]+)", rf"%\1.{k}", part)
        return part.replace("jvp(", f"jvp(Copy_{k}/")

    def numbered(part: str, k: int) -> str:
        return re.sub(
            r" parameter\((\d+)\)", lambda found: f" parameter({int(found[1]) + k * parameters})", part
        )

    copies = range(round(size / len(text)))
    computations = "".join(renamed(text[start:entry], k) for k in copies)
    return f"{text[:start]}{computations}\nENTRY main {{{''.join(numbered(renamed(body, k), k) for k in copies)}}}\n"


def main() -> None:
    step, args = programs.train_step(2)
    lowered = jax.jit(step).lower(*args)
    start = time.perf_counter()
    text = lowered.compile().as_text()
    compiled = time.perf_counter()
    read_hlo(text)
    print(
        f"reading the compiled train_step(2): {(time.perf_counter() - compiled) / (compiled - start):.1%} of XLA's time"
    )

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        page = folder / "page.html"
        (folder / "tiny").write_text(TINY)
        _, base = measure(folder / "tiny", page)
        rows = []
        for megabytes in (2, 20):
            size = (folder / "big").write_text(repeated(text, megabytes * 10**6))
            (opened, _), (seconds, peak) = measure(folder / "big"), measure(folder / "big", page)
            rows.append((size, seconds, peak - base))
            print(
                f"{size / 1e6:5.1f} MB: opened in {opened:.2f} s; a page of {page.stat().st_size / 1e6:.1f} MB "
                f"in {seconds:.1f} s and {peak - base:.0f} MB"
            )
        size, seconds, memory = (large / small for small, large in zip(*rows))
        print(f"{size:.1f}× the size takes {seconds:.1f}× the time and {memory:.1f}× the memory")

        dump = folder / "dump"
        dump.mkdir()
        for number in range(4):
            stem = f"module_{number:04}.jit_step"
            snapshots = (f"{k:04}.pipeline.after_pass{k}.before_pass{k + 1}" for k in range(98))
            for ending in ("before_optimizations", "cpu_after_optimizations", *snapshots):
                (dump / f"{stem}.{ending}.txt").write_text(text)
        one = min(measure(dump / "module_0000.jit_step.before_optimizations.txt")[0] for _ in range(3))
        every = min(measure(dump)[0] for _ in range(3))
        print(
            f"a folder of {len(list(dump.iterdir()))} files opens in {every / one:.2f}× the time of its module"
        )


if __name__ == "__main__":
    main()
