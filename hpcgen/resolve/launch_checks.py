"""What the batch shell does that the ranks would not see, or would see wrongly."""

import re
import shlex
import shutil
from collections.abc import Iterable, Sequence

from hpcgen.errors import Report
from hpcgen.model import Plan
from hpcgen.resolve.shell_text import JOB_ID, PORTABLE_VARIABLES, calls_launch, launch_calls, other_shell
from hpcgen.shell import quoting
from hpcgen.shell.commands import Command, Word, started
from hpcgen.shell.scanner import Body, scan
from hpcgen.spec.job import HOOKS
from hpcgen.spec.schedulers import BATCH_SYSTEMS

_OF_A_SCHEDULER = {name for each in BATCH_SYSTEMS for name in each.launchers | each.remote_shells}
_LAUNCHER = (
    r"(?:\S*/)?(srun|mpirun\S*|mpiexec\S*|jsrun|blaunch|torchrun|deepspeed|accelerate launch"
    r"|python[\d.]* -m torch\.distributed\.(?:run|launch))(?!\S)"
)
_RANK_VARIABLE = (
    r"HPCGEN_(?:LOCAL_)?(?:RANK|SIZE)|HPCGEN_(?:GPU|NUMA|NIC)|(?:LOCAL_|NODE_|PMI_|OMPI_COMM_WORLD_(?:LOCAL_)?)RANK"
    r"|MPI_LOCALRANKID|PALS_(?:LOCAL_)?RANKID|PMI_LOCAL_RANK"
)


def check_launches(plan: Plan, keys: dict[str, str], report: Report) -> None:
    """`keys` holds the text of each shell key that the job has."""
    job = plan.job
    listed = {"command": shlex.join(job.command)} if isinstance(job.command, tuple) else {}
    for key, code in (keys | listed).items():
        if key == "command" and re.search("run|launch|mpiexec|deepspeed", code):
            _check_command(plan, scan(code), report)
        if any(name in code for name in _OF_A_SCHEDULER):
            _check_scheduler(plan, key, scan(code), report)
    for call in launch_calls(job.script) if plan.launches else ():
        _check_call(plan, call, report)
    for name, value in job.env.items():
        if early := _rank_variable(plan, quoting.references(value or "")):
            message = f"`env` is evaluated once, before there are ranks, so ${early} is not a rank's own"
            report.error(
                "early-rank", f"env.{name}", message, f"Set it in the command, like `{name}=${early} ./program`."
            )
    for key in keys.keys() & {*HOOKS}:
        if calls_launch(keys[key]):
            report.error("bad-launch", key, "a hook cannot call `launch`", "Write only the program.")
    for key in keys.keys() & {"init", "setup", "cleanup"}:
        if calls_launch(keys[key]) and not (job.script and plan.launches):
            report.error(
                "bad-launch",
                key,
                "`launch` exists only in a job with a `script` that calls it",
                "Move these lines there.",
            )
    if plan.launches and calls_launch(job.cleanup):
        _check_late_launch(plan, report)
    if plan.launches and (plan.launcher.name != "none" or job.checkpoint or job.container.image):
        for key in keys.keys() & {"init", "setup", "script", "node_setup"}:
            _check_assignments(plan, key, scan(keys[key]), report)


def _check_late_launch(plan: Plan, report: Report) -> None:
    """A cleanup that asks how the job has ended is taken to launch only after a normal end."""
    launcher, scheduler = plan.launcher, plan.scheduler
    is_step = launcher.reaches_hosts(scheduler.launchers) and (launcher.native or not launcher.reaches_hosts(()))
    needs_scheduler = scheduler.allocates and (plan.launch_nodes > 1 or (is_step and not plan.farm))
    if needs_scheduler and not re.search("HPCGEN_(ENDING|STATUS)", plan.job.cleanup):
        message = (
            f"{scheduler.title} starts nothing in a job that is cancelled or out of time, so this `launch` is lost"
        )
        remedy = (
            "Use `node_cleanup`, which still runs on each node, or launch only `if [[ $HPCGEN_ENDING != killed ]]`."
        )
        report.error("bad-launch", "cleanup", message, remedy)


def _launcher(words: Sequence[Word]) -> str | None:
    found = re.match(_LAUNCHER, " ".join(word.bare for word in words[:3]))
    return found[1] if found else None


def _check_command(plan: Plan, body: Body, report: Report) -> None:
    launchers = (_launcher(command.arguments) for command in body.commands if not command.substituted)
    if not (launcher := next(filter(None, launchers), None)):
        return
    if plan.launcher.name != "none":
        _refuse_nested("command", launcher, report)
    elif re.match("srun|jsrun|mpi", launcher) and not plan.raw_roles & {"nodes", "tasks"}:
        message = f"the header asks for one task, and nothing gives {launcher}'s ranks their own GPUs or cores"
        report.note("own-launcher", "command", message, "Write only the program, with `launcher: mpi`.")


