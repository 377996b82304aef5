"""The masks and memory policies of real Open MPI ranks, on a real kernel with several NUMA nodes. See numa-lab."""

import os
import platform
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

import hpcgen
from tests.labs.clusters import need

LAB = Path(__file__).with_name("numa-lab")
ON_REQUEST = "the NUMA lab boots four machines, so it runs on request: HPCGEN_TEST_REQUIRE_LABS=1 pytest tests/numa"
VARIABLES = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "NUMA_LAB_TIMEOUT": "420"}
REPORT = """
read -r _ policy _ </proc/self/numa_maps
[[ $(</proc/self/status) =~ Cpus_allowed_list:.([-,0-9]+) ]]
echo "${CUDA_VISIBLE_DEVICES--} ${BASH_REMATCH[1]} $policy" >"$CASE.$HPCGEN_RANK"
"""
ENTER_CPUSET = """
mkdir /sys/fs/cgroup/job
echo 2-5,10-13 >/sys/fs/cgroup/job/cpuset.cpus
echo 1-2 >/sys/fs/cgroup/job/cpuset.mems
echo $BASHPID >/sys/fs/cgroup/job/cgroup.procs
"""


class Case(NamedTuple):
    gpus: str
    ranks: list  # what each must end up with: its GPU, CPUs and memory policy
    cpus_per_task: int = 1
    before: str = ""


SHAPES = {
    "reversed": {
        "whole-node": Case(
            "0,1,2,3",
            ["0 6-7,14-15 prefer:3", "1 4-5,12-13 prefer:2", "2 2-3,10-11 prefer:1", "3 0-1,8-9 prefer:0"],
        ),
        "cpuset-far-from-gpu-0": Case("2,0", ["2 2-3,10-11 prefer:1", "0 4-5,12-13 default"], 4, ENTER_CPUSET),
    },
    "dgx": {
        "topped-up-from-the-nodes-between": Case(
            "0,1,2,3",
            ["0 0-1,4-5 prefer:1", "1 2-3,6-7 prefer:1", "2 8-9,12-13 prefer:3", "3 10-11,14-15 prefer:3"],
            4,
        )
    },
    "two-socket": {
        "two-ranks-to-a-uuid": Case(
            "GPU-d8c0ffee,GPU-3bc0ffee",
            [
                "GPU-d8c0ffee 4-5,12-13 prefer:1",
                "GPU-d8c0ffee 6-7,14-15 prefer:1",
                "GPU-3bc0ffee 0-1,8-9 prefer:0",
                "GPU-3bc0ffee 2-3,10-11 prefer:0",
            ],
        ),
        "no-gpus": Case("", ["- 0-3,8-11 default", "- 4-7,12-15 default"]),
    },
    "flat": {"silent-firmware": Case("0,1", ["0 0-1 default", "1 2-3 default"])},
}


def with_patience(script):
    """Lengthens the deadline for nvidia-smi: on a busy host, the emulator takes that long to start any program."""
    script, changed = re.subn(r"-t 45( .* timeout -s KILL )46", r"-t 300\g<1>300", script)
    assert changed == script.count("hpcgen_find_gpus() {")
    return script


def boot(shape, folder):
    """Runs all of a shape's cases in one boot."""
    steps = ["set -e"]
    for name, case in SHAPES[shape].items():
        job = {"launcher": "openmpi", "tasks_per_node": len(case.ranks), "cpus_per_task": case.cpus_per_task}
        job |= {"gpus_per_node": len(case.gpus.replace(",", " ").split()), "env": {"CASE": name}, "command": REPORT}
        (folder / f"{name}.sh").write_text(with_patience(hpcgen.render(job, profile="local")))
        steps.append(f"({case.before}\n{case.gpus and f'CUDA_VISIBLE_DEVICES={case.gpus}'} bash {name}.sh)")
    words = [LAB, shape, "--", "bash", "-c", "\n".join(steps)]
    return subprocess.run(words, cwd=folder, env=os.environ | VARIABLES, capture_output=True, text=True)


# An emulated machine keeps one core busy, so two run at a time.
@pytest.mark.skipif(os.environ.get("HPCGEN_TEST_REQUIRE_LABS") != "1", reason=ON_REQUEST)
@pytest.mark.long
@pytest.mark.timeout(480)
@pytest.mark.parametrize("shapes", [("reversed", "two-socket"), ("dgx", "flat")], ids="+".join)
def test_ranks_end_up_next_to_their_gpus(tmp_path, shapes):
    need(platform.machine() == "x86_64" and shutil.which("dpkg-query"), "the NUMA lab needs Debian on x86-64")
    need(shutil.which("qemu-system-x86_64"), "the NUMA lab needs QEMU: as root, run `tests/numa/numa-lab flat -- true`")
    need(shutil.which("mpirun.openmpi"), "mpirun.openmpi is missing: install openmpi-bin")
    with ThreadPoolExecutor() as pool:
        machines = list(pool.map(lambda shape: boot(shape, tmp_path), shapes))
    for shape, machine in zip(shapes, machines, strict=True):
        need(machine.returncode != 125, f"the NUMA lab cannot run: {machine.stderr}")
        assert machine.returncode == 0, machine.stdout + machine.stderr
        assert "unbound" not in machine.stderr
        assert machine.stderr.count("too few of the job's cores are next to its GPUs") == (shape == "reversed")
        for name, case in SHAPES[shape].items():
            assert [path.read_text().strip() for path in sorted(tmp_path.glob(f"{name}.[0-9]"))] == case.ranks, name
