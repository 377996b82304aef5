"""Finds the faults of a hand-written script that would otherwise show only after the wait in the queue."""

import os
import re

from hpcgen.errors import BadValue, Diagnostic, HpcgenError, in_order
from hpcgen.resolve.log_files import require_short
from hpcgen.resolve.shell_text import PORTABLE_VARIABLES, SCHEDULER_VARIABLE
from hpcgen.schedulers.reading import Reading
from hpcgen.schedulers.stated import PLACEHOLDER, VARIABLE, signal_name
from hpcgen.scripts.lint.background import check_waits
from hpcgen.scripts.lint.binding import check_hidden_gpus
from hpcgen.scripts.lint.calls import find_calls
from hpcgen.scripts.lint.ranks import check_ranks
from hpcgen.scripts.lint.rendezvous import check_nodes_meet
from hpcgen.scripts.lint.site import check_site
from hpcgen.scripts.source import Script
from hpcgen.shell.commands import literal
from hpcgen.spec.profiles import Profile

HETEROGENEOUS = "this is a heterogeneous job, whose parts ask for different resources"

_OTHER_LANGUAGE = re.compile(r"#!.*\b(?:python|perl|ruby|julia|Rscript)")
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
    if profile and profile.scheduler != script.scheduler.name:
        if not by_default:
            message = f"this script is for {script.scheduler.title}, so `{profile.name}` would ignore its directives"
            script.findings.error("site-syntax", None, message, "`hpcgen import` turns it into a job for any site.")
        profile = None
    reading = script.interpret(profile.site if profile else None)
    check_script(script, reading)
    _check_log_folders(script, reading)
    _check_log_names(script, reading)
    if profile:
        check_site(reading, profile)
        script.dialect.check_site(reading, profile)
    return in_order(script.findings.all)


def check_script(script: Script, reading: Reading) -> None:
    """The checks that need nothing but the text."""
    _check_shebang(script)
    _check_text_of_directives(script)
    _check_shared_logs(script, reading)
    _check_variables(script)
    check_ranks(script, reading)
    is_own_shell = not script.is_generated and not _OTHER_LANGUAGE.match(script.text)
    calls = list(find_calls(script.body)) if is_own_shell else []
    check_nodes_meet(script, reading, calls)
    check_hidden_gpus(script, reading, calls)
    check_waits(script, calls)
    if is_own_shell:
        _check_warning(script, reading)
        if script.dialect.check_body:
            script.dialect.check_body(reading, script.body)


def _check_shebang(script: Script) -> None:
    if script.text.startswith("#!"):
        return
    shell = script.dialect.default_shell
    result = f"runs the script with {os.path.basename(shell)}, not bash" if shell else "refuses the script"
    result = script.dialect.without_shebang or result
    message = f"the first line does not start with #!, so {script.scheduler.title} {result}"
    script.findings.error("no-shebang", 1, message, "Make `#!/bin/bash` the very first line.", mild=bool(shell))


def _check_text_of_directives(script: Script) -> None:
    options, findings = script.options, script.findings
    for option, value, line in script.header.stated:
        if not value or option in script.header.unreadable or option in options.expanded:
            continue
        is_server = option in options.addresses and value.count("@") == 1
        if blank := PLACEHOLDER.search(value.removeprefix("@") if is_server else value):
            if not (option in options.requirements and "*" in value):
                findings.template(line, blank[0], mild=option in options.free_text)
        elif option not in script.header.expanded and (variable := VARIABLE.search(value)):
            findings.unexpanded(line, variable[0], f"{option} gets that very text", mild=option in options.remarks)