def _check_scheduler(plan: Plan, key: str, body: Body, report: Report) -> None:
    """Another scheduler's launcher is not found, and without `strict` the job would succeed all the same."""
    job, interpreter = plan.job, other_shell(plan.job)
    if key in ("command", "script") and interpreter and not any(word.endswith("sh") for word in interpreter):
        return
    callers: dict[str, list[Command]] = {}
    for command in (*body.commands, *body.listed):
        words = _launched(command)[1] if command.program == "launch" else command.words
        for index in started(words):
            callers.setdefault(words[index].name, []).append(command)
    lookups = body.calls("command", "which", "type", "hash", "[", "[[", "test")
    looked_for = " ".join(word.text for command in lookups for word in command.words)
    for name in sorted(callers.keys() & _OF_A_SCHEDULER - plan.scheduler.launchers - plan.scheduler.remote_shells):
        # It may be there after all: this machine may be a node of an allocation, or the job may define it.
        is_defined = any(name in scan(code).functions for code in (plan.site.setup, job.init, job.setup, body.text))
        if is_defined or (not plan.scheduler.allocates and shutil.which(name)):
            continue
        # A substitution may have a fallback, or be only part of some text.
        may_fail = (one.substituted and (one.after == "||" or not body.runs(one.start)) for one in callers[name])
        say = report.note if all(may_fail) or re.search(rf"\b(?:{name}|{JOB_ID})\b", looked_for) else report.error
        say(
            "unsupported",
            key,
            f"{plan.scheduler.title} has no {name}",
            "Use `launcher: mpi`, and `launch PROGRAM` in a script.",
        )


def _refuse_nested(key: str, launcher: str, report: Report) -> None:
    remedy = "Write only the program; `launcher` starts it. Options go in `launcher_args`."
    report.error("own-launcher", key, f"every rank would start its own `{launcher}`", remedy)


def _launched(call: Command) -> tuple[list[Word], list[Word]]:
    """The options that `launch` knows, and the words after them."""
    words, index = call.arguments, 1
    while index < len(words) and (option := re.match(r"--(?:nodes|tasks|gpus|cpus)(=|$)", words[index].text)):
        index += 1 if option[1] else 2
    index += index < len(words) and words[index].text == "--"
    return words[1:index], words[index:]


def _check_call(plan: Plan, call: Command, report: Report) -> None:
    options, program = _launched(call)
    reads = ("<" in operator and target.text != "/dev/null" for operator, target in call.redirections)
    if call.before in ("|", "|&") or any(reads):
        remedy = "Redirect inside the rank: `launch bash -c './program < input'`."
        report.error(
            "bad-launch", "script", "ranks get no standard input from `launch`, so that loops keep theirs", remedy
        )
    if early := _rank_variable(plan, _expanded([*call.arguments, *(target for _, target in call.redirections)])):
        remedy = f"Let each rank expand it: `launch bash -c './program ${early}'`."
        report.error("early-rank", "script", f"the script expands ${early} once, before there are ranks", remedy)
    if plan.launcher.name != "none" and (nested := _launcher(program)):
        _refuse_nested("script", nested, report)
    if program and program[0].text.startswith("-") and not (options and options[-1].text == "--"):
        remedy = "It takes --nodes, --tasks, --gpus and --cpus. The launcher's own options go in `launcher_args`."
        report.error("bad-launch", "script", f"`launch` has no option {program[0].text}", remedy)
    sizes = dict(re.findall(r"--(nodes|tasks|gpus|cpus)[= ](\S+)", " ".join(word.text for word in options)))
    is_apart = sizes.keys() & {"gpus", "cpus"} or (plan.launch_nodes > 1 and sizes)
    if call.in_background and not is_apart:
        remedy = f"Give each its own with `{'--gpus' if plan.request.gpus_per_node else '--cpus'} N`."
        report.note(
            "shared-gpu", "script", "launches that run at the same time on a node get the same GPUs and cores", remedy
        )
    _check_share(plan, sizes, report)


def _check_share(plan: Plan, sizes: dict[str, str], report: Report) -> None:
    """The script checks more, but only after the queue."""
    units = plan.farm.member.units if plan.farm else plan.units_per_node
    cpus = units * max(1, plan.request.cpus_per_node // plan.units_per_node)
    for option, per_node in (("gpus", units if plan.request.gpus_per_node else 0), ("cpus", cpus)):
        most = per_node * plan.launch_nodes
        if re.fullmatch("[0-9]{1,9}", wanted := sizes.get(option, "")) and int(wanted) > most:
            message = f"`launch --{option} {wanted}` can never start, since there are only {most}"
            report.error("bad-launch", "script", message, "Ask for fewer, or make the job larger.")


def _expanded(words: Iterable[Word]) -> list[str]:
    return [variable.name for word in words for variable in word.variables]


def _rank_variable(plan: Plan, names: Iterable[str]) -> str | None:
    """The first that only a rank has, unless the job assigns it itself."""
    job = plan.job
    for name in names:
        portable = PORTABLE_VARIABLES.get(name, name)
        # Elsewhere RANK is as likely to be a matrix's.
        if plan.launcher.meets_at_port if name == "RANK" else re.fullmatch(_RANK_VARIABLE, portable):
            assigned = (scan(code).assigned for code in (job.init, job.setup, job.script))
            if not any(name in own for own in (job.env, job.swept, *assigned)):
                return name
    return None


def _check_assignments(plan: Plan, key: str, body: Body, report: Report) -> None:
    for command in (command for command in body.commands if not command.in_function):
        if early := _rank_variable(plan, _expanded(value for _, value in command.assignments())):
            # Under a condition, the line may be meant for a rank that runs the same text.
            say = report.note if command.nested or command.before in ("&&", "||") else report.error
            remedy = "Assign it in the command that each rank runs."
            say("early-rank", key, f"this runs once, before there are ranks, so ${early} is not a rank's own", remedy)
