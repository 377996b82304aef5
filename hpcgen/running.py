"""Running a job on this machine."""

import itertools
import os
import sys
import tempfile

from hpcgen.errors import HpcgenError, Report, refusal
from hpcgen.model import REQUEUE_STATUS, Plan
from hpcgen.schedulers.local.gpus import MachineGpus
from hpcgen.schedulers.local.supervisor import Supervisor, held_signals
from hpcgen.spec.arrays import Array
from hpcgen.spec.documents import Document
from hpcgen.spec.profile_choice import choose_profile
from hpcgen.spec.schedulers import DESCRIPTORS, NO_SCHEDULER
from hpcgen.templating import write_script


def local_profile(option: str | None, job: Document, report: Report) -> str | None:
    """The option, or else `local`; or None if the job's own profile is one for a machine with no scheduler."""
    if option:
        profile = choose_profile(option, job, report)
        if DESCRIPTORS[profile.scheduler].allocates:
            message = f"the profile `{profile.name}` is for a cluster"
            raise refusal(message, "Use `hpcgen submit`, or a profile that extends `local`.")
        return option
    try:
        profile = choose_profile(None, job, Report())
    except HpcgenError as error:
        # A cluster's profile need not be installed on a workstation.
        report.note("profile-choice", "profile", f"this runs with `local` instead: {error.diagnostics[0].message}")
        return NO_SCHEDULER.name
    if not DESCRIPTORS[profile.scheduler].allocates:
        return None
    if "profile" in job.data:
        report.note(
            "profile-choice",
            "profile",
            f"`{profile.name}` is for a cluster, so this runs with `local`, without its defaults",
        )
    return NO_SCHEDULER.name


def run_here(plan: Plan, index: int | None, report: Report) -> int:
    """The job's status. `index` picks an element of its array or sweep."""
    if sys.platform != "linux":
        raise refusal("jobs run on Linux only", "`hpcgen render` works here.")
    _check_index(plan, index)
    if plan.farm and index is not None:
        plan = plan._replace(farm=plan.farm._replace(members=Array((range(index, index + 1),)), slots=1))
    if plan.request.gpus_per_node and not plan.job.gpu.include:
        MachineGpus(plan.node).check(plan.request.gpus_per_node, "gpus" if plan.job.gpus else "gpus_per_node", report)
        report.raise_errors()
    script, checkpoint = write_script(plan), plan.job.checkpoint
    with (
        held_signals() as held,
        tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="hpcgen-", suffix=".sh") as file,
    ):
        file.write(script)
        file.flush()
        # The #! line is followed by hand, since the temporary folder may forbid execution.
        command = [*script[2 : script.index("\n")].split(), file.name]
        for restart in itertools.count():
            numbers = {"hpcgen_index": "" if index is None else str(index), "hpcgen_restart": str(restart)}
            numbers["hpcgen_run_id"] = str(os.getpid())
            supervisor = Supervisor(command, os.environ | numbers, held)
            status = supervisor.finish(plan.job.walltime, checkpoint.before if checkpoint else None)
            if status != REQUEUE_STATUS or not checkpoint or restart >= checkpoint.requeue:
                break
    return status


def _check_index(plan: Plan, index: int | None) -> None:
    array = plan.elements
    if index is None:
        if plan.array:
            raise refusal("`run` tries one element of an array or sweep", f"Add, say, `--index {plan.array.first}`.")
    elif not array:
        raise refusal("the job has no `array` or `sweep` to pick from", "Leave out --index.")
    elif not any(index in span for span in array.spans):
        raise refusal(f"the job has no element {index}", f"Its indices are {array.spell()}.")
