"""Made-up hosts for the wrapper to read: a sysfs tree, an nvidia-smi, and binding tools that note their options."""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from hpcgen.units import format_ids
from tests.support import render

EXAMPLES = Path(__file__).parents[2] / "examples/topologies"


def write(path, text, executable=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")
    if executable:
        path.chmod(0o755)


def gpu_uuid(number):
    return f"GPU-{number:x}1c0ffee-1a2b-4c3d-8e4f-0123456789ab"


def mig_uuid(number):
    return f"MIG-{number:x}2badcab-1a2b-4c3d-8e4f-0123456789ab"


@dataclass
class Host:
    nodes: int
    cores: int  # per NUMA node
    threads: int = 1
    gpus: tuple = ()  # the NUMA node of each; -1 where the firmware does not say
    sockets: int = 1
    memory_only: int = 0
    adjacent_twins: bool = False
    node_step: int = 1
    vendor: str = "nvidia"

    def twins(self, core):
        if self.adjacent_twins:
            return range(core * self.threads, (core + 1) * self.threads)
        return range(core, self.cpus, self.nodes * self.cores)

    @property
    def cpus(self):
        return self.nodes * self.cores * self.threads

    def cpus_of(self, node):
        if node < 0:
            return list(range(self.cpus))
        cores = range(node * self.cores, (node + 1) * self.cores) if node < self.nodes else ()
        return sorted(cpu for core in cores for cpu in self.twins(core))

    def bus(self, number):
        return f"{number % 2 * 0x19 * (self.vendor != 'intel'):04x}:{0xC1 + number:02x}:00.0"

    def build(self, root: Path, allowed=None, mems=None):
        system, nodes = root / "sys/devices/system", range(self.nodes + self.memory_only)
        online = format_ids(node * self.node_step for node in nodes)
        write(system / "node/online", online)
        write(system / "cpu/online", f"0-{self.cpus - 1}")
        per_socket = self.nodes // self.sockets
        for node in nodes:
            folder = system / f"node/node{node * self.node_step}"
            distances = [10 if to == node else 12 if to // per_socket == node // per_socket else 32 for to in nodes]
            write(folder / "cpulist", format_ids(self.cpus_of(node)))
            write(folder / "distance", " ".join(map(str, distances)))
            write(folder / "meminfo", f"Node {node * self.node_step} MemTotal:       67108864 kB")
        for core in range(self.nodes * self.cores):
            for cpu in self.twins(core):
                write(system / f"cpu/cpu{cpu}/topology/thread_siblings_list", format_ids(self.twins(core)))
        write(
            root / "proc/self/status",
            f"Name:\tbash\nCpus_allowed:\tff\nCpus_allowed_list:\t{allowed or f'0-{self.cpus - 1}'}\n"
            f"Mems_allowed:\t01\nMems_allowed_list:\t{mems or online}\nvoluntary_ctxt_switches:\t1",
        )
        for number, node in enumerate(self.gpus):
            device = root / "sys/bus/pci/devices" / self.bus(number)
            write(device / "numa_node", node * self.node_step if node >= 0 else -1)
            write(device / "local_cpulist", format_ids(self.cpus_of(node)))
        (root / "pinned").mkdir(exist_ok=True)
        for tool, options, count in (("taskset", "$1 $2", 2), ("numactl", "$1", 1)):
            # Told to pin a process, it notes the cores under that one's id.
            pins = f'[ "$1" != -pc ] || exec echo "$2" >"{root}/pinned/$(uname -n).$3"'
            text = f'#!/bin/sh\n{pins}\nexport BOUND="$BOUND {tool} {options}"\nshift {count}\nexec "$@"'
            write(root / "bin" / tool, text, executable=True)
        getattr(self, f"add_{self.vendor}")(root)
        return root

    def add_nvidia(self, root):
        numbers = range(len(self.gpus))
        table = "\n".join(f"{n}, {gpu_uuid(n)}, 0000{self.bus(n).upper()}" for n in numbers)
        listing = "\n".join(
            f"GPU {n}: NVIDIA A100 (UUID: {gpu_uuid(n)})\n  MIG 3g.20gb     Device  0: (UUID: {mig_uuid(n)})"
            for n in numbers
        )
        write(
            root / "bin/nvidia-smi",
            f'#!/bin/sh\necho "$*" >>{shlex.quote(str(root))}/calls\n'
            f"if [ \"$1\" = -L ]; then echo '{listing}'; else echo '{table}'; fi",
            executable=True,
        )
        for n in numbers:
            information = f"Model: \t\t NVIDIA A100\nGPU UUID: \t {gpu_uuid(n)}\nBus Location: \t {self.bus(n)}"
            write(root / "proc/driver/nvidia/gpus" / self.bus(n) / "information", information)

    def add_intel(self, root):
        for bus in ("0000:00:02.0", *map(self.bus, range(len(self.gpus))), "bind"):  # the first is part of a CPU
            write(root / "sys/bus/pci/drivers/i915" / bus, "")

    def add_amd(self, root):
        nodes = root / "sys/class/kfd/kfd/topology/nodes"
        for node in range(self.nodes):
            write(nodes / f"{node}/properties", "cpu_cores_count 32\nsimd_count 0\nlocation_id 0\ndomain 0")
        for n in range(len(self.gpus)):
            write(
                nodes / f"{self.nodes + n}/properties",
                f"cpu_cores_count 0\nsimd_count 440\nvendor_id 4098\nlocation_id {(0xC1 + n) << 8}\n"
                f"domain {n % 2 * 0x19}\ndrm_render_minor {128 + n}\nunique_id {0xFEDCBA9876543210 + n}",
            )


def install(host, cluster, tools=("nvidia-smi", "taskset", "numactl")):
    """Make each of a cluster's hosts look like this one."""
    root = host.build(cluster.folder / "root")
    for tool in (tool for tool in tools if (root / "bin" / tool).exists()):
        shutil.copy(root / "bin" / tool, cluster.bin)
    cluster.export(hpcgen_root=str(root))
    if cluster.profile == "pbs" and host.vendor == "nvidia":  # which names GPUs by their UUIDs
        edits = {
            name: [f"s/{gpu_uuid(n)}/{own}/" for n, own in enumerate(cluster.gpus(name))] for name in cluster.hosts
        }
        cases = "".join(f"{name}) sed '{';'.join(edit)}' ;;\n" for name, edit in edits.items())
        cluster.program("nvidia-smi", f'#!/bin/sh\n{root}/bin/nvidia-smi "$@" | case $(uname -n) in\n{cases}esac\n')


def functions(script):
    """What a script defines, less the lines at its end that start the job."""
    return script.partition("\nread -r HOSTNAME")[0]


@dataclass
class Bound:
    cpus: list = field(default_factory=list)
    numa: list = field(default_factory=list)
    prefixes: list = field(default_factory=list)
    log: list = field(default_factory=list)


def bind(root, ranks, gpus=(), cpus=1, vendor="nvidia", node=None, only=None, mps=False):
    """How a rendered script's wrapper binds each rank of a host with this GPU list. `node` is the profile's type."""
    site = {"extends": "lsf", "node_types": {"it": {"gpu_vendor": vendor} | (node or {})}}
    write(root / "site.yaml", json.dumps(site))
    job = {"gpus_per_node": len(gpus), "tasks_per_node": ranks, "cpus_per_task": cpus, "bind": "gpu"}
    job |= {"launcher": "openmpi", "command": ["true"], "gpu": {"mps": mps}}
    (root / "job.sh").write_text(render(job, root / "site.yaml", force=True))
    # Each rank runs in turn, and its line in the log is followed by the words that bound it.
    launcher = f"""#!/bin/bash
        while [[ $1 != bash ]]; do shift; done
        for rank in {" ".join(map(str, range(ranks) if only is None else only))}; do
            OMPI_COMM_WORLD_RANK=$rank OMPI_COMM_WORLD_LOCAL_RANK=$rank "$@" || exit
        done"""
    write(root / "bin/mpirun", launcher, executable=True)
    write(root / "bin/true", '#!/bin/sh\necho "$BOUND"', executable=True)
    variables = {"PATH": f"{root}/bin:{os.environ['PATH']}", "hpcgen_root": str(root)}
    if mps:
        variables["CUDA_MPS_PIPE_DIRECTORY"] = "/none"
    elif gpus:
        variables["ROCR_VISIBLE_DEVICES" if vendor == "amd" else "CUDA_VISIBLE_DEVICES"] = ",".join(map(str, gpus))
    done = subprocess.run(["bash", "job.sh"], cwd=root, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    prefixes = [line.strip() for line in done.stdout.splitlines()]
    log = [line.partition(": ")[2] for line in done.stderr.splitlines()]
    shown = [line.split()[-1] for line in log if line.startswith("rank ")]
    cpus = [prefix and prefix.split()[2] for prefix in prefixes]
    assert [used and named for used, named in zip(cpus, shown, strict=True)] == cpus
    numa = [prefix.partition("--preferred=")[2] for prefix in prefixes]
    return Bound(cpus, numa, prefixes, [line for line in log if not line.startswith("rank ")])
