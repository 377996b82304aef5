"""What `hpcgen profile test` does and prints."""

import shutil
from pathlib import Path

from hpcgen.admin.goldens import Outcome, compare, orphans
from hpcgen.admin.suites import Suite, find_suites
from hpcgen.cli.output import emit, report
from hpcgen.errors import Report, counted, either, refusal
from hpcgen.spec.schedulers import DESCRIPTORS


def run_tests(folder: Path | None, profiles: list[str], *, update: bool, whole: bool, live: bool) -> bool:
    """Whether all have passed."""
    notes = Report()
    suites = find_suites(folder, profiles, notes, may_be_empty=live)
    report(notes.diagnostics)
    # All that can be refused comes first, so that it leaves no output and no file half updated.
    outcomes = [[compare(job, suite.profile, whole=whole) for job in suite.jobs] for suite in suites]
    verdict, agrees = _hold_against_cluster(_for_this_cluster(suites)) if live else ("", True)
    settle = _update if update else _judge
    passed = [settle(suite, own) for suite, own in zip(suites, outcomes, strict=True) if suite.jobs]
    if not all(passed):
        _say(f"If that is right, run this again with --update{' --whole' * whole}.")
    emit(verdict)
    return agrees and all(passed)


def _say(*lines: str) -> None:
    emit("".join(f"{line}\n" for line in lines).encode(errors="replace").decode())


def _orphans(suite: Suite) -> list[Path]:
    return orphans(suite.folder, [job.file for job in suite.jobs], suite.profile)


def _judge(suite: Suite, outcomes: list[Outcome]) -> bool:
    failures = [outcome.diff for outcome in outcomes if outcome.diff]
    passed = len(outcomes) - len(failures)
    failures += [[f"{path}: no sample job for {suite.profile.name} has this golden file"] for path in _orphans(suite)]
    _say(*(line for diff in failures for line in (*diff, "")))
    _say(f"{suite.profile.files[0]}: {passed} passed" + f", {len(failures)} failed" * bool(failures))
    return not failures


def _update(suite: Suite, outcomes: list[Outcome]) -> bool:
    changed = [outcome for outcome in outcomes if outcome.diff]
    for outcome in changed:
        outcome.save()
        _say(f"wrote {outcome.golden}" + ", a refusal" * outcome.is_refusal)
    for path in _orphans(suite):
        path.unlink()
        _say(f"removed {path}, whose job is gone")
    _say(f"{suite.profile.files[0]}: {len(changed)} written, {len(outcomes) - len(changed)} unchanged")
    return True


def _for_this_cluster(suites: list[Suite]) -> Suite:
    submitters = [DESCRIPTORS[suite.profile.scheduler].submitter for suite in suites]
    here = [suite for suite, submitter in zip(suites, submitters, strict=True) if shutil.which(submitter)]
    if not here:
        missing = either(dict.fromkeys(filter(None, submitters))) or "scheduler"
        raise refusal(f"there is no {missing} on PATH", "Run this on a login node of the cluster, or leave out --live.")
    if here[1:]:
        names = ", ".join(suite.profile.name for suite in here)
        raise refusal(f"this cluster could be any of {names}", "Name its profile with -p.")
    return here[0]


def _hold_against_cluster(suite: Suite) -> tuple[str, bool]:
    from hpcgen.admin.live import differences, probed_site, rehearsals

    findings = differences(suite.profile, probed_site(suite.profile.scheduler))
    asked, refusals = rehearsals(suite.profile, suite.jobs)
    errors = sum(found.severity == "error" for found in (*findings, *refusals))
    tried = f"the scheduler tried {counted(asked, 'job')}" if asked else "no job could have a dry run"
    summary = f"{suite.profile.files[0]}: {counted(errors, 'error')} against the cluster; {tried}"
    lines = [*(found.text(with_code=True) for found in (*findings, *refusals)), summary]
    return "".join(f"{line}\n" for line in lines), not errors
