"""Which case a job is. The templates ask this, so that a script carries nothing for any other."""

import os
import re
from typing import Literal, NamedTuple

from hpcgen import containers
from hpcgen.model import Plan
from hpcgen.resolve.shell_text import SCHEDULER_VARIABLE, launches_in_background, other_shell, takes_shares
from hpcgen.shell.quoting import is_misread
from hpcgen.shell.scanner import is_one_program, scan
from hpcgen.spec.job import Job
from hpcgen.spec.variables import WITH_DEFAULT

_MAY_REPLACE_TRAP = frozenset({"trap", "exec", "source", ".", "eval"})
_GPU_VARIABLE = re.compile("_VISIBLE_DEVICES|CUDA_MPS_PIPE|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK")
_MODULE = re.compile(r"\b(?:module|ml)\b")
_LAUNCHER = re.compile(r"(?:srun|mpirun|mpiexec)\b")
# No function stands in for these, and to none of them is an empty word another folder.
_PLAIN_TOOLS = frozenset({"cat", "date", "echo", "gzip", "ls", "mkdir", "rm", "tar", "touch"})
_STOPS_WITH_E = ("sh", "dash", "ksh", "zsh", "csh", "tcsh")


class Case(NamedTuple):
    # The batch shell.
    shaped: bool
    """Shell text runs before the command, and may have set options, arrays or traps."""
    has_options: bool
    """It may have options before the script's first statement."""
    may_trap: bool
    """The job may replace the EXIT trap, or the shell itself."""
    may_background: bool
    needs_module: Literal["site_setup", "init", "setup"] | None
    """The text before which the `module` command must be there, unless `modules` has seen to that."""
    may_move: bool
    """It may have left the submission folder by the time of a launch."""
    sets_gpu_list: bool
    """The job may set a variable that belongs to one host."""
    named: frozenset[str]
    """The schedulers' variables that the job's own text names."""
    removed: tuple[str, ...]
    """The variables that `env` unsets, and that a rank can do without."""
    calls_launcher: bool
    """The job's own text may start ranks, without `launch`."""
    inherits: frozenset[str]
    """Variables that `env` gives as themselves, so that they get no default of ours and stay as they are found."""
    starts_on_node: bool
    in_array: bool
    packs: bool
    hosts_vary: bool
    """Raw directives decide the number of hosts."""
    fits_cpus: bool
    """Threads, and perhaps ranks, follow a limit that only the running job can see."""

    # The ending.
    cleans: bool
    guards_cleanup: bool
    """An empty variable could change a path there."""
    site_cleans: bool
    site_follows: bool
    """A site's template adds to the block `job`."""
    own_mps: bool
    supervised: bool
    """Something must follow the job however it ends. If not, the job keeps the batch shell and its `$$`."""
    leaves: bool
    """The job's variables must still be in place when its shell exits."""

    # The command.
    interpreter: tuple[str, ...]
    """The words that start the job's shell, if that is not bash."""
    takes_arguments: bool
    runs_in_bash: bool
    as_typed: bool
    """Its words mean the same in the batch shell as in a rank."""
    shares_shell: bool
    loops: bool
    """It may itself be the program that watches for `checkpoint.run`."""
    in_place: bool
    """The batch shell runs it, with no stage below."""
    simple: bool
    """In place, and nothing but one program runs."""
    bare: bool
    """Launched, and nothing else runs in the batch shell. So the launch needs no subshell."""

    # The launch.
    direct: bool
    """No launcher or scheduler stands between the batch shell and the next stage."""
    forks: bool
    has_node_stage: bool
    size_varies: bool
    chooses_hosts: bool
    holds_back: bool
    """The first host's GPU list must be kept from the others."""
    shares: bool
    """Members or launches get part of a node."""
    takes_shares: bool
    """A launch may have --gpus or --cpus."""
    watches_launches: bool
    """A launch may run in the background."""
    keeps_failures: bool
    """If one fails there, so does the job."""
    keeps_nodes: bool
    """A task that is no launch stays on each node: for its hooks, its monitor or a farm's members."""
    names_nic: bool
    names_numa: bool
    container: Literal["rank", "node", "job"] | None
    """What one container holds."""
    mounts: tuple[str, ...]
    passed_names: tuple[str, ...]


