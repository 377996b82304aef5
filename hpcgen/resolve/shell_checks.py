"""Faults in the user's shell that would otherwise show only after the wait in the queue."""

import re
from typing import Literal

from hpcgen.errors import Diagnostic, Origin, Report
from hpcgen.model import Plan
from hpcgen.resolve.habits import check_habits
from hpcgen.resolve.launch_checks import check_launches
from hpcgen.resolve.shell_text import (
    PORTABLE_VARIABLES,
    SCHEDULER_VARIABLE,
    bash_complaint,
    has_own_launch,
    other_shell,
)
from hpcgen.shell import quoting
from hpcgen.shell.calls import starters_of
from hpcgen.shell.scanner import scan
from hpcgen.spec.job import Job


def check_shell(plan: Plan, report: Report, force: bool) -> None:
    job, guesses = plan.job, Report(report.file, report.origins)
    command = job.command if isinstance(job.command, str) else ""
    keys = {"init": job.init, "setup": job.setup, "command": command, "script": job.script, "cleanup": job.cleanup}
    keys |= job.hooks | {
        "container.setup": job.container.setup,
        "checkpoint.run": job.checkpoint.run if job.checkpoint else "",
    }
    keys = {key: code for key, code in keys.items() if code}
    for key, code in keys.items():
        if not (key in ("command", "script") and other_shell(job)):
            _check_syntax(key, code, report, lenient=key == "script" and not job.strict)
    if plan.site.setup:
        site_report = Report(plan.profile.files[0], plan.profile.document.origins)
        _check_syntax("setup", plan.site.setup, site_report, lenient=False)
        report.extend(site_report.diagnostics)
    # Quoted text counts, since a rank's shell may expand it.
    texts = {key: scan(code).code for key, code in keys.items() if "$" in code or "getopts" in code}
    uses_arguments = any(re.search(r"\$\{?[@*1-9]|getopts", code) for code in texts.values())
    texts |= {f"env.{name}": value for name, value in job.env.items() if value and "$" in value}
    for key, code in texts.items():
        _check_variables(plan, key, code, report)
    if plan.arguments and not (uses_arguments or other_shell(job) or isinstance(job.command, tuple)):
        report.note(
            "ignored-key", "script" if job.script else "command", "nothing uses the arguments after `--`", 'Add "$@".'
        )
    check_launches(plan, keys, guesses)
    _check_starters(job, guesses)
    check_habits(plan, keys, guesses)
    # These read shell by patterns, which can be wrong, so there must be a way past them.
    for found in guesses.diagnostics:
        if found.severity == "error" and force:
            found = found._replace(severity="note", message=f"{found.message} (forced)")
        elif found.severity == "error":
            found = found._replace(remedy=f"{found.remedy}\nIf it is as you mean it, use --force.")
        report.extend([found])


def _check_starters(job: Job, report: Report) -> None:
    if "launch" not in job.script or other_shell(job) or has_own_launch(job.script):
        return
    if starter := next(starters_of(scan(job.script), "launch"), None):
        message = f"`{starter.text}` starts programs, and `launch` is a shell function"
        remedy = "Write `launch` first. For a program of that name, write `\\launch`."
        report.error("bad-launch", "script", message, remedy)


def _check_variables(plan: Plan, key: str, code: str, report: Report) -> None:
    for name in dict.fromkeys(re.findall(r"\$\{?(\w+)", code)):
        is_foreign = SCHEDULER_VARIABLE.match(name) and not plan.scheduler.variables.fullmatch(name)
        if is_foreign and name not in scan(plan.job.init).assigned:
            remedy = f"${PORTABLE_VARIABLES[name]} is set everywhere." if name in PORTABLE_VARIABLES else ""
            report.note("foreign-variable", key, f"${name} is not set on {plan.scheduler.title}", remedy)
    if key.startswith("env.") and (inert := quoting.inert_expansion(code)):
        report.note(
            "unexpanded",
            key,
            f"`{inert}` stays text here",
            "To have the shell work it out, assign the variable in `setup`.",
        )
    if not (plan.elements or plan.job.directives) and re.search(r"\$\{?HPCGEN_INDEX\b(?!:?-)", code):
        report.note("unset-variable", key, "$HPCGEN_INDEX is set only in an array or a sweep")


def _check_syntax(key: str, code: str, report: Report, *, lenient: bool) -> None:
    if not (complaint := bash_complaint(code)):
        return
    line, message = complaint
    origin = report.origin(key)
    if origin and origin.line and "\n" in code:
        origin = Origin(origin.file, origin.line + min(line, code.count("\n") + 1))
    remedy = "" if "\n" in code else "YAML ends a plain value at ` #`; if the line has one, quote all of it."
    severity: Literal["note", "error"] = "note" if lenient else "error"
    found = Diagnostic(f"bash cannot read this: {message}", remedy, origin, key, severity, "bad-shell")
    report.extend([found])
