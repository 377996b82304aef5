"""Logs in a folder whose name Slurm would read as a pattern.

sbatch puts the job's folder before a relative log name, and the node then expands the whole path.
"""

import os
import re

from hpcgen.errors import Report
from hpcgen.model import Directive, Plan
from hpcgen.names import known_patterns

_STREAMS = ("--output", "--error", "--input")
_SPECIAL = re.compile(r"[%\\]")


def escape_folder(plan: Plan, report: Report) -> Plan:
    folder = _job_folder(plan)
    if not _SPECIAL.search(folder):
        return plan
    header = []
    for directive in plan.directives:
        if directive.option not in _STREAMS or os.path.isabs(directive.value or "/"):
            header.append(directive)
        elif "\\" not in folder:
            header.append(directive._replace(value=f"{folder.replace('%', '%%')}/{directive.value}"))
        elif directive.key == "output" and not plan.job.output:
            # Only the log that Slurm names itself is expanded apart from its folder.
            plan = plan._replace(output="slurm-%A_%a.out" if plan.in_array else "slurm-%j.out")
            report.note("log-name", "output", f"in a folder with a backslash in its path, the log is {plan.output}")
        else:
            header.append(_without_patterns(directive, folder, plan, report))
    return plan._replace(directives=tuple(header))


def _job_folder(plan: Plan) -> str:
    stated = next((found.value or "" for found in plan.directives if found.option == "--chdir"), "")
    if plan.detached:
        return stated
    try:
        return os.path.abspath(stated)
    except FileNotFoundError:  # this folder has been removed, so the job will be submitted from another
        return ""


def _without_patterns(directive: Directive, folder: str, plan: Plan, report: Report) -> Directive:
    """A backslash is written as two, and turns every pattern off."""
    known = known_patterns(directive.value or "", plan.name)
    tokens = re.findall(r"%[0-9]*[A-Za-z%]", directive.value or "")
    if unknown := [token for token in tokens if token not in known]:
        message = f"Slurm does not fill in {unknown[0]} in a folder with a backslash in its path, as {folder} has"
        report.error(
            "log-name", directive.key, message, "Name a log outside it, or one without patterns, or rename the folder."
        )
    path = re.sub("%[xu%]", lambda token: known[token[0]], directive.value or "")
    return directive._replace(value=f"{folder}/{path}".replace("\\", "\\\\"))