def case_of(plan: Plan) -> Case:
    job, site, launcher, scheduler = plan.job, plan.site, plan.launcher, plan.scheduler
    container, interpreter, templates = containers.scope(plan), _interpreter(plan), bool(plan.profile.templates)
    command = job.command if isinstance(job.command, str) and not interpreter else ""
    farm, hooks, node_hooks, monitors = plan.farm, job.hooks, job.has_node_hooks, plan.is_monitored
    names_nic, names_numa = (_names(job, name) for name in ("HPCGEN_NIC", "HPCGEN_NUMA"))
    wrapped = container or job.checkpoint or job.timeouts.patch_torch or plan.uses_mps or plan.bind == "gpu"
    wrapped = wrapped or "rank_setup" in hooks or names_nic or names_numa or job.rank_logs
    in_place = not plan.launches if job.script else launcher.name == "none" and not wrapped

    has_options = bool(job.shell or site.login_shell or templates)
    shaped = bool(has_options or job.init or job.setup or job.modules or job.conda or job.venv or site.setup)
    texts = (site.setup, job.init, job.setup, "" if interpreter else job.script, command if in_place else "")
    bodies = [scan(text) for text in texts if text]
    may_trap = templates or any(body.programs & _MAY_REPLACE_TRAP for body in bodies)
    one_program = bool(command) and is_one_program(command) and not scan(command).programs & _MAY_REPLACE_TRAP
    # Without a folder, the program's name could be that of a function or an alias that the job has defined.
    is_unshaped = not shaped or (one_program and not may_trap and "/" in command.split()[0])
    as_typed = one_program and is_unshaped and not is_misread(command) and not command.rstrip().endswith("\\")

    site_cleans, site_follows = _site_extends(plan, "cleanup"), _site_extends(plan, "job")
    cleans, own_mps = site_cleans or bool(job.cleanup.strip()), plan.uses_mps and not scheduler.starts_mps
    # A farm looks after the nodes, so its members need not.
    supervised = (
        cleans or bool(job.checkpoint) or (not farm and (own_mps or node_hooks or monitors or bool(plan.snapshot)))
    )
    packs, alone = bool(job.sweep) and job.pack > 1, not (shaped or supervised or job.script or farm)
    has_launch, keeps_nodes = bool(job.script) and not in_place, bool(farm) or node_hooks or monitors
    may_share = plan.interactive and not launcher.places_launches and job.bind != "scheduler"
    with_shares = has_launch and (may_share or takes_shares(job))
    watches = with_shares or (has_launch and launches_in_background(job.script))

    # No scheduler reaches into a container that holds the whole job, and a member on one node needs none.
    stays = farm and farm.member.nodes == 1 and not containers.needs_launcher(plan)
    reaches_hosts = launcher.reaches_hosts(() if container == "job" or stays else scheduler.launchers)
    direct = not reaches_hosts and plan.launch_nodes == 1 and not containers.needs_launcher(plan)
    forks = launcher.forks and (launcher.native or not reaches_hosts)
    starts_on_node, hosts_vary = scheduler.starts_on_node(site), bool(plan.raw_roles & {"nodes", "tasks"})
    leaves_host = job.nodes > 1 or hosts_vary or not starts_on_node
    own_text = _own_text(plan)
    needed = plan.gpu_variable if plan.request.gpus_per_node else None
    return Case(
        shaped=shaped,
        has_options=has_options,
        may_trap=may_trap,
        may_background=may_trap or any(body.backgrounds for body in bodies),
        needs_module=_needs_module(plan, command),
        may_move=bool(plan.snapshot or shaped or job.script or job.workdir or "workdir" in plan.raw_roles),
        sets_gpu_list=may_trap or any(map(_GPU_VARIABLE.search, (*texts, *job.env))),
        named=frozenset(SCHEDULER_VARIABLE.findall(own_text) if "_" in own_text else ()),
        removed=tuple(name for name, value in job.env.items() if value is None and name != needed),
        calls_launcher=bool(_LAUNCHER.search(own_text)),
        inherits=frozenset(name for name in WITH_DEFAULT if job.env.get(name) == f"${name}"),
        starts_on_node=starts_on_node,
        in_array=plan.in_array,
        packs=packs,
        hosts_vary=hosts_vary,
        fits_cpus=launcher.per_node or not scheduler.allocates or container == "job",
        cleans=cleans,
        guards_cleanup=bool(job.node_cleanup)
        or (cleans and (may_trap or any(body.functions for body in bodies) or _has_paths(job.cleanup))),
        site_cleans=site_cleans,
        site_follows=site_follows,
        own_mps=own_mps,
        supervised=supervised,
        # A command's variables are its ranks', and not cleanup's.
        leaves=cleans and bool(job.script or site_follows) if supervised else may_trap,
        interpreter=interpreter,
        takes_arguments=bool(plan.arguments),
        runs_in_bash=bool(command),
        as_typed=as_typed,
        shares_shell=bool(command) and shaped and not as_typed,
        loops=bool(
            job.checkpoint
            and job.checkpoint.run
            and re.search(r"\b(?:while|until|for)\b", f"{job.command}{job.script}")
        ),
        in_place=in_place,
        simple=in_place and alone and not packs and (one_program or not command),
        bare=alone and not in_place,
        direct=direct,
        forks=forks,
        has_node_stage=forks or launcher.per_node,
        size_varies=plan.ranks_follow_cpus or has_launch or bool(farm),
        chooses_hosts=with_shares or (has_launch and plan.launch_nodes > 1 and not launcher.places_launches),
        holds_back=bool(needed) and leaves_host and (keeps_nodes or not direct) and container != "job",
        shares=with_shares or bool(farm),
        takes_shares=with_shares,
        watches_launches=watches,
        keeps_failures=watches and job.strict and not plan.interactive,
        keeps_nodes=keeps_nodes,
        names_nic=names_nic,
        names_numa=names_numa,
        container=container,
        mounts=containers.mounts(plan) if container else (),
        passed_names=containers.passed_names(plan) if container else (),
    )


