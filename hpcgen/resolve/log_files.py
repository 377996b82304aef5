"""Logs that could not be opened. A scheduler takes such a job, and later fails it or drops its output."""

import os
import re

from hpcgen.errors import BadValue, Report
from hpcgen.model import Plan, Role
from hpcgen.names import known_patterns
from hpcgen.resolve.logs import MAX_PATH_BYTES, TOKEN, as_far_as_known, fixed_folder

MAX_NAME_BYTES = 255
# LSF's job ids reach 2147483646, and Slurm pads a number to ten digits at most.
_WIDEST_NUMBER = 10
_KEYS: tuple[Role, ...] = ("output", "error")


def check_log_files(plan: Plan, report: Report, force: bool) -> None:
    """Of the final header, since a raw directive may name a log too, or the folder that it is relative to."""
    if not (plan.job.output or plan.job.error or plan.raw_roles):
        return
    stated = {role: directive for directive in plan.directives for role in plan.scheduler.roles(directive)}
    stated |= plan.scheduler.logs_in(plan.directives)
    base = (stated["workdir"].value or "") if "workdir" in stated else ""
    for key in _KEYS:
        directive = stated.get(key)
        if not directive or not (getattr(plan.job, key) or key in plan.raw_roles) or report.refuses(directive.key):
            continue
        pattern = os.path.join(base, directive.value or "")
        with report.at("log-name", directive.key):
            # The indices that the scheduler sees may be one higher.
            require_short(pattern, plan.name, plan.array.last + 1 if plan.array else None)
            if not plan.detached and (obstacle := _obstacle(pattern, plan.name)):
                say = report.note if force else report.error
                say(
                    "log-file",
                    directive.key,
                    obstacle,
                    "Name another place. If the job's node sees it otherwise, use --force.",
                )


def require_short(pattern: str, name: str, last_index: int | None) -> None:
    """Raises `BadValue` if a log's path is too long once its patterns are filled in."""
    known = known_patterns(pattern, name)
    if last_index is not None:
        known |= dict.fromkeys(("%a", "%I"), str(last_index))

    def fill(token: re.Match[str]) -> str:
        return known.get(token[0], "0" * _WIDEST_NUMBER)[: MAX_PATH_BYTES + 1]

    # What is cut off could only make it longer still.
    path = os.fsencode(TOKEN.sub(fill, pattern[: 2 * MAX_PATH_BYTES]))
    filled = "with its patterns filled in, " * ("%" in pattern)
    remedy = "Shorten it, or the job's name." if "%x" in pattern else "Shorten it."
    if (longest := max(map(len, path.split(b"/")))) > MAX_NAME_BYTES:
        message = f"{filled}the log's path has a name of {longest} bytes, and a file system takes {MAX_NAME_BYTES}"
        raise BadValue(message, remedy)
    if len(os.path.join(os.getcwdb(), path)) > MAX_PATH_BYTES:
        raise BadValue(f"{filled}the log's whole path is past the limit of {MAX_PATH_BYTES} bytes", remedy)


def _obstacle(pattern: str, name: str) -> str | None:
    """A folder that is only missing is none: `submit` makes it, and the script may be for another machine."""
    path = as_far_as_known(pattern, name)
    if os.path.dirname(path) in ("/dev", "/dev/fd"):
        return None
    if "%" not in path and os.path.exists(path):
        return None if os.access(path, os.W_OK) else f"you cannot write to {path}"
    folder = nearest = fixed_folder(pattern, name) or os.curdir
    while not os.path.lexists(nearest) and nearest != os.curdir:
        nearest = os.path.dirname(nearest) or os.curdir
    if not os.path.isdir(nearest):
        kind = "a file" if os.path.exists(nearest) else "a link to nothing"
        return f"cannot make the log's folder, since {nearest} is {kind}"
    # The kernel's own folders take no files, whatever `access` tells root.
    is_closed = not os.access(nearest, os.W_OK | os.X_OK) or re.match("/(?:proc|sys)(?:/|$)", nearest)
    if is_closed and (nearest == folder or not os.path.isabs(folder)):
        return f"you cannot write to the folder {os.path.abspath(nearest)}, so the log would be lost"
    return None
