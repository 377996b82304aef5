"""Launchers that start every rank of the job themselves."""

from __future__ import annotations

import re

from hpcgen.errors import Report
from hpcgen.launchers.base import WRAPPER, BaseLauncher, program, user_arguments
from hpcgen.model import Code, Counts, Plan, Wiring
from hpcgen.schedulers.slurm.steps import srun
from hpcgen.shell import quoting


class Srun(BaseLauncher):
    name = "srun"
    native = True
    own_options = """-n --ntasks -N --nodes --ntasks-per-node --ntasks-per-gpu -c --cpus-per-task -G --gpus
        --gpus-per-task --gpu-bind --gres --gpus-per-node --gpus-per-socket --tres-per-task --tres-bind --export"""

    def check(self, plan: Plan, report: Report) -> None:
        super().check(plan, report)
        if plan.bind == "gpu" and any(word.startswith(("--cpu-bind", "--cpu_bind")) for word in plan.job.launcher_args):
            report.error("launcher_args", "srun and the wrapper would both bind", "Add `bind: scheduler`.")

    def wire(self, plan: Plan, counts: Counts, *options: str) -> Wiring:
        choice, plugin = _choose_plugin(plan)
        wiring = srun_wiring(
            plan, counts, *plugin, *options, runner="hpcgen_run_mpi" if choice.lines else "hpcgen_exec"
        )
        return wiring._replace(start=Code.join(choice, wiring.start))


