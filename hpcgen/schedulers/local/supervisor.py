"""Does a scheduler's work for one script on this machine: the time limit, the warning, and leaving nothing behind."""

from __future__ import annotations  # macOS has no signal.struct_siginfo

import contextlib
import ctypes
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from pathlib import Path

TIMED_OUT = 124  # as from timeout(1)
# How long the job has to act on Ctrl-C, then on SIGTERM, and how long what outlives a finished job has.
INTERRUPT_SECONDS = 10
TERMINATE_SECONDS = 30
STRAGGLER_SECONDS = 3

_PR_SET_CHILD_SUBREAPER = 36
_SI_KERNEL = 0x80  # the origin of a terminal's signals


def _say(message: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone
        print(f"hpcgen: {message}", file=sys.stderr)


def _descendants(spared: Container[int] = ()) -> list[int]:
    """All of them, less the trees below those of our own children that are `spared`."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError):  # it has just ended
            _, parent, *_ = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
            children.setdefault(int(parent), []).append(int(name))
    found = [child for child in children.get(os.getpid(), ()) if child not in spared]
    for process in found:
        found += children.get(process, ())
    return found


def _send(processes: Iterable[int], *numbers: int) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            for number in numbers:
                os.kill(process, number)


@contextlib.contextmanager
def held_signals() -> Iterator[set[int]]:
    """Holds back the signals that a `Supervisor` waits for, so that none can arrive between its steps."""
    held: set[int] = {signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # honour nohup
        held.add(signal.SIGHUP)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, held)
    # Orphans then become our children, so that even a process that detaches can be found.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield held
    finally:
        while signal.sigtimedwait(held, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Supervisor:
    """One run of a script."""

    def __init__(self, command: list[str], environment: Mapping[str, str], held: set[int]) -> None:
        self.held = held
        self.start = time.monotonic()
        # Python ignores the last two, and a child would inherit that.
        restored = {*held, signal.SIGPIPE, signal.SIGXFSZ}
        self.script = os.posix_spawnp(command[0], command, environment, setsigmask=(), setsigdef=restored)
        self.status: int | None = None
        self.interruption: signal.struct_siginfo | None = None
        self.interrupted_at = -math.inf
        self.terminated: set[int] = set()
        self.childless = False

    def finish(self, walltime: int | None, warning: int | None) -> int:
        """The script's status, in the shell's numbering. `warning` is in seconds before the limit."""
        try:
            end = self.start + (walltime or math.inf)
            if walltime and warning and not self._wait(self._has_ended, end - warning) and not self.interruption:
                _send([self.script], signal.SIGURG)
            if not self.interruption:
                self._wait(self._has_ended, end)
            if self.interruption or self.status is None:
                return self._stop()
            # Let a `tee` or a `gzip` at the end of a pipe finish first.
            if not self._wait(self._is_alone, time.monotonic() + 0.5):
                self._terminate()
                self._wait(self._is_alone, time.monotonic() + STRAGGLER_SECONDS)
            return 128 + self.interruption.si_signo if self.interruption else self.status
        finally:
            self._kill()

    def _stop(self) -> int:
        cause = self.interruption
        _say("stopping the job; interrupt again to hurry it" if cause else "the walltime is over")
        if cause and cause.si_signo == signal.SIGINT and cause.si_code == _SI_KERNEL:
            # The terminal has sent the job the same interrupt. Let it act on that first.
            self._wait(self._has_ended, time.monotonic() + INTERRUPT_SECONDS)
        deadline = time.monotonic() + TERMINATE_SECONDS
        self._terminate()
        if self._wait(self._has_ended, deadline):
            self._terminate()  # orphans that were started meanwhile
            self._wait(self._is_alone, deadline)
        return 128 + cause.si_signo if cause else TIMED_OUT

    def _terminate(self) -> None:
        """Once for each process, and not for what its handler has started: that would cut a save short."""
        fresh = _descendants(spared=self.terminated)
        self.terminated.update(fresh)
        _send(fresh, signal.SIGTERM, signal.SIGCONT)

    def _kill(self) -> None:
        # Again and again, for what forks meanwhile; but a process stuck in a driver never goes.
        deadline = time.monotonic() + STRAGGLER_SECONDS
        while not self.childless and time.monotonic() < deadline:
            _send(_descendants(), signal.SIGKILL)
            self._wait(self._is_alone, time.monotonic() + 0.05)

    def _has_ended(self) -> bool:
        return self.status is not None

    def _is_alone(self) -> bool:
        return self.childless

    def _wait(self, done: Callable[[], bool], deadline: float) -> bool:
        """False if the deadline or an interruption comes first."""
        while True:
            self._reap()
            left = deadline - time.monotonic()
            received = signal.sigtimedwait(self.held, 0 if done() else min(max(left, 0), 3600))
            if received and self._interrupts(received):
                return False
            if left <= 0 or (done() and not received):
                return done()

    def _interrupts(self, received: signal.struct_siginfo) -> bool:
        """After the first, only a later Ctrl-C counts: timeout(1) and a closing terminal send their signal twice."""
        if received.si_signo == signal.SIGCHLD:
            return False
        now = time.monotonic()
        if self.interruption and (received.si_signo != signal.SIGINT or now < self.interrupted_at + 0.5):
            return False
        self.interruption, self.interrupted_at = self.interruption or received, now
        return True

    def _reap(self) -> None:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.script:
                    status = os.waitstatus_to_exitcode(ended[1])
                    self.status = status if status >= 0 else 128 - status
        except ChildProcessError:
            self.childless = True
