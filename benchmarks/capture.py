"""What capturing and ``stop_on_nan`` add, and what listing a large profile or archive costs.

python -m benchmarks.capture
"""

import io
import statistics
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp

import graphviz_ext as gx
from graphviz_ext.capturing import listener
from tests import programs


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def medians(*works: Callable[[], float], turns: int) -> list[float]:
    """They take turns, so that a slow spell of the machine hits all alike."""
    return [statistics.median(times) for times in zip(*([work() for work in works] for _ in range(turns)))]


def share_of_compiling(work: Callable[[], object]) -> float:
    """Compile times vary by far more than we add, so our own time is measured inside one compilation."""
    note, ours = listener._note, []
    listener._note = lambda *args: ours.append(seconds(partial(note, *args)))  # type: ignore[assignment]
    jax.clear_caches()
    with gx.capture():
        whole = seconds(work)
    listener._note = note
    return sum(ours) / (whole - sum(ours))


def capturing() -> None:
    add, x = jax.jit(lambda x: x + 1), jnp.ones(3)

    def calls(block: Callable[[], object]) -> float:
        with block():  # type: ignore[attr-defined]
            return seconds(lambda: [add(x) for _ in range(2000)][-1])

    plain, captured = medians(partial(calls, nullcontext), partial(calls, gx.capture), turns=31)
    print(f"| A cached call in a block | {captured / plain:.2f}× |")
    share_of_compiling(partial(add, x))  # The first in a process also finds out whose each file is.
    for name, (f, args) in {
        "mlp_grad()": programs.mlp_grad(),
        "train_step(2)": programs.train_step(2, real=True),
    }.items():
        print(f"| Compiling `{name}` | {share_of_compiling(partial(jax.jit(f), *args)):.1%} more |")
    eager = share_of_compiling(lambda: [jnp.sin(jnp.ones(n)) for n in range(30)])
    print(f"| Compiling 60 eager operations | {eager:.1%} more |")


def watching(layers: int, sequences: int) -> None:
    f, (params, state, tokens) = programs.train_step(layers, real=True)
    batch = jnp.resize(tokens, (sequences, tokens.shape[1]))
    for donated in ((), (0, 1)):
        jitted = jax.jit(f, donate_argnums=donated)

        def step(function: Callable[..., object]) -> float:
            own = jax.block_until_ready(jax.tree.map(jnp.copy, (params, state)))
            return seconds(partial(function, *own, batch))

        plain, watched = medians(
            partial(step, jitted), partial(step, gx.watch(jitted, stop_on_nan=True)), turns=61
        )
        what = f"`stop_on_nan` on {layers} layers and {sequences} sequences, {1e3 * plain:.0f} ms"
        what += ", donating" * bool(donated)
        print(f"| {what} | {watched / plain - 1:.0%} more, {1e3 * (watched - plain):.1f} ms |")


def listing(folder: Path) -> None:
    f, args = programs.train_step(2, real=True)
    jitted = jax.jit(f)
    text = (jitted.lower(*args).compile().as_text() or "").encode()
    (folder / "alone.hlo").write_bytes(text)
    with tarfile.open(folder / "dump.tar", "w") as archive:
        for k in range(5000):
            data = text if k == 2500 else text[:20_000]
            info = tarfile.TarInfo(f"dump/module_{k:04}.jit_f.cpu_after_optimizations.txt")
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    jitted(*args)
    with jax.profiler.trace(folder / "profile"):
        jax.block_until_ready(jitted(*args))
    [small] = folder.rglob("*.xplane.pb")
    with (folder / "large.xplane.pb").open("wb") as large:
        large.write(small.read_bytes())
        for _ in range(475):  # A plane with one line of a mebibyte.
            large.write(b"\x0a\x84\x80\x40\x1a\x80\x80\x40" + bytes(1 << 20))
    for what, one, many in (
        ("an archive of 5,000 files", folder / "alone.hlo", folder / "dump.tar"),
        ("a 500 MB profile", small, folder / "large.xplane.pb"),
    ):
        alone, among = medians(
            *(partial(seconds, lambda path=path: gx.load(path).name) for path in (one, many)), turns=3
        )
        print(
            f"| Listing {what} and opening `train_step(2)` in it | {among:.2f} s; by itself {alone:.2f} s |"
        )


if __name__ == "__main__":
    print("| Measure | Result |\n|---|---|")
    capturing()
    watching(2, 16)
    watching(12, 4)
    watching(12, 16)
    with tempfile.TemporaryDirectory() as scratch:
        listing(Path(scratch))
