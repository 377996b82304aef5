"""Jobs in which `timeouts.patch_torch` would never reach Python."""

import re
import shlex

from hpcgen.errors import Report
from hpcgen.model import Plan
from hpcgen.shell.scanner import scan

_HIDES_THE_PATCH = r"""(?x)\bPYTHONPATH=(?![^\s;&|]*\$\{?PYTHONPATH\b)[^\s;&|]*
    | \b(?:unset|env\ -u)\ PYTHONPATH\b
    | \benv\ -i\b
    | \bpython[\d.]*(?:\ +-[bBdOPqsuv]+)*\ +-[bBdOPqsuv]*[IES]"""


def check_torch_patch(plan: Plan, report: Report) -> None:
    job = plan.job
    if not job.timeouts.patch_torch:
        return
    if not plan.launches:
        message = "this serves what `launch` starts, but the script never calls it"
        report.error("no-launch", "timeouts.patch_torch", message, "Write `launch python ...`.")
    code = job.script or (job.command if isinstance(job.command, str) else shlex.join(job.command or ()))
    # The search goes into quotes, which may hold a rank's shell.
    lines = [" ".join(word.text for word in command.words) for command in scan(code).commands]
    if job.script:  # what comes before `launch` runs before the patch is added
        lines = [line.partition("launch ")[2] for line in lines]
    if found := re.search(_HIDES_THE_PATCH, "\n".join(lines)):
        remedy = "The patch is a sitecustomize on PYTHONPATH. Set that in `env`, and start Python without -I, -E or -S."
        message = f"`{found[0]}` hides `timeouts.patch_torch` from Python"
        report.note("nccl-timeout", "script" if job.script else "command", message, remedy)
