"""What ``fit``, ``compile_time`` and ``copies`` take, and if ``fit`` is right: ``python -m benchmarks.advice``."""

import inspect
import tempfile
import time
from pathlib import Path

import jax

import graphviz_ext as gx
from tests import programs
from tests.analyses import by_hand

TEXT = inspect.getsource(programs) + "\nstep, args = train_step(12)\n"


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def quiet(task, done):
    pass


def main(folder):
    module, compiles = by_hand.load(TEXT, folder), []
    jax.clear_caches()
    _, plain = timed(lambda: jax.jit(module.step).lower(*module.args).compile())
    report, spent = timed(lambda: gx.explore(module.step, *module.args).compile_time(progress=quiet))
    print(f"train_step(12): jit takes {plain:.1f} s")
    print(
        f"compile_time: reports {report.seconds / plain:.2f}× that, of which "
        f"{report.by_pass['not placed'] / report.seconds:.0%} is not placed, and takes {spent / plain:.2f}×"
    )

    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiles.append(seconds) if "backend_compile" in event else None
    )
    run = gx.explore(module.step, *module.args)
    fit, spent = timed(lambda: run.fit(12 << 20, progress=quiet))
    print(
        f"fit: {len(compiles)} compilations, {spent / plain:.1f}× jit, {sum(compiles) / spent:.0%} of it in XLA"
    )
    print(f"copies: {timed(run.copies)[1] / plain:.3f}× jit, once the program is compiled")
    for option in fit.options:
        function, args = by_hand.typed(option, TEXT, folder)
        typed = gx.explore(function, *args).memory().peak_bytes
        ratios = (
            f"{option.peak_bytes / fit.peak_bytes:.2f}× the peak, {option.peak_bytes / typed:.3f}× by hand"
        )
        print(f"  {ratios}: {option.text}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
