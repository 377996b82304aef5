"""The nodes, tasks, CPUs, GPUs and memory of a `#PBS` header: chunks and their places, or totals for the job."""

from typing import Any

from hpcgen.errors import counted
from hpcgen.schedulers.pbs import COUNTS, PbsSettings, values
from hpcgen.schedulers.pbs.torque import TorqueHeader
from hpcgen.schedulers.pbs.values import MEGABYTE, Chunk, Place
from hpcgen.schedulers.reading import Reading, Use
from hpcgen.schedulers.stated import Stated
from hpcgen.spec.fields import Memory
from hpcgen.spec.site import Site
from hpcgen.units import divide_up, format_size

_TOTALS = tuple(f"-l {name}" for name in COUNTS)
_GPU_MODELS = ("gpu_type", "gpu_model", "gputype", "accelerator_model")
_MEANT = {"gpus": "ngpus", "gpu": "ngpus", "ngpu": "ngpus", "ppn": "mpiprocs", "cpus": "ncpus", "ncpu": "ncpus"}
_COUNT_TASKS = frozenset({"PBS_NODEFILE", "PBS_NP", "PBS_NUM_PPN"})
# Only sites that spread totals over nodes have these.
_OF_SPREAD_TOTALS = ("-l storage", "-l jobfs", "-l wd")


def settings_of(site: Site | None) -> PbsSettings:
    return site.settings if site else PbsSettings.model_construct()


