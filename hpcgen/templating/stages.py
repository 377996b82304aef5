"""The functions that lead from the batch shell to the program: the launch, the node stage and the rank stage."""

from __future__ import annotations

from hpcgen.containers import Enclosure, enclose
from hpcgen.model import Code, Counts, Plan, Wiring
from hpcgen.schedulers import scheduler_named
from hpcgen.schedulers.common import ENTER, HOLD_BACK, PACK, TAKE_BACK, find_gpus
from hpcgen.shell import quoting
from hpcgen.templating import cpus, mps

_VARIABLE_COUNTS = Counts('"$hpcgen_nodes"', '"$hpcgen_per_node"', "$((hpcgen_nodes * hpcgen_per_node))")
_PROGRAM = '"${hpcgen_program[@]}"'
_PATCH = Code(("hpcgen_patch_torch",), ("patch_torch",))
_HOST = Enclosure("rank")


def stage_functions(plan: Plan) -> dict[str, Code]:
    """Each function's body, by its name."""
    return (_launch(plan) if plan.job.script else {}) | _Stages(plan).functions() | mps.functions(plan)


def chooses_hosts(plan: Plan) -> bool:
    """Whether a launch may take some of the job's hosts. jsrun keeps track of them itself."""
    return bool(plan.job.script and plan.launches and plan.request.nodes > 1 and plan.launcher.name != "jsrun")


def _launch(plan: Plan) -> dict[str, Code]:
    call = 'hpcgen_unless_warned hpcgen_launch_some "$@"' if plan.job.checkpoint else '(hpcgen_launch_some "$@")'
    steps = Code.join(
        "hpcgen_reset_shell",
        "hpcgen_outlast_signals",
        Code(('hpcgen_size_launch "$@"',), ("script",)),
        Code(("hpcgen_take_hosts",), ("take_hosts",)) if chooses_hosts(plan) else None,
        f"hpcgen_launch {_PROGRAM}",
    )
    return {"launch": Code((f"{call} || return",)), "hpcgen_launch_some": steps}


def _counts(plan: Plan) -> Counts:
    if plan.job.script or plan.ranks_follow_cpus:
        return _VARIABLE_COUNTS
    nodes, ranks = plan.request.nodes, plan.ranks_per_node
    return Counts(str(nodes), str(ranks), str(nodes * ranks))


def _binding(plan: Plan) -> Code:
    vendor = ("bind_amd",) if plan.vendor == "amd" else ("bind_nvidia", "smi")
    return Code(
        ("hpcgen_bind",), ("bind", "place", *(("locate", "gpus", *vendor) if plan.request.gpus_per_node else ()))
    )


