"""Reading a live machine: the real pynvml binding on a stand-in library, and a made-up sysfs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hpcgen.topology.machine import read_machine
from hpcgen.topology.saved import as_json, read_topology
from tests.labs.clusters import need
from tests.topology.hosts import Host

READ = (
    "import json, pathlib, sys; from hpcgen.topology import machine, saved;"
    "print(json.dumps(saved.as_json(machine.read_machine(pathlib.Path(sys.argv[1])))))"
)


@pytest.fixture(scope="session")
def with_nvml(tmp_path_factory):
    need(shutil.which("gcc"), "the stand-in for libnvidia-ml.so needs gcc")
    folder, source = tmp_path_factory.mktemp("nvml"), Path(__file__).with_name("nvml_stand_in.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)

    def python(*words, **variables):
        environment = {**os.environ, "LD_LIBRARY_PATH": str(folder), "COLUMNS": "100", **variables}
        return subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True, check=True)

    return python


def test_the_kernel_locates_a_gpu_and_the_driver_stands_in_where_it_cannot(with_nvml, tmp_path):
    root = Host(nodes=2, cores=2, threads=2, memory_only=1, gpus=(1, 0)).build(tmp_path)
    found = json.loads(with_nvml("-c", READ, root).stdout)
    assert [(gpu["numa"], gpu["cpus"]) for gpu in found["gpus"]] == [
        (1, "2-3,6-7"),
        (0, "0-1,4-5"),
        (5, "60-67"),
        (None, "60-67"),
    ]
    assert [gpu["bus_id"] for gpu in found["gpus"][:2]] == ["0000:c1:00.0", "0019:c2:00.0"]
    assert [gpu["busy"] for gpu in found["gpus"]] == [True, False, False, False]
    assert found["gpus"][0]["links"] == {"1": "NV4", "2": "SYS", "3": "PHB"}
    assert found["gpus"][2]["links"] == {"0": "SYS", "1": "PHB", "3": "NV12"}
    assert [node["cores"] for node in found["numa_nodes"]] == [["0,4", "1,5"], ["2,6", "3,7"], []]


def test_the_picture_shows_a_name_as_text(with_nvml):
    assert "Stand-in [bold]" in with_nvml("-m", "hpcgen", "topology").stdout


def test_place_passes_over_a_gpu_that_runs_a_process(with_nvml):
    answer = with_nvml("-m", "hpcgen", "place", "--gpus=3", "--cpus=1", "--json")
    assert json.loads(answer.stdout)["gpus"] == [1, 2, 3]


def test_with_no_driver_one_line_says_so_and_the_cpus_remain(with_nvml):
    done = with_nvml("-m", "hpcgen", "topology", "--json", NVML_STATUS="9")
    assert done.stderr == "note: no GPU driver answers (Driver Not Loaded), so only the CPUs are known\n"
    found = json.loads(done.stdout)
    assert found["gpus"] == []
    assert sum(len(node["cores"]) for node in found["numa_nodes"]) > 0


def test_amd_gpus_come_from_sysfs_and_survive_being_saved(tmp_path):
    host = Host(nodes=4, cores=4, threads=2, gpus=(3, 3, 1, 1, 0, 0, 2, 2), vendor="amd")
    found = read_machine(host.build(tmp_path, allowed="1-31"))
    assert (found.vendor, found.off_limits) == ("amd", {0})
    assert [gpu.numa for gpu in found.gpus] == list(host.gpus)
    assert found.nodes[1].memory_mb == 65536

    (tmp_path / "node.json").write_text(json.dumps(as_json(found)))
    saved = read_topology(tmp_path / "node.json")
    assert (saved.gpus, saved.nodes, saved.vendor) == (found.gpus, found.nodes, "amd")
