"""Running a scheduler's own commands, which hang when its controller does."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hpcgen.errors import HpcgenError, refusal

TIME_LIMIT = 60


class Answer(NamedTuple):
    program: str
    status: int | None
    """None if the command was stopped at its time limit."""
    stdout: str
    stderr: str

    @property
    def words(self) -> str:
        """All that it printed."""
        return "\n".join(text.strip("\n") for text in (self.stdout, self.stderr) if text.strip())

    def failure(self) -> HpcgenError:
        """An error that passes the command's own words on."""
        outcome = "gave no answer in time" if self.status is None else f"ended with status {self.status}"
        return refusal(f"{self.program} {outcome}{':' if self.words else ''}", self.words)

    def checked(self) -> str:
        """The output of a command that must have succeeded."""
        if self.status != 0:
            raise self.failure()
        return self.stdout


def ask(
    words: Sequence[str],
    *,
    text: str = "",
    seconds: float | None = None,
    hide: tuple[str, ...] = (),
    variables: Mapping[str, str | None] | None = None,
) -> Answer:
    """Run a command with `text` as its input, and without the variables whose names start with one of `hide`.

    It gets `variables` too, of which None unsets one.
    """
    chosen = {**os.environ, **(variables or {})}
    environment = {name: value for name, value in chosen.items() if value is not None and not name.startswith(hide)}
    pipe = subprocess.PIPE
    try:
        # Sites wrap these commands in scripts. In a session of its own, the whole of one can be stopped.
        process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True)
    except OSError as error:
        remedy = "Run this on the cluster, with the scheduler's commands on PATH; or name its profile with -p."
        raise refusal(f"cannot run {words[0]}: {error.strerror}", remedy) from None
    with process:
        try:
            printed: Sequence[bytes | None] = process.communicate(text.encode(), seconds or TIME_LIMIT)
            status = process.returncode
        except subprocess.TimeoutExpired as late:
            printed, status = (late.stdout, late.stderr), process.poll()
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
    return Answer(words[0], status, *(os.fsdecode(stream or b"") for stream in printed))
