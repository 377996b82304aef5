"""What can be told of the user's shell without running it."""

import functools
import os
import re
import subprocess

from hpcgen.shell.commands import Command
from hpcgen.shell.scanner import scan
from hpcgen.spec.job import Job
from hpcgen.spec.schedulers import BATCH_SYSTEMS

# Each scheduler's variables, and what to use in their place.
PORTABLE_VARIABLES = {name: twin for each in BATCH_SYSTEMS for name, twin in each.portable_variables.items()}
SCHEDULER_VARIABLE = re.compile(rf"\b(?:{'|'.join(each.variables.pattern for each in BATCH_SYSTEMS)})\b", re.ASCII)
JOB_ID = "|".join(name for name, twin in PORTABLE_VARIABLES.items() if twin == "HPCGEN_JOB_ID")


def launch_calls(script: str) -> list[Command]:
    if "launch" not in script or "launch" in scan(script).functions:
        return []
    return [call for call in scan(script).calls("launch") if call.arguments[1:]]


def calls_launch(script: str, *, maybe: bool = False) -> bool:
    """`maybe` also counts the word elsewhere, as in `retry launch ./a`."""
    if maybe and "launch" in script and "launch" not in scan(script).functions:
        return bool(re.search(r"(?<![\w./-])(?<!accelerate )launch(?![\w./-])", scan(script).code))
    return bool(launch_calls(script))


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
