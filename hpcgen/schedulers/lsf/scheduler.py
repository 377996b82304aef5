"""What LSF offers to the rest of hpcgen."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from hpcgen.errors import BadValue, Report
from hpcgen.model import Code, Counts, Directive, Plan, Role, Scheduler
from hpcgen.results import EVERYONE, GROUP, readers
from hpcgen.schedulers.common import file_stem
from hpcgen.schedulers.lsf import LsfDescriptor, gpus, header, options, requirements
from hpcgen.shell import quoting
from hpcgen.spec.job import Job
from hpcgen.spec.site import Site

_ROLES: dict[str, Role] = {
    "-n": "tasks",
    "-nnodes": "nodes",
    "-gpu": "gpus",
    "-cwd": "workdir",
    "-o": "output",
    "-oo": "output",
    "-e": "error",
    "-eo": "error",
}
_LOG_OPTIONS = ("-o", "-oo", "-e", "-eo")


class Lsf(LsfDescriptor, Scheduler):
    hydra_bootstrap = "lsf"
    remote_shell: str | None = "blaunch"
    node_name = '"$1"'

    option_roles = _ROLES
    same_as = {"-oo": "-o", "-eo": "-e", "-Ne": "-N", "-rn": "-r"}
    repeatable = frozenset({"-f", "-data", "-ext"})

    directives = staticmethod(header.directives)
    split = staticmethod(options.split)
    spell = staticmethod(options.spell)

    def log_pattern(self, token: str, name: str, in_array: bool) -> str:
        # Array elements share LSF's job id, while Slurm's %j tells them apart.
        job = "%J_%I" if in_array else "%J"
        ours = {"%j": job, "%J": "%J", "%A": "%J", "%a": "%I", "%I": "%I", "%%": "%", "%": "%"}
        if token == "%x":
            return file_stem(name)
        if token not in ours:
            raise BadValue(f"LSF has nothing like `{token}`", "Use %j, %J, %A, %a, %I or %x.")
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

    def names_hosts(self, site: Site) -> bool:
        return bool(site.settings.mpi_hosts)

    def binds(self, launcher: str) -> bool:
        return True

    def gives_whole_nodes(self, site: Site) -> bool:
        return not self.starts_on_node(site)

    def starts_on_node(self, site: Site) -> bool:
        return bool(site.settings.allocation == "slots")

    def prologue(self, plan: Plan) -> Code:
        lines, parts = ["hpcgen_read_allocation"], ["lsf"]
        if not self.starts_on_node(plan.site):
            lines += ["# The first host is a launch node.", 'hpcgen_hosts=("${hpcgen_hosts[@]:1}")']
        if plan.in_array:
            shifted = "$((LSB_JOBINDEX - 1)) # LSF counts from 1"
            lines.append(f"export HPCGEN_INDEX={shifted if header.index_shift(plan) else '$LSB_JOBINDEX'}")
        if plan.uses_mps and gpus.syntax(plan.site.lsf) == "legacy":
            lines.append(
                "# This LSF sets the MPS variable instead of a GPU list, so a list can only be the submitter's."
            )
            lines.append("[[ -z ${CUDA_MPS_PIPE_DIRECTORY-} ]] || unset CUDA_VISIBLE_DEVICES")
        logs = _prepare_logs(plan)
        lines += logs.lines
        parts += logs.parts
        if plan.job.checkpoint:
            parts.append("lsf_requeue")
            lines.append("hpcgen_count_restarts")
            if plan.job.checkpoint.requeue:
                paths = [_at_run_time(path) for path in (plan.output, plan.error or plan.output)]
                lines.append(f"hpcgen_append_to {' '.join(paths)}")
        return Code(tuple(lines), tuple(parts))

    def given_mps(self, plan: Plan) -> Code:
        # Sites that allocate whole nodes start the daemon in its default place, and name none.
        named = plan.uses_mps and self.starts_on_node(plan.site)
        return Code(("hpcgen_number_mps_gpus",), ("lsf_mps",)) if named else Code()

    def on_each_node(self, plan: Plan, counts: Counts, function: str, *options: str) -> Code:
        words = ["hpcgen_blaunch", function, quoting.quote(plan.program("blaunch")), *options]
        return Code((quoting.statement(words),), ("lsf_blaunch", "functions", "each", "processes"))

    def warning_signal(self, job: Job) -> str:
        return header.WARNING_SIGNAL


def _keep_gpu_variables(earlier: str, later: str) -> str:
    """The later value of -env, with what the GPU request has put into the earlier."""
    if "LSB_START_JOB_MPS" in earlier and "LSB_START_JOB_MPS" not in later:
        return f"{later},LSB_START_JOB_MPS=Y"
    if "~CUDA" in earlier and re.match(r"all\b(?!.*CUDA_VISIBLE)", later):
        return f"{later},~CUDA_VISIBLE_DEVICES"
    return later


def _prepare_logs(plan: Plan) -> Code:
    """LSF writes the logs when the job ends, so the script can still make their folders and say who may read them."""
    logs = {found.option[1]: found.value or "" for found in plan.directives if found.option in _LOG_OPTIONS}
    folders = dict.fromkeys(os.path.dirname(path) for path in logs.values() if "/" in path and path != os.devnull)
    lines, parts = [], []
    if folders:
        words = " ".join(map(_at_run_time, folders))
        lines.append(f"[[ -z ${{LSB_JOBID-}} ]] || mkdir -p -- {words} # or LSF would drop the log")
    files = [path for path in plan.sources if os.path.isfile(path)]
    if files and "o" in logs and (allowed := readers(files, Path(logs["o"]).parent)) != EVERYONE:
        lines.append(f"hpcgen_close_log {'o' if allowed & GROUP else 'go'} {_at_run_time(logs['o'])}")
        parts.append("lsf_private")
    return Code(tuple(lines), tuple(parts))


def _at_run_time(log: str) -> str:
    text = log.replace("$", "$$").replace("%J", "${LSB_JOBID-}").replace("%I", "${LSB_JOBINDEX-}")
    return quoting.quote_expanding(text)


SCHEDULER = Lsf()
