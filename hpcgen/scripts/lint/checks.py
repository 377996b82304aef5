"""Finds the faults of a hand-written script that would otherwise show only after the wait in the queue."""

from __future__ import annotations

import os
import re

from hpcgen.errors import Diagnostic, HpcgenError, in_order
from hpcgen.resolve.shell_text import PORTABLE_VARIABLES
from hpcgen.schedulers import scheduler_named
from hpcgen.schedulers.reading import PLACEHOLDER, VARIABLE, Reading, signal_name
from hpcgen.scripts.lint.ranks import check_ranks
from hpcgen.scripts.lint.site import check_site
from hpcgen.scripts.source import SCHEDULER_VARIABLE, Script
from hpcgen.shell.commands import literal
from hpcgen.spec.profiles import Profile

HETEROGENEOUS = "this is a heterogeneous job, whose parts ask for different resources"

# With any other text in these, the scheduler still runs the job.
_FREE_TEXT = frozenset(
    "--job-name --output --error --mail-user --comment -J -o -oo -e -eo -u -Jd".split()  # noqa: SIM905
)
# A shell does read these, or LSF substitutes variables in them.
_EXPANDED = frozenset({"--wrap", "-env", "-a", "-E", "-Ep"})
_HARMLESS_BY_DEFAULT = frozenset({"URG", "CONT", "CHLD", "WINCH", "STOP", "TSTP", "CHKPNT"})


def lint(content: bytes, file: str, profile: Profile | None = None, *, by_default: bool = False) -> list[Diagnostic]:
    """A profile that is there `by_default` applies only to its own scheduler's scripts."""
    try:
        script = Script(content, file, profile.scheduler if profile else None)
    except HpcgenError as error:
        # Most shell scripts are not meant to be jobs.
        mild = {"no-directives"} if content.startswith(b"#!") or file.endswith("sh") else set()
        return [found._replace(severity="note") if found.code in mild else found for found in error.diagnostics]
    if script.header.heterogeneous:
        script.findings.note("heterogeneous", None, f"{HETEROGENEOUS}; only the form of its directives was checked")
        return in_order(script.findings.all)
    if profile and profile.scheduler != script.dialect.name:
        if not by_default:
            title = scheduler_named(script.dialect.name).title
            message = f"this script is for {title}, so `{profile.name}` would ignore its directives"
            script.findings.error("site-syntax", None, message, "`hpcgen import` turns it into a job for any site.")
        profile = None
    reading = script.interpret(profile.site if profile else None)
    check_script(script, reading)
    _check_log_folders(script, reading)
    if profile:
        check_site(reading, profile)
    return in_order(script.findings.all)


def check_script(script: Script, reading: Reading) -> None:
    """The checks that need nothing but the text."""
    _check_shebang(script)
    _check_text_of_directives(script)
    _check_shared_logs(script, reading)
    _check_variables(script)
    check_ranks(script, reading)
    if not script.runtime and script.is_shell:
        _check_warning(script, reading)


def _check_shebang(script: Script) -> None:
    if script.text.startswith("#!"):
        return
    on_lsf = script.dialect.name == "lsf"
    result = "LSF runs the script with sh, not bash" if on_lsf else "sbatch refuses the script"
    remedy = "Make `#!/bin/bash` the very first line."
    script.findings.error("no-shebang", 1, f"the first line does not start with #!, so {result}", remedy, mild=on_lsf)


def _check_text_of_directives(script: Script) -> None:
    for stated in script.header.stated:
        if stated.option in script.header.unreadable or stated.option in _EXPANDED:
            continue
        is_free = stated.option in _FREE_TEXT
        if blank := PLACEHOLDER.search(stated.text):
            if not (stated.option == "-R" and "*" in stated.text):
                script.findings.template(stated.line, blank[0], mild=is_free)
        elif variable := VARIABLE.search(stated.text):
            script.findings.unexpanded(
                stated.line,
                variable[0],
                f"{stated.option} gets that very text",
                mild=stated.option in ("--comment", "-Jd"),
            )


