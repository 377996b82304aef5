"""Log paths, from any scheduler's patterns to the target's."""

import contextlib
import errno
import os
import re
from typing import Any

from hpcgen.errors import BadValue, Report
from hpcgen.model import Plan
from hpcgen.names import file_stem, known_patterns
from hpcgen.resolve.header import raw_directives

# LSF's limit, which is one less than Linux's.
MAX_PATH_BYTES = 4094

TOKEN = re.compile(r"%(?:[0-9]*[A-Za-z]|%)?")
_OF_FARM = {"a": "farm", "I": "farm", "A": "%j"}
_SOURCE_SUFFIXES = (".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".c", ".cpp", ".cu", ".f90", ".jl", ".r")


def with_logs(plan: Plan, report: Report) -> Plan:
    name = file_stem(plan.name)
    stem = f"{name}-{'%A_%a' if plan.array else '%j'}"
    paths = {"output": plan.job.output or ""} | ({"error": plan.job.error} if plan.job.error else {})
    logs: dict[str, Any] = {}
    of_members: dict[str, Any] = {}
    for key, path in paths.items():
        if plan.farm:
            of_members[key] = _of_member(plan, key, _file_in(path, f"{name}-%A_%a.{key[:3]}"), report)
            path = TOKEN.sub(lambda token: _OF_FARM.get(token[0][-1], token[0]), path)
        logs[key] = _translate(plan, key, _file_in(path, f"{stem}.{key[:3]}"), report)
    if plan.job.rank_logs:
        logs["rank_log"] = _of_rank(plan, report)
    return plan._replace(**logs, farm=plan.farm and plan.farm._replace(**of_members))


def _of_rank(plan: Plan, report: Report) -> str:
    """Next to the job's own log."""
    output = plan.job.output if plan.job.output and not plan.job.output.startswith("/dev/") else ""
    path = _file_in(output, f"{file_stem(plan.name)}-%j.out")
    stem, suffix = os.path.splitext(_of_member(plan, "output", path, report))
    return f"{'' if os.path.isabs(stem) else '${HPCGEN_SUBMIT_DIR}/'}{stem}.rank${{HPCGEN_RANK}}{suffix}"


def _of_member(plan: Plan, key: str, path: str, report: Report) -> str:
    """Members run at the same time, so a name that has no index gets one."""
    job, index = "${HPCGEN_JOB_ID}", "${HPCGEN_INDEX}"
    values = {"%j": f"{job}_{index}", "%J": job, "%A": job, "%a": index, "%I": index, "%%": "%", "%": "%"}
    values |= {} if plan.elements else {"%j": job, "%a": "0", "%I": "0"}
    values |= {"%x": file_stem(plan.name), "%u": plan.user.replace("$", "$$") if "%u" in path else ""}
    tokens = TOKEN.findall(path)
    if unknown := [token for token in tokens if token not in values]:
        message = f"the script names this log itself, and has nothing like `{unknown[0]}`"
        report.error("log-name", key, message, "Use %j, %J, %A, %a, %I, %u or %x.")
    if plan.elements and not {"%j", "%a", "%I"} & {*tokens} and not path.startswith("/dev/"):
        path = "_%a".join(os.path.splitext(path))
    return TOKEN.sub(lambda token: values.get(token[0], ""), path.replace("$", "$$"))


def _file_in(path: str, default: str) -> str:
    """Given a folder, a scheduler may have array elements share a file in it, or fail the job."""
    return path + default if not path or path.endswith("/") else path


def as_far_as_known(pattern: str, name: str, instead: str | None = None) -> str:
    """A log's path before the job has an id. A pattern that needs one stays, or becomes `instead`."""
    known = known_patterns(pattern, name)
    return TOKEN.sub(lambda token: known.get(token[0], instead or token[0]), pattern)


def fixed_folder(pattern: str, name: str) -> str:
    return os.path.dirname(as_far_as_known(pattern, name, "\0").partition("\0")[0])


def _is_missing(folder: str) -> bool:
    """As opposed to one that could not be made, such as one below a file."""
    try:
        os.lstat(folder)
    except OSError as error:
        return error.errno not in (errno.ENOTDIR, errno.ENAMETOOLONG)
    return False


def _is_a_source(plan: Plan, path: str) -> bool:
    """Whether text at its end would spoil the file."""
    if not os.path.isfile(path):
        return False
    if path.lower().endswith(_SOURCE_SUFFIXES):
        return True
    if any(os.path.exists(source) and os.path.samefile(path, source) for source in plan.sources):
        return True
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(4096)
        # A log may have NUL bytes after a crash, but does not start with them.
        return start.startswith(b"#!") or b"\0" in start.lstrip(b"\0")[:64]
    return False


def _translate(plan: Plan, key: str, path: str, report: Report) -> str:
    if max(len(path), len(plan.name) * ("%x" in path)) > MAX_PATH_BYTES:
        report.error("log-name", key, f"the log's path is past the limit of {MAX_PATH_BYTES} bytes", "Shorten it.")
        return os.devnull
    # A raw directive can make an array too.
    raws = raw_directives(plan.scheduler, plan.job.directives, "", Report()) if plan.job.directives else ()
    in_array = bool(plan.array) or any("array" in plan.scheduler.roles(raw) for raw in raws)
    try:
        translated = TOKEN.sub(lambda token: plan.scheduler.log_pattern(token[0], plan, in_array), path)
    except BadValue as problem:
        report.error("log-name", key, str(problem), problem.remedy)
        return path
    if not getattr(plan.job, key):
        return translated
    here = "" if plan.detached else as_far_as_known(path, plan.name)
    if live := re.search(r"^~|\$[A-Za-z_{(]\w*\}?", path):
        remedy = "Write the path out, or relative to where you submit. %j is the job id and %u the user."
        report.error("unexpanded", key, f"the scheduler opens the log, and would not expand `{live[0]}`", remedy)
    elif os.path.isdir(here):
        report.error("log-file", key, f"{path} is a folder", f"Write `{path}/` for a log in it.")
    elif _is_a_source(plan, here):
        report.error(
            "log-file", key, f"the log would be written into {path}, which is a program or an input", "Name another."
        )
    elif re.search("%%[JI]", path) and "%%" not in translated:
        report.error("log-name", key, f"{plan.scheduler.title} cannot write a literal %J or %I", "Choose another name.")
    elif re.search("%[0-9]*[A-Za-tvwyz]", os.path.dirname(translated).replace("%%", "")):
        message = f"the folder {os.path.dirname(path)} cannot be made before the job has its id, so the log may be lost"
        report.note("log-folder", key, message, "Keep patterns to the file's name.", kind="patterned folder")
    elif here and (folder := fixed_folder(translated, plan.name)) and _is_missing(folder):
        message = f"the folder {folder} does not exist here, and without it the log may be lost"
        remedy = "`hpcgen submit` makes it; before a pipe, make it yourself."
        report.note("log-folder", key, message, remedy, kind="missing folder", mended_by_submit=True)
    if plan.array and plan.array.size > 1 and path != os.devnull and not re.search(r"%[0-9]*[aIj]", path):
        report.note("shared-log", key, "every array element writes to this one file", "Add %a to its name.")
    return translated
