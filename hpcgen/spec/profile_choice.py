"""Which profile a job gets."""

import os

from hpcgen.errors import Origin, Report, note, refusal
from hpcgen.spec.documents import Document
from hpcgen.spec.profile_files import candidates, existing, is_path, own_files
from hpcgen.spec.profiles import Profile, load_profile
from hpcgen.spec.schedulers import FALLBACK, scheduler_here
from hpcgen.spec.user_defaults import read_user_defaults


def choose_profile(option: str | None, job: Document, report: Report) -> Profile:
    """The profile that was named; else this machine's scheduler's."""
    if profile := named_profile(option, job, report):
        return profile
    found = scheduler_here()
    name, reason = (found or FALLBACK).name, f"{found.submitter if found else 'no scheduler'} is here"
    remedy = "Choose one with `--profile`, `profile:` or HPCGEN_PROFILE."
    report.extend([note(f"no profile was named and {reason}, so this is for `{name}`", remedy, code="profile-choice")])
    return _note_unused(load_profile(name), [name], report)


def named_profile(option: str | None, job: Document, report: Report) -> Profile | None:
    """The profile named by the option, the job, the environment or the user's defaults; else any named `default`."""
    if option:
        return _note_unused(load_profile(option, Origin("--profile")), [option], report)
    if job.data.get("profile") is not None:
        return _named_in(job, report)
    if named := os.environ.get("HPCGEN_PROFILE"):  # which a site's module may have set
        return _note_unused(load_profile(named, Origin("HPCGEN_PROFILE")), [named, "default"], report)
    if (own := read_user_defaults()) and own.data.get("profile") is not None:
        return _named_in(own, report)
    if next(candidates("default", ""), None):
        return _note_unused(load_profile("default"), ["default"], report)
    return None


def _named_in(document: Document, report: Report) -> Profile:
    named, origin = document.data["profile"], document.origins.get("profile")
    if not isinstance(named, str):
        raise refusal("this should be a profile's name or path", "", origin, "profile", code="bad-value")
    beside = os.path.dirname(origin.file) if origin and is_path(named) else ""
    return _note_unused(load_profile(named, origin, beside), [named], report)


def _note_unused(profile: Profile, references: list[str], report: Report) -> Profile:
    """Tells of each file of the user's that has the name of the profile or of a parent, and yet is no part of it."""
    # Only the listed folders come before the user's, so without them a built-in file proves that there is none.
    hides_none = len(profile.built_in) == len(profile.files) and not os.environ.get("HPCGEN_PROFILE_PATH")
    if hides_none and references == [profile.name]:
        return profile
    for name in dict.fromkeys([*references, *profile.parents]):
        for file in own_files(name):
            if all(file.identity != used.identity for used in existing(profile.files)):
                remedy = f"Name its path with -p, or make it {profile.name}.yaml with `extends: {profile.name}`."
                message = f"this profile is not used, since {profile.files[0]} comes first"
                report.extend([note(message, remedy, Origin(file.path), code="profile-choice")])
    return profile