def srun_wiring(plan: Plan, counts: Counts, *options: str, runner: str = "hpcgen_exec") -> Wiring:
    step = srun(plan, counts, plan.request.cpus_per_node // plan.request.tasks_per_node)
    words = [runner, *step.lines, f"--cpu-bind={'cores' if plan.bind == 'scheduler' else 'none'}", *options]
    line = quoting.statement([*words, *user_arguments(plan), *WRAPPER])
    return Wiring("SLURM_PROCID", "SLURM_LOCALID", Code((line,), step.parts))


def site_plugin(plan: Plan) -> list[str]:
    plugin = plan.site.slurm.mpi_plugin
    return [f"--mpi={quoting.quote(plugin)}"] if plugin else []


def _choose_plugin(plan: Plan) -> tuple[Code, list[str]]:
    """What runs before srun, and srun's option. The job's choice comes first, then the site's."""
    own = re.findall(r"(?:^| )--mpi[= ](\S+)", " ".join(plan.job.launcher_args))
    if own[-1:] == ["none"]:  # independent copies, on purpose
        return Code(), []
    guard = Code(("hpcgen_forbid_other_mpis",), ("mpi_guard",))
    if own:
        return Code.join(f"hpcgen_mpi={quoting.quote_expanding(own[-1])} hpcgen_mpi_is_guessed=1", guard), []
    if plugin := plan.site.slurm.mpi_plugin:
        return Code.join(f"hpcgen_mpi={quoting.quote(plugin)} hpcgen_mpi_is_guessed=1", guard), site_plugin(plan)
    choice = Code((f"hpcgen_choose_mpi_plugin {quoting.quote(plan.program('srun'))}",), ("mpi_plugin",))
    return Code.join(choice, guard), ['--mpi="$hpcgen_mpi"']


def _hosts(plan: Plan, option: str) -> str | None:
    """A launcher that asks the scheduler for its hosts takes the first, so it is told when a launch takes others."""
    if plan.scheduler.names_hosts(plan.site):
        return option
    return f"${{hpcgen_moved:+{option}}}" if plan.job.script and plan.request.nodes > 1 else None


class OpenMpi(BaseLauncher):
    name = "openmpi"
    own_options = """-n -np --np --n -c -N -npernode --npernode -map-by --map-by -bind-to --bind-to -H -host --host
        -hostfile --hostfile -machinefile --machinefile"""

    def check(self, plan: Plan, report: Report) -> None:
        super().check(plan, report)
        if any(word.startswith(plan.gpu_variable) for word in plan.job.launcher_args):
            message = f"forwarding {plan.gpu_variable} gives every host the first host's GPUs"
            report.error("launcher_args", message, "Remove it. The job's other variables are forwarded already.")

    def wire(self, plan: Plan, counts: Counts, *options: str) -> Wiring:
        lines, parts = ["hpcgen_list_variables"], ["variables"]
        words = [*program(plan, self.name, "mpirun"), f"-n {counts.total}", f"--map-by ppr:{counts.per_node}:node"]
        words.append("--bind-to none")
        if hosts := _hosts(plan, f'--host "$(hpcgen_list_hosts :{counts.per_node})"'):
            words.append(hosts)
            parts.append("hosts")
        if agent := plan.scheduler.remote_shell:
            lines.append(f"hpcgen_prepare_open_mpi {quoting.quote(plan.program(agent))}")
            parts.append(f"{plan.scheduler.name}_openmpi")
        # Open MPI sends other hosts only the variables that it is told to.
        words += ['"${hpcgen_each_variable[@]}"', *user_arguments(plan), *WRAPPER]
        start = Code((*lines, quoting.statement(words)), tuple(parts))
        return Wiring("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", start)


class Mpich(BaseLauncher):
    name = "mpich"
    own_options = "-n -np -ppn -perhost -hosts -host -f -hostfile -machinefile -bind-to -genvall -genvnone -genvlist"
    default_program = "mpiexec"
    bootstrap_option = "-launcher"
    settings: tuple[str, ...] = ()
    unbound: tuple[str, ...] = ("-bind-to none",)

    def wire(self, plan: Plan, counts: Counts, *options: str) -> Wiring:
        words = [*program(plan, self.name, self.default_program), f"-n {counts.total}", f"-ppn {counts.per_node}"]
        words += [*self.unbound, f"{self.bootstrap_option} {plan.scheduler.hydra_bootstrap}"]
        parts = ["functions", "variables"]
        if hosts := _hosts(plan, '-hosts "$(hpcgen_list_hosts)"'):
            words.append(hosts)
            parts.append("hosts")
        # By default Hydra sends every variable, the first host's GPU list and node name included.
        words += ['-genvlist "$hpcgen_variables"', *user_arguments(plan), *WRAPPER]
        start = Code(
            (*self.settings, "hpcgen_pack_functions", "hpcgen_list_variables", quoting.statement(words)), tuple(parts)
        )
        return Wiring("PMI_RANK", "MPI_LOCALRANKID", start, fails_by_signal=True)


class IntelMpi(Mpich):
    name = "intelmpi"
    default_program = "mpirun"
    bootstrap_option = "-bootstrap"
    settings = (
        "# Intel MPI pins ranks by default, and lets the scheduler's slot counts overrule -ppn.",
        "export I_MPI_PIN=0 I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=0",
    )
    unbound = ()


class Jsrun(BaseLauncher):
    name = "jsrun"
    native = True
    binds = True
    own_options = "-n --nrs -r --rs-per-host -a --tasks-per-rs -c --cpu-per-rs -g --gpu-per-rs -p --np -X"

    def wire(self, plan: Plan, counts: Counts, *options: str) -> Wiring:
        gpus, ranks, cpus = plan.request.gpus_per_node, plan.ranks_per_node, plan.cpus_per_rank
        # A resource set for each rank lets jsrun put it next to its GPU. Ranks that share or see all need one per node.
        set_per_rank = not gpus or (gpus >= ranks and plan.visible == "own")
        if set_per_rank:
            shape = [f"-n {counts.total}", f"-r {counts.per_node}", "-a 1", f"-c {cpus}", f"-g {gpus // ranks}"]
        else:
            shape = [f"-n {counts.nodes}", "-r 1", f"-a {counts.per_node}", f"-c {ranks * cpus}", f"-g {gpus}"]
        binding = "-b none" if plan.job.bind == "none" else f"-b packed:{cpus}"
        # With -X 1, a rank that fails ends the others.
        line = quoting.statement([*program(plan, self.name), *shape, binding, "-X 1", *user_arguments(plan), *WRAPPER])
        return Wiring(
            "JSM_NAMESPACE_RANK",
            "JSM_NAMESPACE_LOCAL_RANK",
            Code((line,)),
            gpus_per_rank=gpus // ranks if set_per_rank else None,
            fails_by_signal=True,
        )
