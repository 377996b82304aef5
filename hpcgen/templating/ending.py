"""How a run begins and ends: who runs the job's lines, and what follows them."""

from __future__ import annotations

import re

from hpcgen.model import Code, Plan
from hpcgen.resolve.shell_text import other_shell
from hpcgen.shell import quoting
from hpcgen.templating import mps

_COMMON = ("reset", "alive", "marks", "cause")
_PASSED_ON = ("HUP", "INT", "TERM", "USR1", "USR2")
_MAY_REPLACE_TRAP = re.compile(r"\b(?:trap|exec|source|eval)\b|(?<![^\s;&|({])\.[ \t]")


def site_extends(plan: Plan, block: str) -> bool:
    if not plan.profile.templates:
        return False
    from hpcgen.templating.overrides import extends_block

    return extends_block(plan, block)


def has_cleanup(plan: Plan) -> bool:
    return bool(plan.job.cleanup.strip()) or site_extends(plan, "cleanup")


def is_supervised(plan: Plan) -> bool:
    """Whether something must follow the job however it ends. If not, the job keeps the batch shell and its `$$`."""
    return has_cleanup(plan) or bool(plan.job.checkpoint) or mps.is_ours(plan)


def may_set_traps(plan: Plan) -> bool:
    job = plan.job
    body = "" if other_shell(job) else f"{job.script}\n{job.command if isinstance(job.command, str) else ''}"
    return bool(
        plan.profile.templates or _MAY_REPLACE_TRAP.search(f"{plan.site.setup}\n{job.init}\n{job.setup}\n{body}")
    )


def after_setup(plan: Plan, what: str) -> Code:
    """`what` runs next, in the words of a failed job's last line."""
    if not is_supervised(plan):
        return Code.join(
            f"hpcgen_running={quoting.quote(what)}", "hpcgen_keep_exit_trap" if may_set_traps(plan) else None
        )
    return Code.join(
        "hpcgen_save_setup" if has_cleanup(plan) else None,
        "hpcgen_save_at_exit" if _saves_at_exit(plan) else None,
        f"hpcgen_end_setup {quoting.quote(what)}",
    )


def _saves_at_exit(plan: Plan) -> bool:
    """A command's variables are its ranks', and not cleanup's."""
    return has_cleanup(plan) and (bool(plan.job.script) or site_extends(plan, "job"))


def closing(plan: Plan) -> Code:
    leaves = _saves_at_exit(plan) if is_supervised(plan) else may_set_traps(plan)
    return Code(("hpcgen_leave $?",), ("leave",)) if leaves else Code()


def functions(plan: Plan, *, launches: bool) -> dict[str, Code]:
    """The function that runs the job once, with the arguments "$@"."""
    opening = Code.join(
        Code(("hpcgen_run_id=$BASHPID$RANDOM$RANDOM hpcgen_running=setup",), _COMMON),
        "exec {hpcgen_causes}<> <(:)" if launches else None,
    )
    if not is_supervised(plan):
        watch = Code(("hpcgen_watch_for_exit",), ("own_traps",)) if may_set_traps(plan) else None
        return {"hpcgen_run": Code.join(opening, watch, Code(("hpcgen_begin", 'hpcgen_job "$@"'), ("finish",)))}
    defined = {"hpcgen_run": Code.join(opening, _supervised(plan))}
    if has_cleanup(plan) and not site_extends(plan, "cleanup"):
        defined["hpcgen_cleanups"] = Code(('hpcgen_isolate hpcgen_cleanup "$@"',))
    return defined


def _supervised(plan: Plan) -> Code:
    job, checkpoint, cleans = plan.job, plan.job.checkpoint, has_cleanup(plan)
    warning = checkpoint and plan.scheduler.warning_signal(job)
    signals = " ".join(name for name in _PASSED_ON if name != warning)
    cleanup_parts = ("scratch", "state", "cleanup", "guard", *["site_cleanup"] * site_extends(plan, "cleanup"))
    return Code.join(
        "hpcgen_options=$SHELLOPTS # the job's, from the #! line",
        "hpcgen_reset_shell",
        Code(("hpcgen_prepare_cleanup",), cleanup_parts) if cleans else None,
        Code(("hpcgen_prepare_mps",), ("mps",)) if mps.is_ours(plan) else None,
        Code((f"hpcgen_listen_for_warning {warning}",), ("checkpoint", "processes")) if checkpoint else None,
        Code((f"hpcgen_supervise '{signals}' \"$@\"",), ("supervise", "spawn", f"{plan.scheduler.name}_grace")),
        f"hpcgen_settle_checkpoint {checkpoint.requeue}" if checkpoint else None,
        f'hpcgen_clean_up {int(job.strict)} "$@"' if cleans else None,
        "hpcgen_stop_mps" if mps.is_ours(plan) else None,
        "hpcgen_stop_leftovers",
        f"hpcgen_end_run {checkpoint.requeue}" if checkpoint else "hpcgen_name_cause",
        'return "$hpcgen_status"',
    )
