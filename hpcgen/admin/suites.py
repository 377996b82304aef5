"""Which profiles `profile test` tests, and with which jobs."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, refusal
from hpcgen.spec.documents import Document, read_document
from hpcgen.spec.profile_choice import named_profile
from hpcgen.spec.profile_files import SUFFIXES, is_path
from hpcgen.spec.profiles import Profile, load_profile
from hpcgen.spec.schedulers import DESCRIPTORS
from hpcgen.spec.site import PROFILE_KEYS

_USUAL = (Path("profiles/tests"), Path("tests"))


class Suite(NamedTuple):
    profile: Profile
    folder: Path
    jobs: list[Document]


def find_suites(folder: Path | None, named: list[str], report: Report, *, may_be_empty: bool) -> list[Suite]:
    if folder and not folder.is_dir():
        raise refusal(
            "this is not a folder", "Name the folder of sample jobs, and the profile with -p.", Origin(str(folder))
        )
    profiles = [load_profile(name, Origin("--profile")) for name in dict.fromkeys(named)]
    # The checkout comes before HPCGEN_PROFILE, which on a login node names the installed copy.
    for place in () if profiles else [folder] if folder else filter(Path.is_dir, _USUAL):
        if profiles := list(_profiles_beside(place)):
            folder = place
            break
    profiles = profiles or list(filter(None, [named_profile(None, Document({}, {}), report)]))
    if not profiles:
        raise refusal("there is no profile to test", "Name one with -p, or run this beside `profiles/tests`.")
    jobs: dict[Path, list[Document]] = {}
    suites = []
    for profile in profiles:
        place = folder or Path(profile.files[0]).parent / "tests"
        if place not in jobs:
            jobs[place] = _read_jobs(place)
        own = [job for job in jobs[place] if _is_for(job, profile)]
        suites.append(Suite(profile, place, own))
    _check_found(suites, jobs, bool(named), may_be_empty)
    return suites


def _yaml_files(folder: Path, pattern: str) -> list[Path]:
    files = (path for suffix in SUFFIXES for path in folder.glob(f"{pattern}{suffix}"))
    return sorted(path for path in files if not any(part[0] == "." for part in path.relative_to(folder).parts))


def _profiles_beside(folder: Path) -> Iterator[Profile]:
    """Those of clusters, as opposed to their parents."""
    above = os.path.relpath(folder.resolve().parent)
    for path in (*_yaml_files(Path(above), "*"), *_yaml_files(Path(above, "profiles"), "*")):
        if read_document(path).data.keys() & {"extends", "scheduler"} and not path.is_symlink():
            profile = load_profile(str(path), as_parent=True)
            if profile.scheduler and DESCRIPTORS[profile.scheduler].allocates:
                yield profile


def _read_jobs(folder: Path) -> list[Document]:
    jobs: dict[Path, Document] = {}
    faults: list[Diagnostic] = []
    for path in _yaml_files(folder, "**/*"):
        try:
            job = read_document(path)
            if (twin := jobs.get(path.with_suffix(""))) is not None:
                raise refusal(f"this job and {twin.file} would share a golden file", "Rename one.", Origin(str(path)))
        except HpcgenError as error:
            faults += error.diagnostics
        else:
            if job.data.keys() & {"command", "script"} or not job.data.keys() & PROFILE_KEYS:
                jobs[path.with_suffix("")] = job
    if faults:
        raise HpcgenError(*faults)
    return list(jobs.values())


def _is_for(job: Document, profile: Profile) -> bool:
    named = job.data.get("profile")
    return not isinstance(named, str) or profile.name == (Path(named).stem if is_path(named) else named)


def _check_found(suites: list[Suite], jobs: dict[Path, list[Document]], were_named: bool, may_be_empty: bool) -> None:
    """A test that tests nothing must not pass."""
    tested = {job.file for suite in suites for job in suite.jobs}
    for job in () if were_named else (job for listed in jobs.values() for job in listed if job.file not in tested):
        remedy = f"The profiles here are {', '.join(suite.profile.name for suite in suites)}."
        raise refusal(f"`{job.data['profile']}` is not being tested", remedy, job.origins["profile"], "profile")
    for suite in suites:
        if not suite.jobs and not may_be_empty:
            remedy = "Put job files there, and run this with --update."
            raise refusal(f"there is no sample job for {suite.profile.name}", remedy, Origin(str(suite.folder)))
