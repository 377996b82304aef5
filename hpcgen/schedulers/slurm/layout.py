"""The nodes, tasks, CPUs and GPUs of an `#SBATCH` header, which sbatch works out from each other."""

import re

from hpcgen.errors import counted
from hpcgen.schedulers.reading import Form, Reading, Use
from hpcgen.schedulers.slurm import values
from hpcgen.schedulers.stated import Stated, count
from hpcgen.units import divide_up

_SHAPE = ("--nodes", "--ntasks", "--ntasks-per-node")
_GPU_COUNTS = ("--gpus-per-node", "--gpus", "--gpus-per-task")
_PER_TASK = frozenset({"--gpus-per-task", "--tres-per-task"})
# With these, only the nodes that Slurm picks settle the counts.
_LEAVE_TASKS_OPEN = ("--ntasks-per-gpu", "--ntasks-per-socket", "--ntasks-per-core")
_TASK_VARIABLES = frozenset({"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NTASKS_PER_NODE", "SLURM_TASKS_PER_NODE"})
_TASK_VARIABLES |= {"SLURM_CPUS_PER_TASK", "SLURM_GPUS_PER_TASK"}


class Layout:
    def __init__(self, reading: Reading, use: Use, gpu_request: str) -> None:
        self.reading, self.use, self.header = reading, use, reading.header
        self.gpu_request = gpu_request
        """How the site's rendered scripts ask for GPUs."""
        header = reading.header
        self.fewest_nodes, is_exact = header.value("--nodes", values.node_count) or (1, False)
        self.nodes = self.fewest_nodes if is_exact else None
        self.tasks = header.value("--ntasks", count)
        self.at_most = header.value("--ntasks-per-node", count)
        self.cpus_per_task = header.value("--cpus-per-task", count)
        self.cpus_per_gpu = header.value("--cpus-per-gpu", count)
        self.gres = header.value("--gres", values.gres)
        self.gpus = {option: header.value(option, values.gpus) for option in _GPU_COUNTS if header.get(option)}
        if self.gres and self.gres.gpus:
            self.gpus["--gres"] = self.gres.gpus
        self.tres_cpus, tres_gpus = header.value("--tres-per-task", values.tres_per_task) or (None, [])
        if tres_gpus:
            self.gpus["--tres-per-task"] = tres_gpus
        self.per_node: int | None = None
        self.placed: tuple[int, int] | None = None
        """Nodes, and tasks on each. Where Slurm has a choice, these are the fewest nodes that it could take."""
        self.has_choice = False
        """Whether Slurm may place the tasks in other ways than `nodes` and `per_node` say."""

    def read(self) -> None:
        self.count_nodes_and_tasks()
        self.place()
        self.add_gpus()
        self.add_tasks_and_cpus()

    def total(self, option: str) -> int:
        return sum(kind.number for kind in self.gpus.get(option) or ())

    def count_nodes_and_tasks(self) -> None:
        header, tasks = self.header, self.tasks
        if header.unreadable.intersection(_SHAPE):
            self.nodes = None
            return
        if not header.get("--nodes"):
            self.nodes = self.implied_nodes()
        nodes = self.reading.nodes = self.nodes
        self.reading.tasks = tasks
        if nodes and tasks:
            self.per_node = tasks // nodes if self.tasks_fit(tasks, nodes) else None
        elif nodes and (self.at_most or not header.get(*_LEAVE_TASKS_OPEN) or not self.use.launches):
            self.per_node = None if header.get("--ntasks-per-gpu") else self.at_most or 1
            self.reading.tasks = self.per_node and self.per_node * nodes

    def names_several_nodes(self) -> bool:
        named = self.header.get("--nodelist", "--nodefile")
        return bool(named and (named.option == "--nodefile" or re.search(r"[,\[/ ]", named.text)))

    def place(self) -> None:
        header, stated = self.header, self.header.get("--nodes")
        if self.nodes and self.per_node:
            self.placed = self.nodes, self.per_node
        elif header.unreadable.isdisjoint(_SHAPE) and (stated or not self.names_several_nodes()):
            nodes = self.nodes or self.fewest_nodes
            if self.tasks and self.at_most:
                nodes = max(nodes, divide_up(self.tasks, self.at_most))
            gpus = self.total("--gpus") or nodes * (self.total("--gres") or self.total("--gpus-per-node"))
            tasks = self.tasks or gpus * (header.value("--ntasks-per-gpu", count) or 0) or nodes * (self.at_most or 1)
            self.placed = min(nodes, tasks), divide_up(tasks, nodes)

    def implied_nodes(self) -> int | None:
        if self.names_several_nodes():
            return None
        if self.tasks and self.at_most:
            return divide_up(self.tasks, self.at_most)
        if self.total("--gpus") and (each := self.total("--gres") or self.total("--gpus-per-node")):
            return divide_up(self.total("--gpus"), each)
        if self.tasks == 1 or max(self.tasks or 1, self.total("--gpus")) == 1:
            return 1
        if self.use.launches:
            return None
        self.has_choice = True
        return 1

    def tasks_fit(self, tasks: int, nodes: int) -> bool:
        """Whether each node gets the same number."""
        findings, at_most = self.header.findings, self.at_most
        line = self.header.all("--ntasks")[0].line
        if tasks < nodes:
            message = f"{counted(tasks, 'task')} cannot use {nodes} nodes, so Slurm gives the job only {tasks}"
            findings.error("task-count", line, message, "Use --ntasks-per-node in place of --ntasks.")
            return False
        if at_most and tasks != nodes * at_most:
            message = (
                f"{counted(nodes, 'node')} with {at_most} each make {counted(nodes * at_most, 'task')}, not {tasks}"
            )
            result = "so the job cannot start" if tasks > nodes * at_most else f"and Slurm starts only {tasks}"
            remedy = "Remove --ntasks, or make the counts agree."
            harmless = not self.header.get("--nodes") or (tasks < nodes * at_most and not self.use.launches)
            findings.error("task-count", line, f"{message}, {result}", remedy, mild=harmless)
            if tasks > nodes * at_most:
                return False
        elif not at_most and 1 < nodes < tasks and self.gpus and "--gpus-per-task" not in self.gpus:
            message = (
                f"Slurm may spread {tasks} tasks unevenly over the {nodes} nodes, such as all but one on the first"
            )
            findings.note("task-count", line, message, "Use --ntasks-per-node in place of --ntasks.")
        if nodes > 1 and not tasks % nodes and tasks != nodes * (at_most or 1):
            self.has_choice = True
        return not tasks % nodes

    def gpus_per_node(self, option: str) -> int | None:
        total = self.total(option)
        if option in _PER_TASK:
            return self.per_node and total * self.per_node
        if option == "--gpus":
            return total // self.nodes if self.nodes and not total % self.nodes else None
        return total

    def gpus_as_placed(self) -> int:
        """Enough on each node for every option."""
        nodes, tasks = self.placed or (1, 1)
        totals = ((option, self.total(option) * (tasks if option in _PER_TASK else 1)) for option in self.gpus)
        return max((divide_up(total, nodes) if option == "--gpus" else total for option, total in totals), default=0)

    def add_gpus(self) -> None:
        reading, header = self.reading, self.header
        stated: list[Stated] = header.all(*self.gpus.keys() - {"--gres"})
        if self.gres and self.gres.gpus:
            whole = header.all("--gres")[0]
            stated.append(whole._replace(value=self.gres.of_gpus))
        binding = header.get("--gpu-bind")
        per_task = not _PER_TASK.isdisjoint(self.gpus) or bool(header.get("--ntasks-per-gpu"))
        reading.binds_gpus = "none" not in binding.text if binding else per_task
        if not stated:
            return
        amounts = {self.gpus_per_node(option) for option in self.gpus}
        models = {kind.model for kinds in self.gpus.values() for kind in kinds or ()} - {None}
        if len(amounts - {None}) > 1:
            message = f"{' and '.join(f'`{one}`' for one in stated)} ask for different numbers of GPUs on a node"
            header.findings.note("conflict", stated[-1].line, message, "Keep one of them.")
        amount = reading.gpus_per_node = next(iter(amounts)) if len(amounts) == 1 else None
        mixed = any(len(kinds or ()) != 1 for kinds in self.gpus.values()) or len(models) > 1
        model = next(iter(models)) if models and not mixed else None
        reading.gpu_model = model if amount else None
        keys = {"gpus_per_node": self.gpus_as_placed(), "gpu.model": model} if self.gpus_as_placed() else {}
        exact = amount and not mixed and "--tres-per-task" not in self.gpus
        part = reading.add(stated, keys, fallback="both")
        # Slurm turns each spelling into a variable of its own, which srun obeys and programs read.
        is_respelt = self.gpus.keys() != {f"--{self.gpu_request}"}
        may_spread = "--gpus" in self.gpus and (self.nodes != 1 or self.has_choice)
        if keys and (not exact or is_respelt or may_spread):
            part.form = "both"
        if self.gres and self.gres.gpus and self.gres.others:
            # A raw --gres for GPUs takes the place of every earlier one, so this comes after it.
            reading.add([whole._replace(value=self.gres.others)])

    def add_tasks_and_cpus(self) -> None:
        reading, header, nodes, per_node = self.reading, self.header, self.nodes, self.per_node
        shape, of_cpus = header.all(*_SHAPE), header.all("--cpus-per-task", "--cpus-per-gpu")
        if len(of_cpus) > 1:
            message = "sbatch refuses `--cpus-per-task` together with `--cpus-per-gpu`"
            header.findings.error("conflict", of_cpus[1].line, message, "Keep one of the two.")
        each = self.cpus_per_task
        on_node = (self.cpus_per_gpu or 0) * (reading.gpus_per_node or 0)
        if on_node and per_node and not on_node % per_node:
            each = on_node // per_node
        if reading.tasks and (each or not of_cpus):
            reading.cpus = reading.tasks * (each or 1)
        states_tasks = bool(self.tasks or self.at_most)
        # These count on the tasks, or Slurm's own count of them does.
        needs_tasks = self.use.launches or self.use.variables & _TASK_VARIABLES or header.get(*_LEAVE_TASKS_OPEN)
        if nodes == 1 and per_node and per_node > 1 and reading.cpus and not (needs_tasks or self.tres_cpus):
            # A file that the script calls may launch them all the same, so Slurm still gets the tasks.
            note = f"nothing here launches the {per_node} tasks, so elsewhere the job gets one with {reading.cpus} CPUs"
            reading.ranks = 1
            keys = {"cpus_per_task": reading.cpus}
            reading.add(shape + of_cpus, keys, form="both", generated=(*_SHAPE, "--cpus-per-task"), note=note)
            return
        if nodes and per_node:
            reading.ranks = nodes * per_node
            counts = {"nodes": nodes, "tasks_per_node": per_node if states_tasks else None}
            if self.has_choice:
                reading.add_placement(shape, counts, _SHAPE)
            else:
                # With a count, `srun -n 8` would find too few slots, and Lightning would take its workers for started.
                reading.add(shape, counts, generated=_SHAPE, omit=("--ntasks-per-node",) * (not states_tasks))
                self.keep_task_variables()
        else:
            placed = dict(zip(("nodes", "tasks_per_node"), self.placed or (), strict=False))
            reading.add_placement(shape, placed, _SHAPE)
        self.add_cpus(of_cpus, each)

    def keep_task_variables(self) -> None:
        """Programs, and the files that the script calls, see the counts that they saw."""
        lines = []
        if self.tasks and not self.at_most:
            lines.append("unset SLURM_NTASKS_PER_NODE\n")  # the keys give --ntasks-per-node in place of --ntasks
        # A rendered script hides it from one task with several GPUs or CPUs, unless the job names it.
        devices = self.reading.gpus_per_node or self.cpus_per_task or 1
        if (self.tasks or self.at_most) and self.reading.ranks == 1 and devices > 1:
            lines.append("export SLURM_NTASKS\n")
        if lines:
            self.reading.add([], {"init": "".join(lines)}, at_home=("init",))

    def add_cpus(self, stated: list[Stated], each: int | None) -> None:
        reading, tasks = self.reading, self.placed[1] if self.placed else 1
        if stated:
            roughly = divide_up((self.cpus_per_gpu or 0) * self.gpus_as_placed(), tasks) or None
            form: Form = "keys" if self.cpus_per_task else "both"
            omit = ("--cpus-per-task",) * (form == "both")
            reading.add(stated, {"cpus_per_task": each or roughly}, form=form, fallback="both", omit=omit)
        elif roughly := self.tres_cpus or divide_up(
            self.header.value("--mincpus", lambda text: count(text, 0)) or 0, tasks
        ):
            reading.add([], {"cpus_per_task": roughly}, form="both", omit=("--cpus-per-task",))
        else:
            # Even a count of one would confine srun's tasks, and replace what the site gives with a GPU or a node.
            note = "the script leaves its CPUs to the site, so the job omits --cpus-per-task"
            remedy = "To choose, write `cpus_per_task` in its place."
            reading.add([], omit=("--cpus-per-task",), note=note, remedy=remedy)
