"""Does what the page last asked for, in a thread, so that the kernel stays free and the user can move on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

from ..pipeline import Progress

Result = TypeVar("Result")


class _Dropped(BaseException):
    """Unwinds work that nobody waits for. A step must not take it for its own failure."""


class Worker(Generic[Result]):
    """It sends nothing itself, since Colab does not deliver a thread's messages."""

    def __init__(self) -> None:
        self.job: Future[Result] | None = None
        #: What the job is doing, and how much of it is done.
        self.progress: tuple[str, float | None] = "", None

    def start(self, work: Callable[[Progress], Result]) -> None:
        """An earlier job ends the next time that it tells of its progress. XLA cannot, so none is waited for."""
        job = self.job = Future[Result]()
        self.progress = "Working", None

        def tell(message: str, fraction: float | None) -> None:
            if self.job is not job:
                raise _Dropped
            self.progress = message, fraction

        def run() -> None:
            try:
                job.set_result(work(tell))
            except BaseException as error:
                job.set_exception(error)

        threading.Thread(target=run, daemon=True).start()

    def take(self, seconds: float) -> Result | None:
        """The job's result or error, if it is done within this time."""
        job = self.job
        if job is None or not wait([job], seconds).done or self.job is not job:
            return None
        self.job = None
        return job.result()
