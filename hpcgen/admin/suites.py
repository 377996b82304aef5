"""Which profiles `profile test` tests, and with which jobs."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hpcgen.admin.goldens import SUFFIX
from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, refusal
from hpcgen.files import YAML_SUFFIXES
from hpcgen.spec.documents import Document, read_document
from hpcgen.spec.profile_choice import named_profile
from hpcgen.spec.profile_files import is_path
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
    for place in [folder] if folder else filter(Path.is_dir, _USUAL):
        if profiles := _in_checkout(place, named):
            folder = place
            if not named:
                _check_claimed(place, profiles)
            break
    else:
        profiles = [load_profile(name, Origin("--profile")) for name in dict.fromkeys(named)]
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
    files = (path for suffix in YAML_SUFFIXES for path in folder.glob(f"{pattern}{suffix}"))
    return sorted(path for path in files if not any(part[0] == "." for part in path.relative_to(folder).parts))


def _in_checkout(tests: Path, named: list[str]) -> list[Profile]:
    """The named profiles if all are beside the folder; with none named, those there that are not only parents."""
    above = Path(os.path.relpath(tests.resolve().parent))
    files = [*_yaml_files(above, "*"), *_yaml_files(above / "profiles", "*")]
    by_name = {path.stem: path for path in files}
    if not by_name.keys() >= {*named}:
        return []
    with _looking_first_in(above, above / "profiles"):
        if named:
            return [load_profile(str(by_name[name])) for name in dict.fromkeys(named)]
        files = [path for path in files if read_document(path).data.keys() & {"extends", "scheduler"}]
        profiles = [load_profile(str(path), as_parent=True) for path in files if not path.is_symlink()]
    return [profile for profile in profiles if profile.scheduler and DESCRIPTORS[profile.scheduler].allocates]


@contextlib.contextmanager
def _looking_first_in(*folders: Path) -> Iterator[None]:
    """On a login node, a parent's name would find the installed copy, or the admin's own file on top of it."""
    before = os.environ.copy()
    listed = os.pathsep.join([*map(str, folders), before.get("HPCGEN_PROFILE_PATH", "")])
    os.environ |= {"HPCGEN_PROFILE_PATH": listed, "XDG_CONFIG_HOME": os.devnull}
    try:
        yield
    finally:
        os.environ.clear()
        os.environ |= before


def _check_claimed(tests: Path, profiles: list[Profile]) -> None:
    """A profile that has lost its scheduler or its file must not drop out of the tests."""
    for path in sorted(tests.rglob(f"*{SUFFIX}")):
        if not path.stem.endswith(tuple(f".{profile.name}" for profile in profiles)):
            message = f"no profile here has a scheduler and the name `{path.stem.rpartition('.')[2]}`"
            raise refusal(message, "Mend that profile, or remove its golden files.", Origin(str(path)))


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
