"""Turn SIGINT, SIGTERM and SIGUSR1 into a request to stop after the current chunk."""

import contextlib
import contextvars
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
_GRACE_SECONDS = 30  # for Python to get control back, after a second SIGINT
_OWNS_PROCESS = contextvars.ContextVar("owns_process", default=False)


@contextlib.contextmanager
def as_command() -> Iterator[None]:
    """Inside it, a second SIGINT ends the process. Elsewhere, that may be someone's notebook."""
    token = _OWNS_PROCESS.set(True)
    try:
        yield
    finally:
        _OWNS_PROCESS.reset(token)


def leave(number: int, say: Callable[[str], None], saved: str) -> NoReturn:
    """End the program as the signal asked, so that a script does not go on half trained."""
    say(f"{signal.Signals(number).name}: saved {saved}; run the same again to resume")
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


class StopRequests:
    """Active inside a `with` block in the main thread; elsewhere Python cannot catch signals."""

    def __init__(self) -> None:
        self.received = 0  # the signal's number
        self._active = threading.current_thread() is threading.main_thread()
        self._interrupted, self._heard = False, threading.Event()
        interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules
        self._grace = 0 if _OWNS_PROCESS.get() else None if interactive else _GRACE_SECONDS

    def __enter__(self) -> Self:
        if self._active:
            # Python's handlers wait for compiled code to return, but this socket hears at once.
            self._ear, self._mouth = socket.socketpair()
            self._mouth.setblocking(False)
            self._wakeup = signal.set_wakeup_fd(self._mouth.fileno())
            self._handlers = {number: signal.signal(number, self._note) for number in _SIGNALS}
            self._watcher = threading.Thread(target=self._watch, name="jaxrl-signals", daemon=True)
            self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._heard.set()
        if self._active:
            for number, handler in self._handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
            signal.set_wakeup_fd(self._wakeup)
            self._mouth.shutdown(socket.SHUT_WR)
            self._watcher.join()
            self._mouth.close()
            self._ear.close()

    def request(self) -> None:
        """Stop as for SIGTERM."""
        self.received = self.received or signal.SIGTERM

    def _note(self, number: int, _: Any) -> None:
        self.received = number
        if number == signal.SIGINT:
            again, self._interrupted = self._interrupted, True
            if again:
                self._heard.set()
                raise KeyboardInterrupt

    def _watch(self) -> None:
        interrupts = 0
        while heard := self._ear.recv(1):
            interrupts += heard[0] == signal.SIGINT
            # An environment that hangs inside compiled code never lets Python raise.
            if interrupts == 2 and (self._grace == 0 or not self._heard.wait(self._grace)):
                os._exit(128 + signal.SIGINT)
