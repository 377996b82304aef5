"""What Slurm offers to the rest of hpcgen."""

import os
import re

from hpcgen.errors import Report
from hpcgen.model import Directive, Plan, Role, Scheduler
from hpcgen.names import file_stem
from hpcgen.schedulers.slurm import SlurmDescriptor, folders, header, options
from hpcgen.spec.site import Site

# srun takes these options from SLURM_* variables too, which a job that was submitted from another inherits.
_OF_STEPS = """--mem --mem-per-cpu --mem-per-gpu --gpus --gpus-per-node --gpus-per-task --gpus-per-socket --gpu-bind
    --tres-bind --tres-per-task --cpus-per-gpu --ntasks-per-gpu --distribution --hint --cpu-bind"""
_GPU_GRES = re.compile(r"(?:^|,)(?:gres[:/])?gpu(?:$|[:,=])")


class Slurm(SlurmDescriptor, Scheduler):
    option_roles = {
        "--nodes": "nodes",
        "--ntasks": "tasks",
        "--ntasks-per-node": "tasks",
        "--ntasks-per-gpu": "tasks",
        "--cpus-per-task": "cpus",
        "--cpus-per-gpu": "cpus",
        "--gpus": "gpus",
        "--gpus-per-node": "gpus",
        "--gpus-per-socket": "gpus",
        "--gpus-per-task": "gpus",
        # With this, as with --gpu-bind, a task no longer sees the host's list.
        "--tres-bind": "gpus",
        "--array": "array",
        "--chdir": "workdir",
        "--output": "output",
        "--error": "error",
    }
    # sbatch refuses these beside the generated option, so each takes its place.
    same_as = {
        "--mem-per-cpu": "--mem",
        "--mem-per-gpu": "--mem",
        "--cpus-per-gpu": "--cpus-per-task",
        "--no-requeue": "--requeue",
        "--oversubscribe": "--exclusive",
    }

    directives = staticmethod(header.directives)
    settle_header = staticmethod(folders.escape_folder)
    split = staticmethod(options.split)
    spell = staticmethod(options.spell)
    canonical = staticmethod(options.canonical)
    warning_signal = staticmethod(header.warning_signal)

    def log_pattern(self, token: str, plan: Plan, in_array: bool) -> str:
        if token == "%x" and re.search(r"[/%\\]", plan.name):
            return file_stem(plan.name)
        # Outside an array, Slurm's %a is 4294967294 where LSF's %I is 0.
        index = "%a" if in_array else "0"
        return {"%J": "%A" if in_array else "%j", "%I": index, "%a": index}.get(token, token)

    def roles(self, directive: Directive) -> set[Role]:
        if directive.option in ("--gres", "--tres-per-task") and _GPU_GRES.search(directive.value or ""):
            return {"gpus"}
        if directive.option == "--gpu-bind":
            return set() if directive.value == "none" else {"gpus", "binding"}
        if directive.option == "--tres-per-task" and "cpu" in (directive.value or ""):
            return {"cpus"}
        return super().roles(directive)

    def override(self, header: list[Directive], raws: list[Directive], report: Report) -> list[Directive]:
        # A total takes the place of the one task that the header asks for by default.
        if total := next((raw for raw in raws if raw.option in ("--ntasks", "--ntasks-per-gpu")), None):
            header = [total if old == Directive("--ntasks-per-node", "1") else old for old in header]
        return super().override(header, raws, report)

    def merge(self, rivals: list[Directive], report: Report) -> Directive:
        if rivals[-1].option != "--gres":
            return rivals[-1]
        # Asking for scratch space must not cost the job its GPUs.
        start = max((position for position, rival in enumerate(rivals) if self.roles(rival)), default=-1)
        return rivals[-1]._replace(value=",".join(rival.value or "" for rival in rivals[start:]))

    def check_raw(self, header: list[Directive], raws: list[Directive], site: Site, report: Report) -> None:
        from hpcgen.schedulers.slurm.manual import MANUAL  # which most jobs do not need

        MANUAL.check_raw(header, raws, report)

    def cluster(self, plan: Plan) -> str | None:
        stated = next((found.value for found in plan.directives if found.option in ("--clusters", "--cluster")), None)
        return os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS") or stated

    def most_launches(self, site: Site) -> int | None:
        return int(site.settings.max_steps)

    def binds(self, launcher: str) -> bool:
        return launcher in ("srun", "torch", "none")

    def gives_whole_nodes(self, site: Site) -> bool:
        return bool(site.settings.gpu_request == "step")

    def script_values(self, plan: Plan) -> dict[str, list[str]]:
        stated = {directive.option for directive in plan.directives}
        return {"inherited_options": [options.variable(name) for name in _OF_STEPS.split() if name not in stated]}


SCHEDULER = Slurm()
