"""Putting off a signal until the scheduler has answered, since only its answer tells whether a job exists."""

import contextlib
import signal
import threading
from collections.abc import Iterator

PATIENCE = 10

_ENDING = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "VTALRM", "PROF", "XCPU")


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collects the signals that would end this process. A second Ctrl-C or a long wait raises `KeyboardInterrupt`."""
    received: list[int] = []

    def collect(number: int, _: object) -> None:
        if not received:
            signal.alarm(PATIENCE)
        elif number in (signal.SIGINT, signal.SIGALRM):
            raise KeyboardInterrupt
        received.append(number)

    numbers = [signal.Signals[f"SIG{name}"] for name in _ENDING]
    if threading.current_thread() is not threading.main_thread():  # only that one can have handlers
        numbers = []
    before = {
        number: signal.signal(number, collect) for number in numbers if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield received
    finally:
        if received:
            signal.alarm(0)
        for number, handler in before.items():
            signal.signal(number, handler)
