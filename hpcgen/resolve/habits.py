"""Habits from other tools that make a valid job do something else than was meant."""

import re
import unicodedata

from hpcgen.errors import Report
from hpcgen.model import Plan
from hpcgen.resolve.shell_text import other_shell
from hpcgen.shell import quoting
from hpcgen.shell.scanner import Body, scan
from hpcgen.spec.schedulers import BATCH_SYSTEMS

_WORTH_A_LOOK = re.compile(r"[\n&{]|VISIBLE_DEVICES=|\+a|allexport")
_PASTED = "[\u00a0\u2018\u201c]|^[\u2013\u2014](?=\\w)"


def check_habits(plan: Plan, keys: dict[str, str], report: Report) -> None:
    """`keys` holds the text of each shell key that the job has."""
    job = plan.job
    for key, code in keys.items():
        if (_WORTH_A_LOOK.search(code) or not code.isascii()) and not other_shell(job):
            _check_shell(plan, key, scan(code), report)
    if isinstance(job.command, tuple):
        _check_argument_list(plan, job.command, report)
    elif job.command and (program := job.command.split()[0]).endswith(".py") and "/" not in program:
        report.note("shell-slip", "command", f"the shell looks for {program} on PATH", f"Write `python {program}`.")
    if job.modules or job.venv or job.conda:
        _check_activation(plan, report)
    _check_options("launcher_args", job.launcher_args, report)
    _check_options("container.args", job.container.args, report)


def _check_shell(plan: Plan, key: str, body: Body, report: Report) -> None:
    job, code = plan.job, body.text
    words = [word for command in (*body.commands, *body.listed) for word in command.words]
    if not code.isascii() and (pasted := next(filter(None, (re.search(_PASTED, word.bare) for word in words)), None)):
        remedy = "Text from a web page often has these. Type a plain space, quote or hyphen."
        report.note(
            "shell-slip", key, f"to the shell, the {unicodedata.name(pasted[0]).lower()} is an ordinary letter", remedy
        )
    dashes = {found.end() for found in re.finditer(r"\n[ \t]*(?=--?\w)", code)}
    if options := [one.program for one in body.commands if one.start in dashes and body.runs(one.start)]:
        say = report.error if job.strict else report.note
        remedy = "End the line above it with a backslash, under `|`. Under `>`, indent all lines alike."
        say("shell-slip", key, f"`{options[0]}` starts a line, so it is run as a command of its own", remedy)
    if key in ("command", "script") and len(body.code.rstrip()) in body.backgrounds:
        report.note(
            "no-wait", key, "the job ends at once, and takes the program in the background with it", "Remove the `&`."
        )
    if key in ("init", "setup") and _assigns_unexported(body):
        report.note(
            "shell-slip",
            key,
            "after `set +a`, variables no longer reach the program",
            "Remove it: `set -a` is on already.",
        )
    settings = (word.text for word in words if "=" in word.text and f"{plan.gpu_variable}=" in word.bare)
    if plan.request.gpus_per_node and any(re.search(rf"""{plan.gpu_variable}=["']?\d""", text) for text in settings):
        say = report.error if key in ("init", "setup") and plan.scheduler.allocates else report.note
        say(
            "fixed-gpus",
            key,
            "fixed GPU numbers may be another job's GPUs",
            "Remove them: the script sets the variable.",
        )
    prefixes = "|".join(re.escape(each.prefix) for each in BATCH_SYSTEMS if each.prefix)
    if dead := re.match(rf"(?:[ \t]*(?:#.*)?\n)*?({prefixes}) +-", code):
        report.note(
            "dead-directive",
            key,
            f"{dead[1]} lines are only comments here",
            "`hpcgen import` turns a script's into keys.",
        )
    if re.match(r"#!(?!.*bash)", code):
        report.note("shell-slip", key, "the #! line is only a comment here", "Name the interpreter with `shell`.")
    _check_placeholders(plan, key, body.code, report)


def _assigns_unexported(body: Body) -> bool:
    sets = ((one.start, " ".join(word.text for word in one.words)) for one in body.calls("set"))
    off = next((start for start, line in sets if re.match(r"set \+(?:a|o allexport)\b", line)), None)
    return off is not None and any(one.start > off for one in body.calls("", "declare", "typeset", "readonly"))


def _check_placeholders(plan: Plan, key: str, text: str, report: Report) -> None:
    for axis in plan.job.sweep.axes if plan.job.sweep else ():
        if re.search(rf"(?<![$\w])\{{ *{axis.name} *\}}", text):
            report.note("unexpanded", key, f"`{{{axis.name}}}` stays as typed", f"The sweep's value is ${axis.name}.")


def _check_argument_list(plan: Plan, words: tuple[str, ...], report: Report) -> None:
    job = plan.job
    if " " in words[0].strip():
        say = report.note if "/" in words[0] else report.error
        remedy = "A list is a program and its arguments, a word each. For lines of shell, write `command: |`."
        say("shell-slip", "command", f"`{words[0]}` is taken for one program's name", remedy)
    if "-c" in words:  # the program is a shell, and expands them itself
        return
    text = " ".join(words)
    known = {"HOME", "USER", *job.env, *job.swept}
    if name := next((name for name in quoting.references(text) if name in known or name[:7] == "HPCGEN_"), None):
        report.note("unexpanded", "command", f"in a list, ${name} stays as typed", "Write the command as one string.")
    _check_placeholders(plan, "command", text, report)


def _check_activation(plan: Plan, report: Report) -> None:
    job = plan.job
    if "module" in job.modules:
        report.error("bad-value", "modules", "this takes names, not a command", "Write it like `[cuda/12.4, openmpi]`.")
    if re.search(r"^(?:source|\.) |/bin/activate$", job.venv or ""):
        report.error("bad-value", "venv", "this takes the environment's folder", "Write it like `venv: .venv`.")
    if re.match(r"\w+ activate ", job.conda or ""):
        report.error(
            "bad-value", "conda", "this takes a name or a path, not a command", "Write it like `conda: my-env`."
        )


def _check_options(key: str, words: tuple[str, ...], report: Report) -> None:
    for index, word in enumerate(words):
        if re.match(r"--?[\w-]+ \S", word):
            may_be_a_value = index and re.fullmatch(r"-[\w-]+", words[index - 1])
            say = report.note if may_be_a_value else report.error
            remedy = "Put a comma between the words, or write them all as one string."
            say("shell-slip", key, f"`{word}` is passed as one word", remedy)