class _Stages:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.gpus = bool(plan.request.gpus_per_node)
        self.counts = _counts(plan)
        self.container = enclose(plan) or _HOST
        # No scheduler reaches into a container that holds the whole job.
        whole_job = self.container.around == "job"
        launching = plan._replace(scheduler=scheduler_named("local")) if whole_job else plan
        self.wiring: Wiring = plan.launcher.wire(launching, self.counts, *self.container.srun_options)
        # One host needs no scheduler to reach it, unless that also starts the container.
        self.direct = not self.wiring.start.lines and plan.request.nodes == 1 and not self.container.srun_options
        self.holds_back = self.gpus and not self.direct and not whole_job and plan.scheduler.allocates

    def functions(self) -> dict[str, Code]:
        functions = self.job_stage()
        if self.wiring.on_node.lines:
            functions |= self.node_stage()
        return functions | self.rank_stage()

    def job_stage(self) -> dict[str, Code]:
        plan, wiring, container = self.plan, self.wiring, self.container
        before = Code.join(Code(parts=("launch",)), container.opening, wiring.before)
        if self.direct:
            start = Code(('hpcgen_node "${hpcgen_hosts[0]}"',))
        else:
            step = wiring.start
            if not step.lines:
                step = plan.scheduler.on_each_node(plan, self.counts, "hpcgen_node", *container.srun_options)
            start = Code.join(HOLD_BACK if self.holds_back else None, PACK, container.before_srun, step)
        if container.around != "job":
            return {"hpcgen_start": Code.join(before, start)}
        enter = quoting.statement([*container.words, ENTER, "hpcgen_follow_lifeline hpcgen_inside"])
        binding = Code(parts=() if plan.job.bind == "none" else _binding(plan).parts)
        outside = Code.join(before, find_gpus(plan) if self.gpus else None, PACK, binding, container.preparation, enter)
        return {"hpcgen_start": outside, "hpcgen_inside": Code.join(container.setup, start)}

    def host_gpus(self) -> Code:
        return Code.join(TAKE_BACK if self.holds_back else None, find_gpus(self.plan)) if self.gpus else Code()

    def node_stage(self) -> dict[str, Code]:
        plan, container = self.plan, self.container
        if plan.request.nodes > 1:
            number = Code((f"hpcgen_find_node_rank {plan.scheduler.node_name}",), ("node",))
        else:
            number = Code(("hpcgen_node_rank=0",))
        report = Code(("""trap 'hpcgen_record_exit $? "the start of the ranks"' EXIT""",), ("record",))
        first = Code.join(report, number, self.host_gpus(), cpus.on_node(plan))
        launcher = Code.join(container.setup if container.around == "node" else None, self.wiring.on_node)
        if container.around != "node" or not container.words:
            return {"hpcgen_node": Code.join(first, launcher)}
        enter = quoting.statement(["hpcgen_exec", *container.words, ENTER, "hpcgen_inside"])
        return {"hpcgen_node": Code.join(first, PACK, container.preparation, enter), "hpcgen_inside": launcher}

    def rank_gpus(self) -> Code:
        if not self.gpus:
            return Code()
        own_list = self.wiring.gpus_per_rank
        share = "0 1" if own_list else '"$HPCGEN_LOCAL_RANK" "$HPCGEN_LOCAL_SIZE"'
        return Code.join(
            f"hpcgen_gpu_count={own_list} # the launcher has divided them" if own_list else None,
            None if self.wiring.on_node.lines else self.host_gpus(),
            Code((f"hpcgen_give_gpus {self.plan.visible} {share}",), ("give_gpus", "gpus")),
            mps.in_rank(self.plan),
        )

    def rank_exit(self) -> Code:
        action, lines = "hpcgen_end_rank $?", []
        if self.plan.launcher.per_node:
            action += " && hpcgen_sign_roll succeeded"
            lines.append('hpcgen_sign_roll "$BASHPID"')
        if self.wiring.fails_by_signal:
            action += " || kill -KILL $BASHPID"
            lines.append("# This launcher overlooks a rank that fails before MPI_Init, unless it dies by a signal.")
        return Code((*lines, f"trap '{action}' EXIT"), ("record",))

    def rank_stage(self) -> dict[str, Code]:
        plan, wiring = self.plan, self.wiring
        container = self.container if self.container.around == "rank" else _HOST
        binds = plan.bind == "gpu"
        shown = ['"$hpcgen_own"' if self.gpus else "none", *['"$hpcgen_cpus"'] * binds]
        first = Code.join(
            self.rank_exit(),
            Code((f"hpcgen_number_rank {wiring.rank} {wiring.local_rank}",), ("rank",)),
            wiring.in_rank,
            self.rank_gpus(),
            _binding(plan) if binds else None,
            Code((f"hpcgen_announce {' '.join(shown)}",), ("announce",)),
            container.preparation,
        )
        prefix = [*['"${hpcgen_prefix[@]}"'] * binds, *container.words]
        # These belong next to the program: in its container, and below a runtime that would catch the signals.
        last = Code.join(container.setup, _PATCH if plan.job.timeouts.patch_torch else None)
        relays = bool(plan.job.checkpoint)
        if container.words and (last.lines or relays):
            enter = _run([*prefix, ENTER, "hpcgen_inside"])
            inside = Code.join(last, _run([_PROGRAM], relays=True) if relays else f"hpcgen_exec {_PROGRAM}")
            return {"hpcgen_rank": Code.join(first, PACK, enter), "hpcgen_inside": inside}
        run = _run([*prefix, _PROGRAM], relays=relays)
        require = 'hpcgen_require "${hpcgen_program[0]}"' if binds and not container.words else None
        return {"hpcgen_rank": Code.join(first, last, require, run)}


def _run(words: list[str], *, relays: bool = False) -> Code:
    """The last step of a rank. Its shell stays, to report how the program ends."""
    if relays:
        return Code((quoting.statement(["hpcgen_relay", *words]),), ("relay", "program", "spawn", "processes"))
    return Code((quoting.statement(["hpcgen_run_program", *words]),), ("program",))
