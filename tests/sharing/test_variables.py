"""HPCGEN_NUMA, HPCGEN_NIC, HPCGEN_TASKS and HPCGEN_END_TIME."""

import time

import pytest

from tests.sharing.conftest import QUAD
from tests.support import printed, render, write_profile
from tests.topology.hosts import write

RANKS = {"launcher": "torch", "gpu": {"visible": "own"}}
SHOW = "echo near $CUDA_VISIBLE_DEVICES ${HPCGEN_NUMA:--} ${HPCGEN_NIC:--}"


def add_nic(root, name, numa, way=None, link="InfiniBand", state="4: ACTIVE"):
    device = root / "sys/devices" / (way or f"pci{name}:00") / name
    write(device / "numa_node", numa)
    folder = root / "sys/class" / ("cxi" if name.startswith("cxi") else "infiniband") / name
    folder.mkdir(parents=True)
    (folder / "device").symlink_to(device)
    if folder.parent.name == "infiniband":
        write(folder / "ports/1/link_layer", link)
        write(folder / "ports/1/state", state)


def nics(here, job=RANKS, **options):
    status, log = here.run(job | {"command": SHOW}, **options)
    assert status == 0
    return [nic for *_, nic in printed(log + "".join(map(_text, here.folder.glob("*.out"))), "near")]


def _text(path):
    return path.read_text()


@pytest.mark.parametrize("keys", [{}, {"bind": "none"}])
def test_a_rank_knows_its_numa_node_and_has_no_nic_where_there_is_none(here, keys):
    assert printed(here.run(RANKS | keys | {"command": SHOW})[1], "near") == [
        [str(n), str(3 - n), "-"] for n in range(4)
    ]


def test_a_program_finds_its_numa_node_without_the_jobs_naming_it(here):
    assert sorted(printed(here.run(RANKS | {"command": "env | sed -n 's/^HPCGEN_NUM.=/on /p'"})[1], "on")) == [
        [str(node)] for node in range(4)
    ]


def test_the_nearest_nic_that_is_up_and_no_ethernet(here):
    for name, numa in (("mlx5_0", 0), ("mlx5_1", 3)):
        add_nic(here.folder, name, numa)
    add_nic(here.folder, "mlx5_2", 2, link="Ethernet")
    add_nic(here.folder, "mlx5_3", 1, state="1: DOWN")
    assert nics(here) == ["mlx5_1", "mlx5_1", "mlx5_0", "mlx5_0"]


def test_one_on_the_gpus_switch_beats_one_on_its_numa_node(here):
    way, link = "pci0000:c0/0000:c0:01.0", here.folder / "sys/bus/pci/devices" / QUAD.bus(0)
    for name, place in (("mlx5_0", None), ("mlx5_1", way)):
        add_nic(here.folder, name, 3, place)
    link.symlink_to(link.rename(here.folder / "sys/devices" / way / link.name))
    assert nics(here)[0] == "mlx5_1"


@pytest.mark.parametrize("job", [RANKS, {"array": "0-3", "farm": True, "setup": "holder x 1"}], ids=["ranks", "farm"])
def test_those_that_are_equally_near_take_turns(here, job):
    for number in range(4):
        add_nic(here.folder, f"cxi{number}", 0 if number < 2 else 2)
    assert sorted(nics(here, job, CUDA_VISIBLE_DEVICES="0,2,1,3")) == ["cxi0", "cxi1", "cxi2", "cxi3"]


def test_the_sites_map_overrides_sysfs(here):
    add_nic(here.folder, "mlx5_0", 0)
    profile = write_profile(here.folder, "extends: local\nnode_types: {a: {gpus: 4, gpu_nics: [a, b, 'c,d', 'c,d']}}")
    assert nics(here, profile=profile) == ["a", "b", "d", "c"]


def test_only_a_job_that_names_the_nic_looks_for_it():
    job = {"gpus": 2, "launcher": "mpi", "command": "./a"}
    assert ["infiniband" in render(job | {"setup": text}) for text in ("", "# ./a reads HPCGEN_NIC")] == [False, True]


def test_the_count_of_ranks_and_the_end_are_known_from_init_on(cluster):
    job = {"nodes": 2, "tasks_per_node": 3, "launcher": cluster.own_launcher, "walltime": "2h", "command": "true"}
    start = time.time()
    log = cluster.run(render(job | {"init": "echo known $HPCGEN_TASKS $HPCGEN_END_TIME"}, cluster.profile)).log
    [[tasks, end]] = printed(log, "known")
    assert (tasks, start - 2 <= int(end) - 7200 <= time.time()) == ("6", True)


@pytest.mark.parametrize(("scheduler", "option"), [("slurm", "--time=30"), ("pbs", "-lwalltime=1800")])
def test_the_end_follows_the_command_line(request, scheduler, option):
    start, job = time.time(), {"walltime": "2h", "command": "echo end $HPCGEN_END_TIME"}
    [[end]] = printed(request.getfixturevalue(scheduler).run(render(job, scheduler), option).log, "end")
    assert start - 2 <= int(end) - 1800 <= time.time()


def test_an_outer_jobs_end_is_not_inherited(here):
    assert printed(here.run({"command": "echo end ${HPCGEN_END_TIME-none}"}, HPCGEN_END_TIME="1")[1], "end") == [
        ["none"]
    ]