def _own_text(plan: Plan) -> str:
    """Quoted text counts, since `bash -c` or `eval` may run it."""
    job = plan.job
    command, words = ("", job.command) if isinstance(job.command, tuple) else (job.command, ())
    shell = filter(None, (plan.site.setup, job.init, job.setup, job.script, job.cleanup, command, *job.hooks.values()))
    without_comments = (scan(text).code if "#" in text else text for text in shell)
    return "\n".join([*without_comments, *words, *filter(None, job.env.values())])


def _names(job: Job, variable: str) -> bool:
    """A comment counts, for a program that reads the variable itself."""
    words = job.command if isinstance(job.command, tuple) else (job.command or "",)
    texts = (job.init, job.setup, job.script, job.rank_setup, job.container.setup, *words)
    return any(variable in text for text in texts)


def _needs_module(plan: Plan, command: str) -> Literal["site_setup", "init", "setup"] | None:
    def calls(*texts: str) -> bool:
        return any(_MODULE.search(text) and scan(text).programs & {"module", "ml"} for text in texts if text)

    job = plan.job
    if calls(plan.site.setup):
        return "site_setup"
    if calls(job.init):
        return "init"
    script = "" if other_shell(job) else job.script
    return "setup" if not job.modules and calls(job.setup, script, command, *job.hooks.values()) else None


def _has_paths(cleanup: str) -> bool:
    """False only where that is plain to see."""
    body = scan(cleanup)
    has_variable_near_path = any("$" in line and re.search(r"[/*\\]", line) for line in cleanup.split("\n"))
    return bool(has_variable_near_path or body.quoted or body.functions or body.programs - _PLAIN_TOOLS)


def _interpreter(plan: Plan) -> tuple[str, ...]:
    words = other_shell(plan.job)
    stops = plan.job.strict and any(os.path.basename(word) in _STOPS_WITH_E for word in words[:2])
    return (*words, "-e") if stops else tuple(words)


def _site_extends(plan: Plan, block: str) -> bool:
    if not plan.profile.templates:
        return False
    from hpcgen.templating.overrides import extends_block

    return extends_block(plan, block)
