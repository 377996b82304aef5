"""What the launchers do alike."""

from __future__ import annotations

from hpcgen.errors import Report
from hpcgen.model import Plan
from hpcgen.schedulers.common import ENTER
from hpcgen.shell import quoting
from hpcgen.spec.job import Visible

WRAPPER = (ENTER, "hpcgen_rank")


class BaseLauncher:
    name = ""
    visible: Visible = "own"
    per_node = False
    binds = False
    meets_at_port = False
    allows_uneven_nodes = False
    native = False
    """Whether it is part of one scheduler."""
    takes_rendezvous_timeout = False
    own_options = ""
    """Options that set the number, the place or the GPUs of ranks, which the job's keys must decide."""

    def check(self, plan: Plan, report: Report) -> None:
        if self.native and self.name not in plan.scheduler.launchers:
            report.error("launcher", f"{plan.scheduler.title} has no {self.name}", "`launcher: mpi` works everywhere.")
        elif not plan.scheduler.starts_on_node(plan.site) and plan.launches and self.name != "jsrun":
            report.error("launcher", "at this site the script runs on a launch node", "Use `launcher: jsrun`.")
        if plan.job.timeouts.rendezvous and not self.takes_rendezvous_timeout:
            report.note("timeouts.rendezvous", f"ignored, since the launcher `{self.name}` has no such option")
        self.check_arguments(plan, report)

    def check_arguments(self, plan: Plan, report: Report) -> None:
        reserved = self.own_options.split()
        for argument in plan.job.launcher_args:
            option = argument.partition("=")[0].replace("_", "-")
            if argument == ":" or option in reserved or (option[:2] in reserved and option[2:].isdigit()):
                message = f"with `{argument}`, the launch would no longer match the header and the wrapper"
                report.error("launcher_args", message, "Use the job's keys, such as `tasks_per_node` and `bind`.")


def user_arguments(plan: Plan) -> list[str]:
    return [quoting.quote_expanding(argument) for argument in plan.job.launcher_args]


def program(plan: Plan, name: str, default: str = "") -> list[str]:
    """The words that replace the shell with a launcher, or say in one line that it is missing."""
    return ["hpcgen_exec", quoting.quote(plan.program(name, default))]
