"""Golden tests of a profile: each sample job has a file beside it with what the job must give."""

import difflib
import glob
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hpcgen.errors import Diagnostic, HpcgenError
from hpcgen.files import read_bytes
from hpcgen.pipeline import plan_job
from hpcgen.spec.documents import Document
from hpcgen.spec.profiles import Profile
from hpcgen.templating import write_script
from hpcgen.version import VERSION

SUFFIX = ".golden"
_REFUSED = "Refused:"


class Outcome(NamedTuple):
    job: str
    golden: Path
    lines: list[str]
    """What the golden file should hold."""
    diff: list[str]
    """Empty if it does."""

    @property
    def is_refusal(self) -> bool:
        return self.lines[:1] == [_REFUSED]

    def save(self) -> None:
        self.golden.write_bytes("".join(f"{line}\n" for line in self.lines).encode())


def golden_of(job: str, profile: Profile) -> Path:
    return Path(f"{os.path.splitext(job)[0]}.{profile.name}{SUFFIX}")


def orphans(folder: Path, jobs: list[str], profile: Profile) -> list[Path]:
    """The profile's golden files that no job accounts for."""
    files = set(folder.rglob(f"*.{glob.escape(profile.name)}{SUFFIX}"))
    return sorted(files - {golden_of(job, profile) for job in jobs})


def compare(job: Document, profile: Profile, *, whole: bool) -> Outcome:
    """A file that holds a whole script is always compared whole."""
    golden = golden_of(job.file, profile)
    stored = _lines(read_bytes(golden).decode("utf-8-sig", errors="replace")) if golden.exists() else None
    lines = _result(job, profile, whole or bool(stored and stored[0].startswith("#!")))
    if stored is None:
        return Outcome(job.file, golden, lines, [f"{golden}: {job.file} has no golden file for {profile.name}"])
    return Outcome(job.file, golden, lines, list(_diff(stored, lines, golden, job.file, profile.name)))


def _lines(text: str) -> list[str]:
    """Git or an editor may have changed the line ends."""
    return text.replace("\r\n", "\n").rstrip("\n").split("\n") if text.strip() else []


def _result(job: Document, profile: Profile, whole: bool) -> list[str]:
    try:
        plan = plan_job(job, profile, detached=True).plan
        if not whole:
            return _lines("\n".join(plan.header))
        # The last line's checksum covers the version.
        return _lines(write_script(plan).replace(f"# Written by hpcgen {VERSION}", "# Written by hpcgen", 1))[:-1]
    except HpcgenError as error:
        reasons = [found for found in error.diagnostics if found.severity == "error"]
        if any(found.code == "bad-template" for found in reasons):  # the site's fault, and never the right result
            raise
        return [_REFUSED, *_lines("\n".join(sorted(map(_without_place, reasons))))]


def _without_place(found: Diagnostic) -> str:
    """So that a new comment in the job, or another path to it, changes nothing."""
    return found._replace(origin=None).text(with_code=True)


def _diff(stored: list[str], now: list[str], golden: Path, job: str, profile: str) -> Iterator[str]:
    if stored == now:
        return
    line = next(at for at, (old, new) in enumerate(itertools.zip_longest(stored, now), 1) if old != new)
    yield f"{golden}:{line}: {job} gives something else for {profile}"
    yield from difflib.unified_diff(stored, now, str(golden), f"{job} now", n=2, lineterm="")
