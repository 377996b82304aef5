"""A job, its elements and their logs."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .request import Request


@dataclass
class Job:
    id: int
    request: Request
    script: str
    environment: dict[str, str]
    folder: str  # where it was submitted
    spool: Path
    dependency: Callable[[], int] | None
    submitted: float = field(default_factory=time.time)

    @property
    def user(self):
        return self.environment.get("USER", "user")

    @property
    def project(self):
        return self.request.options.get("-P", "default")

    @property
    def command(self):
        return ";".join(line for line in self.script.splitlines() if line)[:4094]


@dataclass
class Element:
    """What runs: an element of an array, or index 0 of a plain job."""

    job: Job
    index: int
    state: str
    pend_reason: str = ""
    status: int | None = None
    exit_reason: str = ""
    requeues: int = 0
    started: float | None = None
    finished: float | None = None
    folder: str | None = None  # where it runs
    shares: dict = field(default_factory=dict)
    tasks: list = field(default_factory=list)
    alarms: list = field(default_factory=list)  # (time, signal, exit reason) yet to be sent
    history: list = field(default_factory=list)  # (time, text)
    reports: list = field(default_factory=list)
    mail: str = ""
    gpu_minors: dict = field(default_factory=dict)  # by host
    shown_as: str = ""  # a state that only the queries know: USUSP, SSUSP, UNKWN, ZOMBI, WAIT or PROV
    omissions: int = 0  # how many of bjobs's next answers leave it out

    @property
    def shown_state(self):
        return self.state if self.ended else self.shown_as or self.state

    def is_left_out(self):
        self.omissions, before = max(0, self.omissions - 1), self.omissions
        return before > 0

    @property
    def ended(self):
        return self.state in ("DONE", "EXIT")

    @property
    def label(self):
        return f"{self.job.id}{self._suffix}"

    @property
    def name(self):
        return (self.job.request.name or self.job.command) + self._suffix

    @property
    def _suffix(self):
        return f"[{self.index}]" if self.index else ""

    @property
    def output(self):
        return self._log_path(self.job.request.output, "out")

    @property
    def error(self):
        return self._log_path(self.job.request.error, "err")

    def expand(self, pattern):
        return re.sub("%[JI]", lambda found: str(self.job.id if found[0] == "%J" else self.index), pattern)

    def _log_path(self, pattern, extension):
        if not pattern:
            return None
        outdir = self.expand(self.job.request.options.get("-outdir", ""))
        base = os.path.join(self.job.folder, outdir) if outdir else self.folder or self.job.folder
        path = os.path.join(base, self.expand(pattern))
        return os.path.join(path, f"{self.job.id}.{extension}") if os.path.isdir(path) else path

    def record(self, text):
        self.history.append((time.time(), text))

    def spool(self, extension):
        return self.job.spool / f"{int(self.job.submitted)}.{self.job.id}.{self.index}.{extension}"

    def spooled(self, extension):
        path = self.spool(extension)
        return path.read_bytes().decode(errors="surrogateescape") if path.is_file() else ""

    def open_log(self, extension, direct):
        """The file that the job writes to: a buffer in the spool, unless output is direct."""
        buffer, path = self.spool(extension), self.output if extension == "out" else self.error
        buffer.unlink(missing_ok=True)
        if direct and path and os.path.isdir(os.path.dirname(path)):
            buffer.symlink_to(path)
            if self._overwrites(extension):
                buffer.write_text("")
        return buffer.open("ab")

    def _overwrites(self, extension):
        return f"-{extension[0]}o" in self.job.request.options

    def deliver_logs(self):
        """Move the buffers to -o and -e. What has nowhere to go is mailed."""
        direct = self.spool("out").is_symlink()
        report = self._report("is above this job summary." if direct else "follows:")
        self.reports.append(report)
        if "-N" in self.job.request.options:
            self.mail += report
            report = ""
        for extension, path, text in (("out", self.output, report), ("err", self.error, "")):
            buffered = not self.spool(extension).is_symlink()
            text += self.spooled(extension) if buffered else ""
            try:
                with open(path or "", "wb" if buffered and self._overwrites(extension) else "ab") as log:
                    log.write(text.encode(errors="surrogateescape"))
            except OSError:
                self.mail += text

    def _report(self, whereabouts):
        outcome = f"Exited with exit code {self.status}." if self.status else "Successfully completed."
        reason = f"{self.exit_reason}.\n" if self.exit_reason else ""
        quoted = "\n".join(self.job.script.split("\n")[:50])
        return (
            f"Sender: LSF System <lsfadmin@{next(iter(self.shares))}>\n"
            f"Subject: Job {self.label}: <{self.name}> in cluster <lab> {'Exited' if self.status else 'Done'}\n\n"
            f"<{self.folder}> was used as the working directory.\n"
            f"Started at {time.ctime(self.started)}\n\n"
            f"Your job looked like:\n\n{'-' * 60}\n# LSBATCH: User input\n{quoted}\n{'-' * 60}\n\n"
            f"{reason}{outcome}\n\nThe output (if any) {whereabouts}\n\n"
        )
