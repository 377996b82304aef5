"""Launchers with no program of their own: the script starts the ranks."""

from __future__ import annotations

from hpcgen.errors import Report
from hpcgen.launchers.base import BaseLauncher, user_arguments
from hpcgen.launchers.mpi import Srun, site_plugin, srun_wiring
from hpcgen.model import Code, Counts, Plan, Wiring
from hpcgen.spec.job import Visible

_NUMBERS = ("hpcgen_global_rank", "hpcgen_local_rank")
_FORK = Code(("hpcgen_fork_ranks",), ("fork", "each", "processes"))


def rendezvous(plan: Plan) -> Code:
    """A script may run several launches at once, which only their process ids tell apart."""
    launch = ' "$((BASHPID % 97))"' if plan.job.script else ""
    return Code((f"hpcgen_choose_master{launch}",), ("rendezvous",))


class Once(BaseLauncher):
    name = "none"
    visible: Visible = "all"

    def check_arguments(self, plan: Plan, report: Report) -> None:
        if plan.job.launcher_args:
            report.error("launcher_args", "there is no launcher to take them", "Name one with `launcher`.")

    def wire(self, plan: Plan, counts: Counts, *options: str) -> Wiring:
        return Wiring(*_NUMBERS, on_node=Code(("hpcgen_global_rank=0 hpcgen_local_rank=0", "hpcgen_rank")))


class Blaunch(BaseLauncher):
    """Without hosts, blaunch starts a task for every slot. So it runs once on each host, which forks its ranks."""

    name = "blaunch"
    native = True
    own_options = "-z -u -no-shell"

    def wire(self, plan: Plan, counts: Counts, *options: str) -> Wiring:
        start = plan.scheduler.on_each_node(plan, counts, "hpcgen_node", *user_arguments(plan))
        return Wiring(*_NUMBERS, start, _FORK)


class Torch(BaseLauncher):
    name = "torch"
    meets_at_port = True
    visible: Visible = "all"

    def check_arguments(self, plan: Plan, report: Report) -> None:
        if "srun" in plan.scheduler.launchers:
            Srun().check_arguments(plan, report)
        elif plan.job.launcher_args:
            report.note("launcher_args", "ignored: they are srun's, and here the script starts the ranks itself")

    def wire(self, plan: Plan, counts: Counts, *options: str) -> Wiring:
        variables = Code(("hpcgen_export_torch_ranks",), ("torch",))
        if "srun" not in plan.scheduler.launchers:
            return Wiring(*_NUMBERS, on_node=_FORK, before=rendezvous(plan), in_rank=variables)
        # Slurm's task 0 need not be on the host that chose the port, so ranks are numbered by our own host order.
        lines = (f"hpcgen_find_node_rank {plan.scheduler.node_name}", *variables.lines)
        numbered = Code(lines, ("node", *variables.parts))
        wiring = srun_wiring(plan, counts, *site_plugin(plan), *options)
        return wiring._replace(before=rendezvous(plan), in_rank=numbered)