def _check_log_folders(script: Script, reading: Reading) -> None:
    reported = set()
    for log in reading.logs:
        folder = os.path.join(reading.workdir, os.path.dirname(log.text)).rstrip("/")
        if not folder or folder in reported or VARIABLE.search(folder) or PLACEHOLDER.search(folder):
            continue
        reported.add(folder)
        result = "LSF mails the log or drops it" if script.dialect.name == "lsf" else "Slurm before 23.02 fails the job"
        if re.search("%[0-9]*[jJAaI]", folder):
            message = f"the folder {folder} cannot be made before the job has its id, and without it {result}"
            script.findings.note("log-folder", log.line, message, "Keep patterns to the file's name.")
        elif "%" not in folder and not any(
            os.path.isdir(os.path.join(start, folder)) for start in ("", os.path.dirname(script.file))
        ):
            message = f"the folder {folder} does not exist here, and without it {result}"
            remedy = "Make it before you submit; a mkdir in the script comes too late."
            script.findings.note("log-folder", log.line, message, remedy)


def _check_shared_logs(script: Script, reading: Reading) -> None:
    if not reading.array or reading.array.size < 2:
        return
    # Elements share LSF's job id, but each has its own on Slurm.
    own, token = ("%I", "%I") if script.dialect.name == "lsf" else ("%[0-9]*[ajJ]", "%a")
    for log in reading.logs:
        if log.text != os.devnull and not re.search(own, log.text):
            message = f"all {reading.array.size} array elements write to {log.text}, over or among each other's lines"
            script.findings.note("shared-log", log.line, message, f"Add {token} to its name.")


def _check_variables(script: Script) -> None:
    body, scheduler = script.body, scheduler_named(script.dialect.name)
    if found := re.search(r"(?<![\w$])NCCL_TIMEOUT(?:=|[ \t]+[0-9])", body.code):
        message = "neither NCCL nor PyTorch reads NCCL_TIMEOUT, so the timeout stays as it was unless the program does"
        remedy = "Pass `timeout=` to init_process_group, or use `timeouts.process_group` in a job file."
        script.findings.note("nccl-timeout", body.line_at(found.start()), message, remedy)
    if script.runtime:
        return
    seen = set(script.constants.values)
    for name, start, _ in body.references:
        if name in seen or not SCHEDULER_VARIABLE.fullmatch(name) or scheduler.variables.fullmatch(name):
            continue
        seen.add(name)
        if not re.match(r":?[-+=]", body.text[start + len(name) :][:2]) or body.text[start - 1] != "{":
            twins = [own for own, portable in PORTABLE_VARIABLES.items() if portable == PORTABLE_VARIABLES.get(name)]
            twin = next((own for own in twins if scheduler.variables.fullmatch(own)), None)
            message = f"${name} is not set on {scheduler.title}, so it is empty"
            script.findings.note("foreign-variable", body.line_at(start), message, f"Use ${twin}." * bool(twin))


def _check_warning(script: Script, reading: Reading) -> None:
    if not (warning := reading.warning):
        return
    commands, signal = script.body.commands, warning.signal
    traps = [command for command in commands if command.program == "trap"]
    named = {signal_name(literal(word.text) or signal) for trap in traps for word in trap.arguments[2:]}
    if not warning.reaches_shell:
        if not script.use.launches:
            message = f"without `B:`, {signal} goes only to what srun starts, and this script has no srun"
            remedy = f"Start the program with srun, or write `B:{signal}` and trap it."
            script.findings.note("untrapped-signal", warning.line, message, remedy)
    elif signal in named:
        if not any(command.program == "wait" for command in commands) and script.dialect.name == "slurm":
            message = f"the trap for {signal} runs only once the program in the foreground has ended, which is too late"
            script.findings.note("untrapped-signal", warning.line, message, "Start it with `&`, and then `wait`.")
    elif signal not in _HARMLESS_BY_DEFAULT and not any(
        command.program == "exec" and command.words[1:] for command in commands
    ):
        message = f"the script has no trap for {signal}, so the warning itself ends the job"
        remedy = f"Add `trap '...' {signal}`, start the program with `&` and `wait`; or use `checkpoint` in a job file."
        # The trap may be in a file that the script reads.
        sources = any(
            command.program in ("source", ".") and "activate" not in command.words[-1].text for command in commands
        )
        # bash runs an EXIT trap on its way out, which may be all that is wanted.
        tidies_up = signal == "TERM" and not named.isdisjoint(("EXIT", "0"))
        script.findings.error("untrapped-signal", warning.line, message, remedy, mild=sources or tidies_up)
