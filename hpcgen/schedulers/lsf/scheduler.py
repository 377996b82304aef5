"""What LSF offers to the rest of hpcgen."""

from __future__ import annotations

import os
import re
from pathlib import Path

from hpcgen.errors import BadValue, Report
from hpcgen.model import Code, Counts, Directive, Plan, Role
from hpcgen.results import EVERYONE, GROUP, readers
from hpcgen.schedulers.common import file_stem, note_local_filters, replace
from hpcgen.schedulers.lsf import gpus, header, options, requirements
from hpcgen.shell import quoting
from hpcgen.spec.job import Job
from hpcgen.spec.site import HeaderRules, Site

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
_SAME_AS = {"-oo": "-o", "-eo": "-e", "-Ne": "-N", "-rn": "-r"}
_LOG_OPTIONS = ("-o", "-oo", "-e", "-eo")
_REPEATABLE = frozenset({"-f", "-data", "-ext"})


class Lsf:
    name = "lsf"
    title = "LSF"
    submit_hint = "bsub < FILE"
    launchers = frozenset({"blaunch", "jsrun"})
    hydra_bootstrap = "lsf"
    remote_shell: str | None = "blaunch"
    starts_mps = True
    allocates = True
    first_index = 1
    variables = re.compile(r"LS[BF]_\w+|LS_SUBCWD")
    node_name = '"$1"'

    directives = staticmethod(header.directives)
    split = staticmethod(options.split)
    spell = staticmethod(options.spell)

    def adapt(self, job: Job, site: Site, report: Report) -> Job:
        note_local_filters(job, report)
        return job

    def header_rules(self, site: Site) -> HeaderRules:
        return site.lsf

    def log_pattern(self, token: str, name: str, in_array: bool) -> str:
        # Array elements share LSF's job id, while Slurm's %j tells them apart.
        ours = {
            "%j": "%J_%I" if in_array else "%J",
            "%J": "%J",
            "%A": "%J",
            "%a": "%I",
            "%I": "%I",
            "%%": "%",
            "%": "%",
        }
        if token == "%x":
            return file_stem(name)
        if token not in ours:
            raise BadValue(f"LSF has nothing like `{token}`", "Use %j, %J, %A, %a, %I or %x.")
        return ours[token]

    def canonical(self, option: str) -> str:
        return option

    def roles(self, directive: Directive) -> set[Role]:
        if directive.option == "-J" and "[" in (directive.value or ""):
            return {"array"}
        if directive.option != "-R":
            return {_ROLES[directive.option]} if directive.option in _ROLES else set()
        text = directive.value or ""
        found: dict[Role, object] = {
            "nodes": requirements.is_compound(text) or re.search(r"span\s*\[", text),
            "cpus": re.search(r"affinity\s*\[", text),
            "gpus": re.search(r"rusage\s*\[[^\]]*ngpus", text),
        }
        return {role for role, present in found.items() if present}

    def override(self, header: list[Directive], raw: Directive) -> list[Directive]:
        if raw.option in _REPEATABLE:
            return [*header, raw]
        earlier = next((old.value for old in header if old.option == raw.option), None) or ""
        if raw.option == "-R" and raw.value and not requirements.is_compound(raw.value + earlier):
            raw = raw._replace(value=requirements.join(requirements.sections(f"{earlier} {raw.value}")))
        elif raw.option == "-R" and requirements.is_compound(earlier):
            raise BadValue("a requirement with braces cannot be merged with another", "Write the whole of it in one.")
        elif raw.option == "-env" and "LSB_START_JOB_MPS" in earlier and "LSB_START_JOB_MPS" not in (raw.value or ""):
            raw = raw._replace(value=f"{raw.value},LSB_START_JOB_MPS=Y")
        elif raw.option == "-env" and "~CUDA" in earlier and re.match(r"all\b(?!.*CUDA_VISIBLE)", raw.value or ""):
            raw = raw._replace(value=f"{raw.value},~CUDA_VISIBLE_DEVICES")
        elif raw.option == "-alloc_flags":
            raw = raw._replace(value=" ".join(dict.fromkeys(f"{earlier} {raw.value}".split())))
        family = _SAME_AS.get(raw.option, raw.option)
        return replace(header, raw, lambda old: _SAME_AS.get(old.option, old.option) == family)

    def cluster(self, plan: Plan) -> str | None:
        return None

    def names_hosts(self, site: Site) -> bool:
        return site.lsf.mpi_hosts

    def binds(self, launcher: str) -> bool:
        return True

    def gives_whole_nodes(self, site: Site) -> bool:
        return site.lsf.allocation == "nodes"

    def starts_on_node(self, site: Site) -> bool:
        return site.lsf.allocation == "slots"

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
