"""What ``for_device`` adds to the time of XLA's GPU compiler: ``python -m benchmarks.gpu``."""

import statistics

import graphviz_ext as gx
from tests import programs

#: With this XLA writes no dump, so the time for the one that we read counts as ours.
NO_DUMP = {"xla_dump_hlo_module_re": "^$"}


def measure(title, function, args, repeats):
    ours, plain = [], []
    for _ in range(repeats):
        run = gx.explore(function, *args).for_device("H100")
        ours.append(run["compile"].seconds)
        plain.append(run["lower"].program.compile(NO_DUMP).value.output.seconds)
    xla = statistics.median(plain)
    added = statistics.median(ours) - xla
    print(f"{title}: XLA {xla:.2f} s, ours {added:+.2f} s, {added / xla:+.0%}")


if __name__ == "__main__":
    measure("mlp_grad(), the first of a process", *programs.mlp_grad(), 1)
    measure("mlp_grad()", *programs.mlp_grad(), 9)
    measure("train_step(2)", *programs.train_step(2), 5)
    measure("train_step(12)", *programs.train_step(12), 3)