class Layout:
    def __init__(self, reading: Reading, use: Use, site: Site | None) -> None:
        self.reading, self.use, self.site = reading, use, site
        self.header, self.findings = reading.header, reading.header.findings
        self.settings = settings_of(site)
        self.generated = ("-l select",) if self.settings.request == "chunks" else ("-l ncpus", "-l ngpus", "-l mem")
        self.rules = site and site.rules_for(site.queue_named(reading.queue or site.default_queue or ""))
        self.node = site.node_for(self.rules) if site and self.rules else None
        self.is_exclusive = False
        self.notes: list[str] = []
        self.is_exact = True
        """Whether the keys give PBS the same request."""
        self.first = Chunk(1, {})
        """The chunk in which the script runs."""

    def read(self) -> None:
        header = self.header
        self.reading.whole_nodes = bool(self.rules and self.rules.whole_node)
        if not header.unreadable.isdisjoint(("-l select", "-l place", "-l nodes", "-l procs", *_TOTALS)):
            return
        if select := header.get("-l select"):
            self.read_chunks(select)
        elif header.get(*_TOTALS):
            self.read_totals(header.all(*_TOTALS))
        else:
            note = f"the script leaves its resources to the site, so the job omits {self.generated[0]}"
            self.reading.add([], omit=self.generated, note=note, remedy="To give counts, take it out of `omit`.")

    def read_chunks(self, select: Stated) -> None:
        chunks, place = values.select(select.text), self.header.value("-l place", values.place) or Place()
        self.first, copies = chunks[0], sum(chunk.copies for chunk in chunks)
        self.is_exclusive = place.sharing.startswith("excl")
        self.reading.whole_nodes |= self.is_exclusive
        self.check_chunks(select, chunks, place)
        stated = self.header.all("-l select", "-l place")
        if any(chunk.resources != self.first.resources for chunk in chunks):
            self.add_unlike(stated, chunks)
            return
        self.is_exact = self.settings.request == "chunks" and place.sharing in ("", "exclhost") and not place.group
        self.is_exact &= "ncpus" in self.first.resources or "ncpus" not in self.settings.resources
        is_packed = place.arrangement == "pack"
        if copies > 1 and place.arrangement != "scatter":
            self.is_exact = False
            # A chunk of one CPU stands for a process, not for a node.
            is_small = self.first.number("ncpus") == 1 and not self.first.number("ngpus")
            if not is_packed:
                is_packed = is_small and not self.reading.whole_nodes
                nodes = counted(1 if is_packed else copies, "node")
                self.notes.append(f"PBS may put the {copies} chunks on any hosts; elsewhere the job gets {nodes}")
        self.add(stated, 1 if is_packed else copies, copies if is_packed else 1)
        if is_packed and place.arrangement != "pack":
            self.reading.nodes = None

    def add_unlike(self, stated: list[Stated], chunks: list[Chunk]) -> None:
        """Other schedulers get enough for the largest chunk on every node."""
        copies = sum(chunk.copies for chunk in chunks)
        most = {name: max(chunk.number(name) for chunk in chunks) for name in COUNTS if name != "ompthreads"}
        cpus, tasks = most["ncpus"] or 1, most["mpiprocs"] or 1
        keys = {"nodes": copies, "tasks_per_node": tasks, "cpus_per_task": divide_up(cpus, tasks)}
        keys |= {"gpus_per_node": most["ngpus"]} if most["ngpus"] else {}
        memory = {"memory": format_size(divide_up(most["mem"], MEGABYTE))} if most["mem"] else {}
        note = f"the chunks differ, so they stay raw; elsewhere each of {copies} nodes gets the most that any asks for"
        remedy = "Check `nodes`, `tasks_per_node` and the number of ranks that the script starts."
        self.reading.add(stated, keys | memory, form="both", generated=self.generated, note=note, remedy=remedy)

    def read_totals(self, stated: list[Stated]) -> None:
        total = Chunk(1, {one.option[3:]: one.text for one in stated})
        self.is_exact = self.settings.request == "totals" and "ncpus" in total.resources
        self.check_memory(stated[0].line, [total])
        nodes, cpus, is_known = 1, total.number("ncpus"), True
        if self.settings.request == "totals" or self.header.get(*_OF_SPREAD_TOTALS):
            each = self.cpus_of_a_node()
            nodes, is_known = divide_up(cpus or 1, each) if each else 1, bool(each) or cpus <= 1
        if not is_known:
            self.notes.append("the totals may span nodes, but without -p SITE they are taken for one node's")
        shares = {name: str(divide_up(total.number(name), nodes)) for name in total.resources if name != "ompthreads"}
        self.first = Chunk(nodes, total.resources | shares)
        self.is_exact &= not any(total.number(name) % nodes for name in shares)
        self.add(stated, nodes, 1, are_totals=True)
        if not is_known:
            self.reading.nodes = self.reading.gpus_per_node = None

    def cpus_of_a_node(self) -> int | None:
        return self.node.usable_cpus if self.node else None

    def given(self, name: str) -> int:
        """The CPUs or GPUs of a chunk. At some sites the header has no say, and the queue fixes them."""
        if (stated := self.first.number(name)) or name in self.settings.resources or not self.rules:
            return stated
        whole = self.node if self.rules.whole_node else None
        if name == "ngpus":
            return self.rules.max_gpus_per_node or (whole and whole.gpus) or 0
        busy = self.first.number("ompthreads") * (self.first.number("mpiprocs") or 1)
        return busy or self.rules.max_cpus_per_node or (whole and whole.usable_cpus) or 0

    def add(self, stated: list[Stated], nodes: int, together: int, *, are_totals: bool = False) -> None:
        """`together` is the number of chunks on a node."""
        reading, chunk = self.reading, self.first
        slots, gpus = (chunk.number("mpiprocs") or 1) * together, self.given("ngpus") * together
        cpus = (self.given("ncpus") or 1) * together
        if not self.given("ncpus") and not are_totals:
            self.notes.append("the chunk leaves its CPUs, and perhaps GPUs, to the site, and so does the job")
        tasks = self.tasks_per_node(nodes, slots, cpus, are_totals)
        self.is_exact &= not cpus % tasks and (are_totals or tasks == slots)
        reading.nodes, reading.ranks, reading.gpus_per_node = nodes, nodes * tasks, gpus or None
        reading.tasks = nodes * slots if chunk.number("mpiprocs") else None
        reading.cpus = nodes * cpus if self.given("ncpus") else None
        keys: dict[str, Any] = {"nodes": nodes, "tasks_per_node": tasks, "gpus_per_node": gpus or None}
        keys["cpus_per_task"] = divide_up(cpus, tasks) if reading.cpus else None
        if chunk.number("mem") >= MEGABYTE:
            reading.memory = Memory(divide_up(chunk.number("mem") * together, MEGABYTE))
            keys["memory"] = format_size(reading.memory.megabytes)
        keys |= {"exclusive": self.is_exclusive or None, "gpu.model": self.gpu_model() if gpus else None}
        others = [name for name in chunk.resources if not self.is_said(name, keys)]
        features = [name for name in others if chunk.resources[name].lower() == "true"]
        keys["constraint"] = "&".join(features) or None
        self.is_exact &= features == others
        self.add_threads(cpus, tasks)
        reading.add(
            stated,
            keys,
            form="keys" if self.is_exact else "both",
            fallback="both",
            generated=self.generated,
            note=", and ".join(self.notes),
            remedy="To choose another layout, set `nodes`, `tasks_per_node` and `cpus_per_task`.",
        )

    def tasks_per_node(self, nodes: int, slots: int, cpus: int, are_totals: bool) -> int:
        use = self.use
        if self.first.number("mpiprocs"):
            if nodes > 1 or slots == 1 or use.launches or use.variables & _COUNT_TASKS:
                return slots
            self.notes.append(
                f"nothing here launches the {slots} tasks, so elsewhere the job gets one with {cpus} CPUs"
            )
            return 1
        # Other schedulers' launchers go by the number of tasks, which such a header leaves out.
        if use.ranks is not None and not use.ranks % nodes:
            return use.ranks // nodes or 1
        if use.launches and cpus > slots:
            slots = cpus if are_totals else slots
            self.notes.append(f"with no mpiprocs, elsewhere the job gets {counted(slots, 'task')} on each node")
        return slots

    def gpu_model(self) -> str | None:
        named = [f"{name}={value}" for name, value in self.first.resources.items()]
        for name, model in self.site.gpu_models.items() if self.site else ():
            if model.chunk in named:
                self.reading.gpu_model = model.chunk
                return name
        return next((self.first.resources[name] for name in _GPU_MODELS if name in self.first.resources), None)

    def is_said(self, name: str, keys: dict[str, Any]) -> bool:
        """Whether the keys, or the site, bring this resource of the chunk."""
        if name in COUNTS:
            return name in self.settings.resources and bool(
                keys.get("memory") if name == "mem" else self.first.number(name)
            )
        spelt = f"{name}={self.first.resources[name]}"
        is_model = keys["gpu.model"] and spelt == (self.reading.gpu_model or f"gpu_type={keys['gpu.model']}")
        return bool(is_model) or spelt in self.settings.resources

    def add_threads(self, cpus: int, tasks: int) -> None:
        """PBS sets both OMP_NUM_THREADS and NCPUS to ompthreads, which the keys give as each task's CPUs."""
        if threads := self.first.number("ompthreads"):
            self.is_exact &= threads * tasks == cpus
            self.reading.add([], {"env.OMP_NUM_THREADS": threads}, fallback="keys")
        elif tasks > 1 and self.use.body and "NCPUS" in self.use.body.code and self.settings.request == "chunks":
            self.is_exact = False

    def check_chunks(self, select: Stated, chunks: list[Chunk], place: Place) -> None:
        findings, copies = self.findings, sum(chunk.copies for chunk in chunks)
        self.check_memory(select.line, chunks)
        for name in sorted({name for chunk in chunks for name in chunk.resources} & _MEANT.keys()):
            message = f"PBS has no resource `{name}`; unless the site adds it, the job is refused"
            findings.note("unknown-option", select.line, message, f"Did you mean `{_MEANT[name]}`?")
        cpus, of_node = min(chunk.number("ncpus") for chunk in chunks), self.cpus_of_a_node()
        is_process = cpus == 1 and not self.first.number("ngpus")
        fills_host = (self.rules and self.rules.whole_node) or (of_node and 2 * cpus > of_node)
        if copies > 1 and not (place.arrangement or is_process or fills_host):
            message = f"unless the site sees to it, PBS puts as many of the {copies} chunks on one host as fit"
            findings.note("one-host", select.line, message, "For a host each, add `-l place=scatter`.")

    def check_memory(self, line: int, chunks: list[Chunk]) -> None:
        if few := next((chunk for chunk in chunks if 0 < chunk.number("mem") < MEGABYTE), None):
            message = f"the job asks for {counted(few.number('mem'), 'byte')} of memory, since mem counts in bytes"
            self.findings.error("unreserved-memory", line, message, "Give the unit, like `mem=64gb`.")
        if not self.use.body or isinstance(self.header, TorqueHeader) or self.reading.whole_nodes:
            return
        site, settings = self.site, self.settings
        has_default = settings.default_memory or (site and site.rules_for(None).memory_per_cpu)
        if "mem" in settings.resources and not has_default and not any("mem" in one.resources for one in chunks):
            message = "the job asks for no memory, and PBS may then hold it to 256MB"
            self.findings.note("unreserved-memory", line, message, "Add `mem=`, unless the site has a default.")
