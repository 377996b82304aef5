"""What PBS offers to the rest of hpcgen."""

import os
import re
from collections.abc import Sequence
from typing import Any

from hpcgen.errors import Report
from hpcgen.model import Directive, Plan, Role, Scheduler
from hpcgen.schedulers.pbs import PbsDescriptor, header, logs, options
from hpcgen.spec.arrays import Array
from hpcgen.spec.site import Site

_SHAPE: set[Role] = {"nodes", "tasks", "cpus", "gpus"}
# Of two -v lines PBS keeps only the last, so they become one.
_JOINED = ("-v", "-W depend")


class Pbs(PbsDescriptor, Scheduler):
    option_roles = {
        "-l ncpus": "cpus",
        "-l ngpus": "gpus",
        "-l mpiprocs": "tasks",
        "-l procs": "tasks",
        "-J": "array",
        "-o": "output",
        "-e": "error",
    }
    same_as = {"-l nodes": "-l select"}

    directives = staticmethod(header.directives)
    split = staticmethod(options.split)
    spell = staticmethod(options.spell)
    canonical = staticmethod(options.canonical)
    log_pattern = staticmethod(logs.pattern_for)
    logs_in = staticmethod(logs.logs_in)

    def roles(self, directive: Directive) -> set[Role]:
        return {*_SHAPE} if directive.option in ("-l select", "-l nodes") else super().roles(directive)

    def override(self, header: list[Directive], raws: list[Directive], report: Report) -> list[Directive]:
        # With the streams joined, PBS would ignore a log for errors.
        if any(raw.option == "-e" for raw in raws):
            header = [old for old in header if old != Directive("-j", "oe")]
        return super().override(header, raws, report)

    def merge(self, rivals: list[Directive], report: Report) -> Directive:
        if rivals[-1].option not in _JOINED:
            return rivals[-1]
        return rivals[-1]._replace(value=",".join(rival.value or "" for rival in rivals))

    def keeps(self, header: Sequence[Directive], wanted: Directive) -> bool:
        if wanted.option not in _JOINED:
            return super().keeps(header, wanted)
        return any(each.option == wanted.option and f",{wanted.value}," in f",{each.value}," for each in header)

    def check_raw(self, header: list[Directive], raws: list[Directive], site: Site, report: Report) -> None:
        from hpcgen.schedulers.pbs.manual import MANUAL  # which most jobs do not need

        MANUAL.check_raw(header, raws, report)
        for raw in (raw for raw in raws if raw.option in ("-o", "-e") and logs.own_logs(header)):
            message = f"the script opens this job's log itself, so {raw.option} would get nothing"
            report.error("conflict", raw.key, message, "Use `output` and `error`.")

    def settle_header(self, plan: Plan, report: Report) -> Plan:
        place = next((each for each in plan.directives if each.option == "-l place"), None)
        is_spread = (
            "scatter" in (place.value or "").split(":")
            if place
            else "-l place" not in map(self.canonical, plan.job.omit)
        )
        if plan.request.nodes > 1 and "nodes" not in plan.raw_roles and not is_spread:
            message = "without `place=scatter`, PBS may put the job's nodes on one host"
            report.error("conflict", place.key if place else "omit", message, "Write it like `-l place=scatter:excl`.")
        return plan

    def binds(self, launcher: str) -> bool:
        return launcher in self.launchers

    def numbered(self, plan: Plan) -> Array:
        array = super().numbered(plan)
        return Array((range(array.size),)) if array.spans[1:] else array

    def script_values(self, plan: Plan) -> dict[str, Any]:
        own = {role: _at_run_time(log.value or "") for role, log in logs.own_logs(plan.directives).items()}
        array, after = plan.array, plan.job.after
        return {
            "indices": array.spans if array and array.spans[1:] else (),
            "output": own.get("output"),
            "error": own.get("error"),
            "log_folders": list(dict.fromkeys(filter(None, map(os.path.dirname, own.values())))),
            "walltime": plan.job.checkpoint and plan.request.walltime,
            "succeeded": [id.job for id in after.ok],
            "paired": [
                (id.job.replace("[]", "").partition("."), dict(plan.awaited_arrays).get(id.job, array))
                for id in after.each
            ],
            "failed": [id.job for id in after.failed if header.is_array(id.job)],
        }


def _at_run_time(log: str) -> str:
    """The path as a job's keys would write it, with variables in place of the patterns."""
    return logs.filled(re.sub("^~", "./~", log.replace("$", "$$")), "${HPCGEN_JOB_ID-}", "${PBS_ARRAY_INDEX-}")


SCHEDULER = Pbs()
