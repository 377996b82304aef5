"""The job with no launcher."""

from hpcgen.errors import Report
from hpcgen.model import Launcher, Plan


class Once(Launcher):
    name = "none"
    visible = "all"

    def check_arguments(self, plan: Plan, report: Report) -> None:
        if plan.job.launcher_args:
            report.error("conflict", "launcher_args", "there is no launcher to take them", "Name one with `launcher`.")
