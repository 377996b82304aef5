"""Who writes a job's logs. PBS has no pattern for a job's id, so the script itself opens a log whose name has one."""

import binascii
import os
import re
from collections.abc import Iterable, Mapping

from hpcgen.errors import BadValue
from hpcgen.model import Directive, Plan, Role
from hpcgen.names import file_stem

INDEX = "^array_index^"
VARIABLES: Mapping[Role, str] = {"output": "hpcgen_output", "error": "hpcgen_error"}
"""The job's variables that tell `hpcgen logs` where the script writes."""

CONTINUES = "hpcgen_continues"
"""The variable of a job that may submit itself again. In the new job it holds FIRST_JOB:RESTARTS:REQUEUES."""

# Printable ASCII with no colon. A directive cannot end in a space or a backslash.
_QSUB_TAKES = re.compile(r"[ -9;-~]+(?<![ \\])")
_OPTIONS: Mapping[Role, str] = {"output": "-o", "error": "-e"}
_TOKEN = re.compile("%[%Aa]")


def pattern_for(token: str, plan: Plan, in_array: bool) -> str:
    """A plan's logs have only %A for the job's number, %a for PBS's index, and %%."""
    if token in ("%u", "%x"):
        return plan.user.replace("%", "%%") if token == "%u" else file_stem(plan.name)
    index = "%a" if in_array else "0"
    ours = {
        "%j": "%A_%a" if in_array else "%A",
        "%J": "%A",
        "%A": "%A",
        "%a": index,
        "%I": index,
        "%%": "%%",
        "%": "%%",
    }
    if token not in ours:
        raise BadValue(f"PBS has nothing like `{token}`", "Use %j, %J, %A, %a, %I, %u or %x.")
    return ours[token]


def filled(pattern: str, number: str, index: str) -> str:
    return _TOKEN.sub(lambda token: {"%%": "%", "%A": number, "%a": index}[token[0]], pattern)


def directives(plan: Plan) -> list[Directive]:
    job = plan.job
    paths: dict[Role, str] = {"output": plan.output}
    if plan.error and plan.error != plan.output:
        paths["error"] = plan.error
    joined = [Directive("-j", "oe")]
    # Without this, a log comes only when the job has ended, and replaces the file.
    live = [Directive("-k", "doe")]
    requeues = job.checkpoint and job.checkpoint.requeue  # as a new job, which must go on with the first one's log
    if not (job.output or job.error or requeues):
        return joined + live
    native = {role: filled(path.replace("^", "\0"), "\0", INDEX) for role, path in paths.items()}
    if not requeues and all(map(_QSUB_TAKES.fullmatch, native.values())):
        named = [Directive(_OPTIONS[role], path, role) for role, path in native.items()]
        return named + joined * (len(named) == 1) + live
    told = [f"{VARIABLES[role]}={_encoded(path)}" for role, path in paths.items()]
    told += [f"{CONTINUES}=none"] * bool(requeues)
    return [Directive("-o", os.devnull), *joined, Directive("-v", ",".join(told), "output")]


def _encoded(path: str) -> str:
    """As quoted-printable, since qsub splits and unquotes a variable's value in ways of its own."""
    return re.sub(rb"[^\w/.%+@-]", lambda byte: b"=%02X" % byte[0][0], os.fsencode(path)).decode()


def decoded(value: str) -> str:
    return os.fsdecode(binascii.a2b_qp(os.fsencode(value)))


def own_logs(header: Iterable[Directive]) -> dict[Role, Directive]:
    """Those that the script opens, each with its pattern as the value."""
    values = ",".join(directive.value or "" for directive in header if directive.option == "-v")
    told = dict(item.partition("=")[::2] for item in values.split(","))
    return {role: Directive("-v", decoded(told[name]), role) for role, name in VARIABLES.items() if name in told}


def logs_in(header: Iterable[Directive]) -> dict[Role, Directive]:
    header = list(header)
    native = {
        role: directive._replace(value=(directive.value or "").replace("%", "%%").replace(INDEX, "%a"))
        for directive in header
        for role, option in _OPTIONS.items()
        if directive.option == option
    }
    return native | own_logs(header)