def _check_log_folders(script: Script, reading: Reading) -> None:
    reported, result = set(), script.dialect.without_log_folder
    for log in reading.logs:
        folder = os.path.join(reading.workdir, os.path.dirname(log.text)).rstrip("/")
        if not folder or folder in reported or VARIABLE.search(folder) or PLACEHOLDER.search(folder):
            continue
        reported.add(folder)
        if re.search("%[0-9]*[jJAaI]", folder):
            message = f"the folder {folder} cannot be made before the job has its id, and without it {result}"
            script.findings.note("log-folder", log.line, message, "Keep patterns to the file's name.")
        elif "%" not in folder and not any(
            os.path.isdir(os.path.join(start, folder)) for start in ("", os.path.dirname(script.file))
        ):
            message = f"the folder {folder} does not exist here, and without it {result}"
            remedy = "Make it before you submit; a mkdir in the script comes too late."
            script.findings.note("log-folder", log.line, message, remedy)


def _check_log_names(script: Script, reading: Reading) -> None:
    name = script.header.get(*script.options.name)
    for log in reading.logs:
        try:
            require_short(log.text, name.text if name else "", reading.array.last if reading.array else None)
        except BadValue as problem:
            script.findings.error("log-name", log.line, str(problem), problem.remedy)


def _check_shared_logs(script: Script, reading: Reading) -> None:
    if not reading.array or reading.array.size < 2:
        return
    own, token = script.dialect.element_token
    for log in reading.logs:
        if log.text != os.devnull and not re.search(own, log.text):
            message = f"all {reading.array.size} array elements write to {log.text}, over or among each other's lines"
            script.findings.note("shared-log", log.line, message, f"Add {token} to its name.")


def _check_variables(script: Script) -> None:
    body, scheduler = script.body, script.scheduler
    if found := re.search(r"(?<![\w$])NCCL_TIMEOUT(?:=|[ \t]+[0-9])", body.code):
        message = "neither NCCL nor PyTorch reads NCCL_TIMEOUT, so the timeout stays as it was unless the program does"
        remedy = "Pass `timeout=` to init_process_group, or use `timeouts.process_group` in a job file."
        script.findings.note("nccl-timeout", body.line_at(found.start()), message, remedy)
    if script.is_generated:
        return
    seen = set(script.constants.values)
    for name, start, _ in body.references:
        if name in seen or not SCHEDULER_VARIABLE.fullmatch(name) or scheduler.variables.fullmatch(name):
            continue
        seen.add(name)
        if not re.match(r":?[-+=]", body.text[start + len(name) :][:2]) or body.text[start - 1] != "{":
            meaning = PORTABLE_VARIABLES.get(name)
            twin = next((own for own, portable in scheduler.portable_variables.items() if portable == meaning), None)
            message = f"${name} is not set on {scheduler.title}, so it is empty"
            script.findings.note("foreign-variable", body.line_at(start), message, f"Use ${twin}." * bool(twin))


def _check_warning(script: Script, reading: Reading) -> None:
    if not (warning := reading.warning):
        return
    calls, signal = script.body.calls, warning.signal
    named = {signal_name(literal(word.text) or signal) for trap in calls("trap") for word in trap.arguments[2:]}
    if signal in named:
        if not calls("wait") and not warning.reaches_program:
            message = f"the trap for {signal} runs only once the program in the foreground has ended, which is too late"
            script.findings.note("untrapped-signal", warning.line, message, "Start it with `&`, and then `wait`.")
    elif signal not in _HARMLESS_BY_DEFAULT and not any(command.words[1:] for command in calls("exec")):
        message = f"the script has no trap for {signal}, so the warning itself ends the job"
        remedy = f"Add `trap '...' {signal}`, start the program with `&` and `wait`; or use `checkpoint` in a job file."
        # The trap may be in a file that the script reads.
        sources = any("activate" not in command.words[-1].text for command in calls("source", "."))
        # bash runs an EXIT trap on its way out, which may be all that is wanted.
        tidies_up = signal == "TERM" and not named.isdisjoint(("EXIT", "0"))
        script.findings.error("untrapped-signal", warning.line, message, remedy, mild=sources or tidies_up)
