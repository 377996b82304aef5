"""What LSF offers to the rest of hpcgen."""

import functools
import os
import re
from pathlib import Path
from typing import Any

from hpcgen.errors import BadValue, Report
from hpcgen.model import Directive, Plan, Role, Scheduler
from hpcgen.names import file_stem
from hpcgen.results import EVERYONE, GROUP, readers
from hpcgen.schedulers.lsf import LsfDescriptor, gpus, header, options, releases, requirements
from hpcgen.spec.arrays import Array
from hpcgen.spec.site import Site

_LOG_OPTIONS: dict[str, Role] = {"-o": "output", "-oo": "output", "-e": "error", "-eo": "error"}


class Lsf(LsfDescriptor, Scheduler):
    option_roles = {"-n": "tasks", "-nnodes": "nodes", "-gpu": "gpus", "-cwd": "workdir", **_LOG_OPTIONS}
    same_as = {"-oo": "-o", "-eo": "-e", "-Ne": "-N", "-rn": "-r"}
    repeatable = frozenset({"-f", "-data", "-ext", "-extsched"})

    directives = staticmethod(header.directives)
    split = staticmethod(options.split)
    spell = staticmethod(options.spell)

    def log_pattern(self, token: str, plan: Plan, in_array: bool) -> str:
        if token == "%u":  # LSF has no pattern for it
            return plan.user
        # Array elements share LSF's job id, while Slurm's %j tells them apart.
        job = "%J_%I" if in_array else "%J"
        ours = {"%j": job, "%J": "%J", "%A": "%J", "%a": "%I", "%I": "%I", "%%": "%", "%": "%"}
        ours["%x"] = file_stem(plan.name)
        if token not in ours:
            raise BadValue(f"LSF has nothing like `{token}`", "Use %j, %J, %A, %a, %I, %u or %x.")
        return ours[token]

    def roles(self, directive: Directive) -> set[Role]:
        if directive.option == "-J" and "[" in (directive.value or ""):
            return {"array"}
        if directive.option != "-R":
            return super().roles(directive)
        text = directive.value or ""
        found: dict[Role, object] = {
            "nodes": requirements.is_compound(text) or re.search(r"span\s*\[", text),
            "cpus": re.search(r"affinity\s*\[", text),
            "gpus": re.search(r"rusage\s*\[[^\]]*ngpus", text),
        }
        return {role for role, present in found.items() if present}

    def merge(self, rivals: list[Directive], report: Report) -> Directive:
        raw, values = rivals[-1], [rival.value or "" for rival in rivals]
        if raw.option == "-R":
            return requirements.merge(rivals, report)
        if raw.option == "-env":
            return raw._replace(value=functools.reduce(_keep_gpu_variables, values))
        if raw.option == "-alloc_flags":
            return raw._replace(value=" ".join(dict.fromkeys(" ".join(values).split())))
        return raw

    def check_raw(self, header: list[Directive], raws: list[Directive], site: Site, report: Report) -> None:
        from hpcgen.schedulers.lsf.manual import MANUAL  # which most jobs do not need

        MANUAL.check_raw(header, raws, report)
        for place, problem in releases.too_new(raws, site.settings):
            report.error("unsupported", raws[place].key, str(problem), problem.remedy)

    def binds(self, launcher: str) -> bool:
        return True

    def starts_on_node(self, site: Site) -> bool:
        return bool(site.settings.allocation == "slots")

    def numbered(self, plan: Plan) -> Array:
        return super().numbered(plan).shifted(header.index_shift(plan))

    def script_values(self, plan: Plan) -> dict[str, Any]:
        logs = {found.option[1]: found.value or "" for found in plan.directives if found.option in _LOG_OPTIONS}
        folders = dict.fromkeys(os.path.dirname(path) for path in logs.values() if "/" in path and path != os.devnull)
        files = [path for path in plan.sources if os.path.isfile(path)]
        allowed = readers(files, Path(logs["o"]).parent) if files and "o" in logs else EVERYONE
        return {
            "shifts_index": plan.in_array and header.index_shift(plan),
            "legacy_mps": plan.uses_mps and gpus.syntax(plan.settings) == "legacy",
            "log_folders": list(map(_at_run_time, folders)),
            "private_log": allowed != EVERYONE and _at_run_time(logs["o"]),
            "group_may_read": allowed & GROUP,
            "output": plan.job.checkpoint and _at_run_time(plan.output),
            "error": plan.job.checkpoint and _at_run_time(plan.error or plan.output),
        }


def _keep_gpu_variables(earlier: str, later: str) -> str:
    """The later value of -env, with what the GPU request has put into the earlier."""
    if "LSB_START_JOB_MPS" in earlier and "LSB_START_JOB_MPS" not in later:
        return f"{later},LSB_START_JOB_MPS=Y"
    withheld = re.findall(r"~(\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL)", earlier) if re.match(r"all\b", later) else []
    return ",~".join([later, *(name for name in withheld if name not in later)])


def _at_run_time(log: str) -> str:
    """The path as a job's keys would write it, with variables in place of LSF's patterns."""
    return log.replace("$", "$$").replace("%J", "${LSB_JOBID-}").replace("%I", "${LSB_JOBINDEX-}")


SCHEDULER = Lsf()
