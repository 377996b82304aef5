"""The top of the script: the user's own lines, in the order that they run."""

from __future__ import annotations

import os
import re

from hpcgen.model import Code, Plan
from hpcgen.resolve.shell_text import bash_complaint, other_shell
from hpcgen.schedulers.common import find_gpus
from hpcgen.shell import quoting
from hpcgen.shell.scanner import scan
from hpcgen.templating import ending, mps
from hpcgen.templating.cpus import fits_to_cpus
from hpcgen.units import divide_up

_STRICT = "set -eo pipefail"
_ON_ERROR = "trap 'hpcgen_stop $? $LINENO' ERR"
# Bash parses a function whole before it runs any of it.
_CHANGES_PARSING = re.compile(r"\b(?:shopt|alias)\b")
_STOPS_WITH_E = ("sh", "dash", "ksh", "zsh", "csh", "tcsh")


def runs_in_place(plan: Plan) -> bool:
    """Whether the batch shell can run the job with no stage below it."""
    job = plan.job
    if job.script:
        return not plan.launches
    wrapped = job.container.image or job.checkpoint or job.timeouts.patch_torch or plan.uses_mps or plan.bind == "gpu"
    return plan.launcher.name == "none" and not wrapped


def sections(plan: Plan) -> dict[str, Code]:
    job = plan.job
    return {
        "opening": _opening(plan),
        "site_setup": _exporting(plan.site.setup),
        "environment": _environment(plan),
        "workdir": _workdir(plan),
        "setup": _exporting(job.setup),
        "ready": _ready(plan),
        "job": _script(plan) if job.script else _command(plan),
        "closing": ending.closing(plan),
        **_cleanups(plan),
    }


def _cleanups(plan: Plan) -> dict[str, Code]:
    """Where a site adds to the block, the job's lines stand apart, so that neither failure skips the other's."""
    code = plan.job.cleanup
    own = Code.join(_user_code(code), ":" if scan(code).is_empty else None)
    if ending.site_extends(plan, "cleanup"):
        return {"cleanup": Code(('hpcgen_run_own_cleanup "$@"',)), "own_cleanup": own}
    return {"cleanup": own if code.strip() else Code(), "own_cleanup": Code()}


def _user_code(code: str, *, more_follows: bool = False) -> str:
    if not code.strip():
        return ""
    # A `return` would leave hpcgen_job, and so skip the job.
    may_return = more_follows and re.search(r"\breturn\b", code)
    if not (may_return or _CHANGES_PARSING.search(code) or bash_complaint(code)):
        return quoting.embed(code)
    if more_follows:  # like any other line, a last `a && b` that stops at `a` is no failure
        code = f"{code.rstrip()}\n\ntrue"
    if "BASH_SOURCE" in code and not may_return:  # sourced, it would take itself for a library and do nothing
        return f"eval {quoting.quote_lines(code)}"
    return f"source /dev/fd/3 {quoting.as_input(code, '3')}"


def _exporting(code: str) -> Code:
    return Code.join("set -a", _user_code(code, more_follows=True), "set +a") if code.strip() else Code()


def _opening(plan: Plan) -> Code:
    job = plan.job
    lines = [_STRICT, _ON_ERROR] if job.strict else []
    lines += _to_submission_folder(plan)
    for axis in job.sweep.axes if job.sweep else ():
        lines.append(quoting.statement([f"hpcgen_pick {axis.name} {axis.stride}", *map(quoting.quote, axis.values)]))
    parts = ("stop", "leave") * job.strict + ("sweep",) * bool(job.sweep)
    return Code(tuple(lines), parts)


def _to_submission_folder(plan: Plan) -> list[str]:
    """A job with a folder of its own may run where that one is not mounted."""
    if "workdir" in plan.raw_roles or (plan.job.workdir or "").startswith(("/", "~", "$")):
        return []
    return ['cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"']


def _environment(plan: Plan) -> Code:
    job = plan.job
    pieces: list[Code | str] = [_exporting(job.init)]
    if job.init or plan.site.setup:  # they may have left it
        pieces += _to_submission_folder(plan)
    if job.modules:
        pieces.append(Code((quoting.statement(["hpcgen_load", *map(quoting.quote, job.modules)]),), ("modules",)))
    for tool, name in (("conda", job.conda), ("venv", job.venv)):
        if name:
            pieces.append(Code((f"hpcgen_activate_{tool} {quoting.quote_expanding(name)}",), (tool,)))
    pieces += [f"export {setting}" for setting in _settings(plan)]
    if job.sweep:
        pieces.append('export "${hpcgen_picked[@]}" # the sweep\'s values stand, whatever was set above')
    for name, value in job.env.items():
        pieces.append(f"unset {name}" if value is None else f"export {name}={quoting.quote_expanding(value, name)}")
    return Code.join(*pieces)


