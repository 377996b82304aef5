"""Intel GPUs and their tiles, on a made-up sysfs."""

import pytest

from hpcgen.topology.machine import read_machine
from tests.support import printed, refusal, render, write_profile
from tests.topology.hosts import Host, install
from tests.topology.test_jobs import announced, run_here

NODE = Host(nodes=2, cores=8, gpus=(1, 0), vendor="intel")
SEES = "echo sees $HPCGEN_RANK $ZE_AFFINITY_MASK $HPCGEN_GPU $ZE_FLAT_DEVICE_HIERARCHY"


def profile(folder, parent):
    return write_profile(
        folder, f"extends: {parent}\nnode_types: {{max: {{gpus: 2, gpu_vendor: intel, gpu_tiles: 2}}}}"
    )


@pytest.mark.parametrize(
    ("ranks", "visible", "hierarchy", "seen"),
    [
        (2, "own", None, "0/0 1/0 COMPOSITE"),
        (2, "own", "FLAT", "0,1/0 2,3/0 FLAT"),
        (2, "all", None, "0,1/0 0,1/1 COMPOSITE"),
        (2, "all", "FLAT", "0,1,2,3/0 0,1,2,3/2 FLAT"),
        (4, "own", None, "0/0 1/0 2/0 3/0 FLAT"),
        (4, "own", "COMPOSITE", "0.0/0 0.1/0 1.0/0 1.1/0 COMPOSITE"),
        (4, "all", None, "0,1,2,3/0 0,1,2,3/1 0,1,2,3/2 0,1,2,3/3 FLAT"),
        (8, "own", None, "0/0 0/0 1/0 1/0 2/0 2/0 3/0 3/0 FLAT"),
    ],
)
def test_a_rank_gets_a_gpu_or_a_tile_whatever_a_module_has_set(tmp_path, ranks, visible, hierarchy, seen):
    job = {"tasks_per_node": ranks, "gpu": {"visible": visible}, "command": SEES}
    job |= {"env": {"ZE_FLAT_DEVICE_HIERARCHY": hierarchy}} if hierarchy else {}
    log = run_here(NODE.build(tmp_path), job, profile(tmp_path, "local"), ZE_FLAT_DEVICE_HIERARCHY="COMBINED")
    lines = printed(log, "sees")
    assert " ".join([*(f"{mask}/{device}" for _, mask, device, _ in lines), lines[0][3]]) == seen
    assert [int(cores.partition("-")[0]) // 8 for _, cores in announced(log)] == [1] * (ranks // 2) + [0] * (ranks // 2)


def test_a_smaller_launch_gives_whole_gpus_again(tmp_path):
    job = {
        "tasks_per_node": 4,
        "gpu": {"visible": "own"},
        "command": None,
        "script": f"launch --tasks 2 bash -c '{SEES}'",
    }
    log = run_here(NODE.build(tmp_path), job, profile(tmp_path, "local"))
    assert [mask for _, mask, *_ in printed(log, "sees")] == ["0,1", "2,3"]


def test_on_two_hosts_under_pals(pbs):
    pbs.configure(pals=True, hook=None)
    install(NODE, pbs)
    job = {"nodes": 2, "gpus_per_node": 2, "tasks_per_node": 4, "exclusive": True, "launcher": "pals", "command": SEES}
    done = pbs.run(render(job, profile(pbs.folder, "pbs")))
    assert [mask for _, mask, *_ in printed(done.log, "sees")] == [*"01230123"], done.log
    assert [cores for _, cores in announced(done.log)] == ["8-11", "12-15", "0-3", "4-7"] * 2


def test_topology_lists_them_and_mps_is_refused(tmp_path):
    machine = read_machine(NODE.build(tmp_path))
    assert (machine.vendor, [gpu.numa for gpu in machine.gpus]) == ("intel", [1, 0])
    assert "Intel GPUs" in refusal({"gpus": 1, "gpu": {"mps": True}, "command": "a"}, profile(tmp_path, "pbs"))
