"""Work that the browser asks for. It is done in threads, so the kernel stays free and the user can give up."""

import threading
from collections.abc import Callable
from contextlib import suppress

from ..pipeline.run import Progress
from .schema import Status
from .subject import describe_error

IDLE = Status(busy=False, message="", fraction=None)


def busy_with(message: str) -> Status:
    return Status(busy=True, message=message, fraction=None)


class _GivenUp(BaseException):
    """Unwinds work that nobody waits for. A step must not take it for its own failure."""


class Errands:
    """Only the latest errand counts. An earlier one ends the next time that it tells of its progress."""

    def __init__(self, report: Callable[[Status], None]) -> None:
        #: Held while an errand's result or status is handed over.
        self.lock = threading.RLock()
        self._report = report
        self._latest: threading.Thread | None = None

    def start(self, work: Callable[[Progress], None]) -> None:
        with self.lock:
            self._report(busy_with("Working"))
            self._latest = threading.Thread(target=self._do, args=(work,), daemon=True)
            self._latest.start()

    def give_up(self) -> None:
        with self.lock:
            self._latest = None

    def is_another_at_work(self) -> bool:
        """Whether the status belongs to an errand other than the caller."""
        latest = self._latest
        return latest is not None and latest is not threading.current_thread() and latest.is_alive()

    def wait(self) -> None:
        """Until the latest errand is done."""
        with self.lock:
            errand = self._latest
        if errand is not None:
            errand.join()

    def _do(self, work: Callable[[Progress], None]) -> None:
        def tell(message: str, fraction: float | None, busy: bool = True) -> None:
            with self.lock:
                if self._latest is not threading.current_thread():
                    raise _GivenUp
                self._report(Status(busy=busy, message=message, fraction=fraction and round(fraction, 2)))

        with suppress(_GivenUp):
            try:
                work(tell)
            except Exception as error:
                tell(describe_error(error), None, busy=False)
