"""Jobs that only fill caches. They are done in a thread, and none is begun while a cell runs."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from IPython import get_ipython
from IPython.core.interactiveshell import InteractiveShell

Job = Callable[[], object]


class SpareTime:
    def __init__(self, wait_for_turn: Callable[[], None], after_cell: Job = lambda: None) -> None:
        """``after_cell`` may give more jobs. Only the one that was last made or given jobs has it called."""
        self._wait_for_turn, self.after_cell = wait_for_turn, after_cell
        self._jobs: list[Job] = []
        self.working = False
        self._lock = threading.Lock()
        self._cells = _cells_of(get_ipython())
        self._cells.waiting.add(self)
        self._cells.latest = weakref.ref(self)

    def do(self, jobs: Iterable[Job]) -> None:
        """These take the place of the jobs that have not been begun."""
        with self._lock:
            self._jobs = list(jobs)
            if self._jobs:
                self._cells.latest = weakref.ref(self)
        self.resume()

    def resume(self) -> None:
        with self._lock:
            if self._jobs and not self.working:
                self.working = True
                threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while job := self._next():
            with suppress(Exception):  # It will be met again, and shown, if the user goes there.
                job()

    def _next(self) -> Job | None:
        self._wait_for_turn()
        with self._lock:
            self.working = bool(self._jobs) and not self._cells.running
            return self._jobs.pop(0) if self.working else None


class _Cells:
    """Whether a cell is running. A thread of ours would take half of its time, and spoil a ``%timeit``."""

    def __init__(self) -> None:
        self.running = False
        self.waiting: weakref.WeakSet[SpareTime] = weakref.WeakSet()
        self.latest: Callable[[], SpareTime | None] = lambda: None

    def began(self, info: object) -> None:
        self.running = True

    def ended(self, result: object) -> None:
        self.running = False
        if latest := self.latest():
            latest.after_cell()
        for spare_time in list(self.waiting):
            spare_time.resume()


@cache
def _cells_of(shell: InteractiveShell | None) -> _Cells:
    cells = _Cells()
    if shell is not None:
        shell.events.register("pre_run_cell", cells.began)
        shell.events.register("post_run_cell", cells.ended)
    return cells
