"""What can be told of the user's shell without running it."""

import functools
import os
import re
import subprocess
from collections.abc import Sequence

from hpcgen.shell.calls import is_called, plain_calls
from hpcgen.shell.commands import Command
from hpcgen.shell.scanner import scan
from hpcgen.spec.job import Job
from hpcgen.spec.schedulers import BATCH_SYSTEMS

# Each scheduler's variables, and what to use in their place.
PORTABLE_VARIABLES = {name: twin for each in BATCH_SYSTEMS for name, twin in each.portable_variables.items()}
SCHEDULER_VARIABLE = re.compile(rf"\b(?:{'|'.join(each.variables.pattern for each in BATCH_SYSTEMS)})\b", re.ASCII)
JOB_ID = "|".join(name for name, twin in PORTABLE_VARIABLES.items() if twin == "HPCGEN_JOB_ID")

_SHARE_OPTION = re.compile(r"--[gc]pus\b")
_SIZE_OPTION = r" +--(?:nodes|tasks)(?:=| +)(?:\$\([^)]*\)|[^\s$]|\$(?!\())+"
_MAY_HAVE_SHARE = re.compile(rf"""\blaunch(?:{_SIZE_OPTION})* +["']?(?:--[gc]pus\b|\$)""")


def launch_calls(script: str) -> list[Command]:
    """The commands that start with hpcgen's `launch`."""
    return plain_calls(scan(script), "launch") if _may_name_launch(script) else []


def calls_launch(script: str, *, maybe: bool = False) -> bool:
    """`maybe` also counts the word where other code may run it, as in `retry launch ./a`."""
    return _may_name_launch(script) and is_called(scan(script), "launch", maybe=maybe)


def script_launches(job: Job, *, maybe: bool) -> bool:
    """Whether the job's `script` needs hpcgen's `launch`."""
    if "launch" not in job.script or has_own_launch(job.init) or has_own_launch(job.setup):
        return False
    return is_shell(other_shell(job) or ["bash"]) and calls_launch(job.script, maybe=maybe)


def takes_shares(job: Job) -> bool:
    """Whether a launch may have --gpus or --cpus, perhaps through a variable."""
    texts = (job.init, job.setup, job.script, job.cleanup)
    code = re.sub(r"\\\n|\t", " ", "\n".join(scan(text).code for text in texts if text))
    return bool(_SHARE_OPTION.search(code) and _MAY_HAVE_SHARE.search(code))


def launches_in_background(script: str) -> bool:
    """A function that launches, or a loop or a group that does, may be what an `&` follows."""
    body = scan(script)
    if not body.backgrounds:
        return False
    calls = launch_calls(script)
    if not calls or any(call.in_background or call.in_function for call in calls):
        return True
    return any(re.search(r"(?:[)}]|\b(?:done|fi|esac)\b)[^\n]*$", body.code[:at]) for at in body.backgrounds)


def has_own_launch(code: str) -> bool:
    """Whether the text defines a function of that name, or removes it to reach a program."""
    if "launch" not in code:
        return False
    removals = ({word.text for word in command.words} for command in scan(code).calls("unset"))
    return "launch" in scan(code).functions or any({"-f", "launch"} <= words for words in removals)


def _may_name_launch(code: str) -> bool:
    return "launch" in code and not has_own_launch(code)


def is_shell(interpreter: Sequence[str]) -> bool:
    """Whether these words start some shell, as against Python or the like."""
    return any(re.fullmatch(r"(?:.*/|-S|--split-string=)?\w*sh[\d.-]*", word) for word in interpreter)


def other_shell(job: Job) -> list[str]:
    """The words of the job's `shell`, if it is not bash."""
    if not job.shell:
        return []
    words = job.shell.removeprefix("#!").split()
    program = words[1] if words[1:] and os.path.basename(words[0]) == "env" else words[0] if words else "bash"
    return [] if os.path.basename(program) == "bash" else words


@functools.lru_cache(maxsize=64)
def bash_complaint(code: str) -> tuple[int, str] | None:
    """What `bash -n`, which runs nothing, says of the code. Only bash on Linux is asked, since the job's is too."""
    # The scanner lets two things pass: an open `[` after a name or a `$`, and a keyword before a last backslash.
    if len(code) < 2000 and "[" not in code and not code.endswith("\\") and scan(code).is_plain:
        return None
    if os.uname().sysname != "Linux" or not os.path.exists("/bin/bash"):
        return None
    command = ["/bin/bash", "--norc", "-n", *(["-O", "extglob"] if "extglob" in code else [])]
    result = subprocess.run(command, input=f"{code}\n".encode(), capture_output=True, env={})
    found = re.search(r"line (\d+): (?:warning: )?(.*)", result.stderr.decode(errors="replace"))
    return (int(found[1]), found[2]) if found else None
