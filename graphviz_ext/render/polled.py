"""A widget whose threads reach the page even where the host drops what a thread sends, as Colab does.

When work begins, the kernel says so twice: from the thread that it is on, and from another. A page that hears
only the first polls until the work is done, and each poll is answered with what the threads have set since.
"""

import threading
from collections.abc import Iterable
from typing import Any

import anywidget


class PolledWidget(anywidget.AnyWidget):
    def __init__(self, **traits: Any) -> None:
        self._maybe_lost: set[str] = set()
        super().__init__(**traits)

    def send_state(self, key: str | Iterable[str] | None = None) -> None:
        if key is not None and threading.current_thread() is not threading.main_thread():
            self._maybe_lost.update([key] if isinstance(key, str) else key)
        super().send_state(key)

    def _announce_work(self) -> None:
        super().send({"type": "working"})
        threading.Thread(target=super().send, args=({"type": "from a thread"},), daemon=True).start()

    def _answer_poll(self, working: bool) -> None:
        lost, self._maybe_lost = self._maybe_lost, set()
        if lost:
            super().send_state(lost)
        super().send({"type": "working" if working else "done"})
