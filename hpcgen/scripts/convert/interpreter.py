"""A script's #! line as the `shell` key."""

import os
import re
from typing import NamedTuple

from hpcgen.errors import Diagnostic, HpcgenError, Origin
from hpcgen.schedulers.reading import Reading
from hpcgen.scripts.convert.draft import Draft
from hpcgen.scripts.source import Script

_ENV = r"^((?:\S*/)?env) +"
_SPLITS = re.compile(rf"{_ENV}(?:-S *|--split-string=)")
_ENV_OPTIONS = re.compile(rf"{_ENV}(?:-S *|--split-string=|(?:-[uC]|--unset|--chdir) +\S+ +|-\S* +|\w+=\S* +)*")
# Those that `set` takes too, and -l.
_BASH_OPTIONS = re.compile(r"(?: [-+][abefhklmuvxBCEHPT]*(?:o [a-z-]+)?| --login)*")
_OWN_FILE = re.compile(r"\$(?:0|\{0\})")


class Interpreter(NamedTuple):
    program: str
    """Without its folder."""
    line: str
    options: str = ""
    """Those of bash that the line has no room for, as `set` takes them."""

    @property
    def is_batch_shell(self) -> bool:
        """Any other runs the body from a file of its own, as a child of the rendered script."""
        return self.program == "bash" and len(self.line.split()) <= 2


def choose_interpreter(draft: Draft, reading: Reading) -> Interpreter:
    """Raises `HpcgenError` if no `shell` would do the same."""
    script = draft.script
    typed = script.lines[0][2:].partition(" #")[0] if script.text.startswith("#!") else ""
    line = " ".join(typed.split()) or script.header.shell or script.dialect.default_shell or "/bin/bash"
    if re.search(r"""['"\\$]""", line):
        raise _refusal(script, "`shell` takes plain words, and the #! line has quotes or a variable")
    interpreter = _read(line)
    if interpreter.is_batch_shell or not (need := _need_for_batch_shell(script, reading)):
        return interpreter
    as_bash = _read(" ".join(["/bin/bash", *_ENV_OPTIONS.sub("", line).split()[1:]]))
    if interpreter.program != "sh" or not as_bash.is_batch_shell:
        raise _refusal(script, f"`{line}` would run below the job's own shell, where {need}")
    draft.note(0, f"the body now runs in bash; in sh, {need}")
    return as_bash


def _read(line: str) -> Interpreter:
    path, _, options = _ENV_OPTIONS.sub("", line).partition(" ")
    program, plain = os.path.basename(path), _SPLITS.sub(r"\1 ", line)
    if program != "bash" or len(plain.split()) <= 2:
        return Interpreter(program, plain if program == "bash" else line)
    # Linux passes one argument from a #! line, so the options move to `set` or to `env -S`.
    start = plain.removesuffix(options).split()
    if len(start) > 2 or not _BASH_OPTIONS.fullmatch(f" {options}"):
        return Interpreter(program, f"/usr/bin/env -S {re.sub(_ENV, '', plain)}")
    typed = options.replace("--login", "-l").split()
    for_set = [word.replace("l", "") if word.startswith("-") else word for word in typed]
    if for_set != typed:
        start = [path if "/" in path else "/bin/bash", "-l"]
    return Interpreter(program, " ".join(start), " ".join(word for word in for_set if word != "-"))


def _need_for_batch_shell(script: Script, reading: Reading) -> str:
    """What would go wrong in a child of the rendered script."""
    # No process dies of URG.
    if (warning := reading.warning) and not (warning.reaches_program and warning.signal == "URG"):
        return "no trap gets the warning signal in time"
    for command in (*script.body.calls(*script.dialect.programs), *(launch.command for launch in script.launches)):
        if any(_OWN_FILE.search(word.text.partition("'")[0]) for word in command.all_words):
            return "$0 is not the job's script"
    return ""


def _refusal(script: Script, reason: str) -> HpcgenError:
    remedy = "Keep the script, or make it a plain bash script."
    return HpcgenError(Diagnostic(reason, remedy, Origin(script.file, 1), code="unsupported"))