def _settings(plan: Plan) -> list[str]:
    """Variables that follow from the job's keys. They come after activation, which may set them, and before `env`."""
    timeouts, settings = plan.job.timeouts, []
    if not plan.raw_roles & {"cpus", "tasks"}:
        settings.append(f"OMP_NUM_THREADS={'$hpcgen_threads' if fits_to_cpus(plan) else plan.cpus_per_rank}")
    if plan.request.gpus_per_node and plan.vendor == "nvidia":
        settings.append("CUDA_DEVICE_ORDER=PCI_BUS_ID # as the scheduler and nvidia-smi number them")
    if seconds := timeouts.process_group:
        settings.append(f"HPCGEN_PROCESS_GROUP_TIMEOUT_SEC={seconds} INSTRUCTLAB_NCCL_TIMEOUT_MS={seconds * 1000}")
        settings.append(f"DEEPSPEED_TIMEOUT={divide_up(seconds, 60)} # minutes")
    if timeouts.heartbeat:
        settings.append(f"TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC={timeouts.heartbeat}")
    if plan.job.master_port:
        settings.append(f"MASTER_PORT={plan.job.master_port}")
    return settings


def _workdir(plan: Plan) -> Code:
    if not (folder := plan.job.workdir):
        return Code()
    word = quoting.quote_expanding("./-" if folder == "-" else folder)
    return Code((f"hpcgen_cd {word}",), ("workdir",))


def _ready(plan: Plan) -> Code:
    in_place = runs_in_place(plan) and plan.request.gpus_per_node and plan.scheduler.starts_on_node(plan.site)
    return Code.join(
        ending.after_setup(
            plan, "the script" if plan.job.script else "rank 0" if runs_in_place(plan) else "the launch"
        ),
        find_gpus(plan) if in_place else None,
        Code(("hpcgen_start_mps",), ("mps",)) if mps.is_ours(plan) else None,
    )


def _interpreter(plan: Plan) -> list[str]:
    """The words that start the job's shell, if that is not bash."""
    words = other_shell(plan.job)
    if words and plan.job.strict and any(os.path.basename(word) in _STOPS_WITH_E for word in words[:2]):
        words = [*words, "-e"]
    return [quoting.quote(word) for word in words]


def _script(plan: Plan) -> Code:
    if words := _interpreter(plan):
        call = f'hpcgen_interpret {len(words)} {" ".join(words)} "$@" {quoting.as_input(plan.job.script, "3")}'
        return Code((call,), ("interpret",))
    return Code((_user_code(plan.job.script),))


def _command(plan: Plan) -> Code:
    command, interpreter = plan.job.command or "", _interpreter(plan)
    if isinstance(command, tuple):
        words = [*map(quoting.quote, command), '"$@"']
    else:
        # The word after the code is its $0, which csh does not take.
        name = [] if any(word.endswith("csh") for word in interpreter) else ["command"]
        start = [*interpreter, "-c"] if interpreter else [quoting.bash_command(strict=plan.job.strict)]
        words = [*start, quoting.quote_lines(command), *name, '"$@"']
    if not runs_in_place(plan):
        guard = ["hpcgen_unless_warned"] if plan.job.checkpoint else []
        if isinstance(command, str) and not interpreter and _shapes_the_shell(plan):
            return _launch_shell(
                plan, quoting.statement([*guard, "hpcgen_launch_shell", quoting.quote_lines(command), '"$@"'])
            )
        return Code((quoting.statement([*guard, "hpcgen_launch", *words]),))
    gpus = plan.request.gpus_per_node
    if isinstance(command, tuple) or interpreter:
        run = f"({quoting.statement(['exec --', *words])})"
    elif ending.site_extends(plan, "job"):  # an `exec` or an `exit` in the command must not skip the site's lines
        run = f"(\n{quoting.INDENT}{_user_code(command)}\n{quoting.INDENT})"
    else:
        run = _user_code(command)
    return Code.join(
        f"export HPCGEN_RANK=0 HPCGEN_SIZE=1 HPCGEN_LOCAL_RANK=0 HPCGEN_LOCAL_SIZE=1{' HPCGEN_GPU=0' * bool(gpus)}",
        Code((f'hpcgen_announce "${plan.gpu_variable}"' if gpus else "hpcgen_announce none",), ("announce",)),
        run,
    )


def _shapes_the_shell(plan: Plan) -> bool:
    """Whether anything before the command can have set options, arrays or traps."""
    job, site = plan.job, plan.site
    own = job.init or job.setup or job.shell or job.modules or job.conda or job.venv
    return bool(own or site.setup or site.login_shell or plan.profile.templates)


def _launch_shell(plan: Plan, call: str) -> Code:
    """Traps on EXIT and on kill signals stay in the batch shell, where they run once, as without a launcher."""
    traps = Code.join(
        "hpcgen_traps=$(trap -p ERR DEBUG USR1 URG ALRM XCPU PIPE) hpcgen_kill_traps=$(trap -p HUP INT QUIT TERM USR2)",
        _ON_ERROR if plan.job.strict else "trap - ERR",
    )
    return Code.join(traps if ending.may_set_traps(plan) else None, Code((call,), ("state", "share_shell")))
