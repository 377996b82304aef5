"""Reading a job's logs as they grow."""

import contextlib
import mmap
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from hpcgen.errors import HpcgenError, refusal
from hpcgen.lifecycle.search import find_logs
from hpcgen.lifecycle.watching import Poller, all_ended, pauses
from hpcgen.model import Scheduler
from hpcgen.schedulers.client import Client, Record
from hpcgen.spec.ids import JobId

_BLOCK = 1 << 20
_FILE_PAUSE = 0.25


class Piece(NamedTuple):
    path: str
    is_error: bool
    content: bytes


class _Log:
    """Gives each byte of a log once, whether it comes from the file or from what the scheduler still holds."""

    def __init__(self, path: str, is_error: bool, report_marks: tuple[str, str] | None = None) -> None:
        self.report_marks = report_marks
        self.path = path
        self.is_error = is_error
        self.position = 0
        self.held = b""
        """What has been shown, though the file does not have it yet."""

    def from_scheduler(self, text: str) -> Iterator[Piece]:
        content = os.fsencode(text)
        # At some sites the job writes straight to the file, and the scheduler shows that.
        if (fresh := content.removeprefix(self.held)) and (self.held or not self._search(content, 0)):
            self.held = content
            yield Piece(self.path, self.is_error, fresh)

    def from_file(self) -> Iterator[Piece]:
        if not os.path.isfile(self.path):
            return
        with open(self.path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(self.position if self.position <= size else 0)
            if self.held and (shown := self._search(self.held, file.tell())):
                yield from self._blocks(file, shown.start)
                file.seek(shown.stop)
                self.held = b""
            yield from self._blocks(file, size)

    def _blocks(self, file: BinaryIO, end: int) -> Iterator[Piece]:
        while block := file.read(max(0, min(_BLOCK, end - file.tell()))):
            yield Piece(self.path, self.is_error, block)
        self.position = file.tell()

    def _search(self, text: bytes, start: int) -> range | None:
        """Where the text lies in the file, with any job report before it."""
        with (
            contextlib.suppress(OSError, ValueError),  # missing or empty
            open(self.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            # The report may quote the script.
            first, last = [content.rfind(mark.encode(), start) for mark in self.report_marks or ()] or (-1, -1)
            if (found := content.find(text, max(start, last))) >= 0:
                return range(first if 0 <= first < last else found, found + len(text))
        return None


class _Reader:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.logs: dict[str, _Log] = {}

    def _logs(self, record: Record) -> list[_Log]:
        paths = [(path, bool(at)) for at, path in enumerate((record.output or "", record.error)) if path is not None]
        return [self.logs.setdefault(path, _Log(path, is_error, self.client.report_marks)) for path, is_error in paths]

    def written(self, record: Record) -> Iterator[Piece]:
        for log in self._logs(record):
            yield from log.from_file()

    def held_back(self, record: Record) -> Iterator[Piece]:
        for log, text in zip(self._logs(record), self.client.held_back(record), strict=False):
            yield from log.from_scheduler(text)

    def read(self, record: Record) -> Iterator[Piece]:
        yield from self.written(record)
        yield from self.held_back(record)
        yield from self.written(record)  # the job may have ended meanwhile


def read_log(client: Client, record: Record) -> str:
    """What one job has printed so far: its output, then its errors."""
    return os.fsdecode(b"".join(piece.content for piece in _Reader(client).read(record)))


def pieces(scheduler: Scheduler, client: Client, job: JobId, records: Sequence[Record]) -> Iterator[Piece]:
    """The logs that the records name, after those of forgotten jobs and elements, which are looked for."""
    named = {os.path.realpath(path) for record in records for path in (record.output, record.error) if path}
    if not records or any(record.ended and not record.output for record in records):
        found = find_logs(scheduler, client, job, records)
        if not found and not named and all_ended(records):
            message = f"the scheduler knows no log of job {job}, and none here is named after it"
            raise refusal(message, "Check the id, or go to the folder where the job was submitted.")
        yield from pieces_of_files({path: found[path] for path in found if os.path.realpath(path) not in named})
    reader = _Reader(client)
    for record in records:
        yield from reader.read(record)


def pieces_of_files(logs: Mapping[str, bool]) -> Iterator[Piece]:
    """The content of files, each given with whether it is an error log."""
    for path, is_error in logs.items():
        yield from _Log(path, is_error).from_file()


def follow(client: Client, poller: Poller, job: JobId, record: Record) -> Iterator[Piece]:
    """The logs of one job or element until it ends. Files are read often, and the scheduler is asked gently."""
    reader = _Reader(client)
    for pause in pauses():
        yield from reader.written(record)
        if record.ended:
            return
        with contextlib.suppress(HpcgenError):  # the file will have it in the end
            yield from reader.held_back(record)
        for _ in range(round(pause / _FILE_PAUSE)):
            time.sleep(_FILE_PAUSE)
            yield from reader.written(record)
        record = poller.renew(job, record)
