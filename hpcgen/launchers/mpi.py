"""Launchers that reach every host of the job themselves."""

from collections.abc import Container

from hpcgen.errors import Report
from hpcgen.model import Launcher, Plan


class _Reaching(Launcher):
    def reaches_hosts(self, natives: Container[str]) -> bool:
        return True


class Srun(_Reaching):
    name = "srun"
    native = True
    own_options = """-n --ntasks -N --nodes --ntasks-per-node --ntasks-per-gpu -c --cpus-per-task -G --gpus
        --gpus-per-task --gpu-bind --gres --gpus-per-node --gpus-per-socket --tres-per-task --tres-bind --export"""

    def check(self, plan: Plan, report: Report) -> None:
        super().check(plan, report)
        if plan.bind == "gpu" and any(word.startswith(("--cpu-bind", "--cpu_bind")) for word in plan.job.launcher_args):
            report.error("conflict", "launcher_args", "srun and the wrapper would both bind", "Add `bind: scheduler`.")


class OpenMpi(_Reaching):
    name = "openmpi"
    own_options = """-n -np --np --n -c -N -npernode --npernode -map-by --map-by -bind-to --bind-to -H -host --host
        -hostfile --hostfile -machinefile --machinefile"""

    def check(self, plan: Plan, report: Report) -> None:
        super().check(plan, report)
        if any(word.startswith(plan.gpu_variable) for word in plan.job.launcher_args):
            message = f"forwarding {plan.gpu_variable} gives every host the first host's GPUs"
            report.error(
                "forwarded-gpus",
                "launcher_args",
                message,
                "Remove it. The job's other variables are forwarded already.",
            )


class Mpich(_Reaching):
    name = "mpich"
    own_options = "-n -np -ppn -perhost -hosts -host -f -hostfile -machinefile -bind-to -genvall -genvnone -genvlist"


class IntelMpi(Mpich):
    name = "intelmpi"
    template = "mpich"


class Jsrun(_Reaching):
    name = "jsrun"
    native = binds = places_launches = True
    own_options = "-n --nrs -r --rs-per-host -a --tasks-per-rs -c --cpu-per-rs -g --gpu-per-rs -p --np -X"


class Blaunch(_Reaching):
    name = "blaunch"
    native = forks = True
    own_options = "-z -u -no-shell"


class Pals(_Reaching):
    name = "pals"
    native = True
    own_options = "-n --np -np --ppn -ppn --hosts -hosts --hostfile -hostfile --envnone --envlist -d --depth"

    def check(self, plan: Plan, report: Report) -> None:
        super().check(plan, report)
        if plan.bind == "gpu" and any(word.startswith("--cpu-bind") for word in plan.job.launcher_args):
            report.error("conflict", "launcher_args", "PALS and the wrapper would both bind", "Add `bind: scheduler`.")
