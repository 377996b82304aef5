"""The wrapper's binding half, on made-up hosts."""

import shutil

import pytest

from tests.topology.hosts import Host, bind, gpu_uuid, mig_uuid, write

DGX = Host(nodes=8, cores=16, threads=2, sockets=2, gpus=(3, 3, 1, 1, 7, 7, 5, 5))
QUAD = Host(nodes=4, cores=16, gpus=(3, 2, 1, 0))
CRAY = Host(nodes=4, cores=16, threads=2, gpus=(3, 3, 1, 1, 0, 0, 2, 2), vendor="amd")
CRAY_RESERVED = {"reserved_cpus": "0,8,16,24,32,40,48,56"}
CRAY_MAP = {"gpu_cpus": ["48-55", "56-63", "16-23", "24-31", "0-7", "8-15", "32-39", "40-47"]}
CRAY_CORES = ["49-55", "57-63", "17-23", "25-31", "1-7", "9-15", "33-39", "41-47"]
CRAY_TWINS = ["113-119", "121-127", "81-87", "89-95", "65-71", "73-79", "97-103", "105-111"]
QUAD_MAP = {"gpu_cpus": ["48-63", "32-47", "16-31", "0-15"]}


@pytest.fixture(scope="session")
def dgx(tmp_path_factory):
    return DGX.build(tmp_path_factory.mktemp("dgx"))


@pytest.mark.parametrize(
    ("host", "published"),
    [
        pytest.param(QUAD, "48-63 32-47 16-31 0-15", id="delta-a100x4-and-a40x4"),
        pytest.param(
            Host(nodes=8, cores=16, sockets=2, gpus=(3, 3, 1, 1, 7, 7, 5, 5)),
            "48-55 56-63 16-23 24-31 112-119 120-127 80-87 88-95",
            id="delta-a100x8",
        ),
        pytest.param(
            Host(nodes=4, cores=24, sockets=2, gpus=(0, 0, 0, 0, 2, 2, 2, 2)),
            "0-5 6-11 12-17 18-23 48-53 54-59 60-65 66-71",
            id="delta-h200x8",
        ),
        pytest.param(
            Host(nodes=4, cores=72, sockets=4, memory_only=32, gpus=(0, 1, 2, 3)),
            "0-71 72-143 144-215 216-287",
            id="alps",
        ),
        pytest.param(
            Host(nodes=8, cores=6, threads=2, sockets=2, gpus=(3, 1, 7, 5)),
            "18-23,66-71 6-11,54-59 42-47,90-95 30-35,78-83",
            id="juwels-booster",
        ),
    ],
)
def test_published_maps(tmp_path, host, published):
    bound = bind(host.build(tmp_path), len(host.gpus), range(len(host.gpus)))
    assert bound.cpus == published.split()
    assert bound.numa == [str(node) for node in host.gpus]
    assert bound.log == []


def test_frontier_and_lumi_from_sysfs_inside_the_schedulers_mask(tmp_path):
    root = CRAY.build(tmp_path, allowed=",".join(CRAY_CORES))
    bound = bind(root, 8, range(8), cpus=7, vendor="amd")
    assert bound.cpus == CRAY_CORES
    assert bound.numa == list("33110022")


@pytest.mark.parametrize("site", [CRAY_RESERVED, CRAY_RESERVED | CRAY_MAP])
def test_a_reserved_core_is_left_out_with_its_twin(tmp_path, site):
    bound = bind(CRAY.build(tmp_path), 8, range(8), cpus=7, vendor="amd", node=site)
    assert bound.cpus == [f"{cores},{twins}" for cores, twins in zip(CRAY_CORES, CRAY_TWINS, strict=True)]


def test_the_sites_map_narrows_a_numa_node_to_the_gpus_cache_group(tmp_path):
    root = CRAY.build(tmp_path, allowed=",".join(CRAY_CORES))
    assert bind(root, 1, [0], vendor="amd", node=CRAY_MAP).cpus == ["49-55"]
    assert bind(root, 2, [1, 0], vendor="amd", node=CRAY_MAP).cpus == ["57-63", "49-55"]


def test_amd_gpus_hidden_by_a_cgroup_are_not_numbered(tmp_path):
    root = CRAY.build(tmp_path, allowed="0-63")
    for node in range(4, 10):
        (root / f"sys/class/kfd/kfd/topology/nodes/{node}/properties").unlink()
    assert bind(root, 2, [0, 1], vendor="amd", node=CRAY_MAP).cpus == ["32-39", "40-47"]


def test_amd_uuids(tmp_path):
    root = CRAY.build(tmp_path, allowed="0-63")
    assert bind(root, 2, ["GPU-fedcba9876543212", "GPU-fedcba9876543217"], vendor="amd").cpus == ["16-31", "32-47"]


def test_twins_stay_together_and_the_prefix_says_it_all(dgx):
    bound = bind(dgx, 8, range(8), cpus=16, only=[0, 1])
    assert bound.prefixes == [
        "taskset -c 48-55,176-183 numactl --preferred=3",
        "taskset -c 56-63,184-191 numactl --preferred=3",
    ]


def test_a_whole_node_is_topped_up_from_the_same_socket(dgx):
    bound = bind(dgx, 8, range(8), cpus=32, only=[0, 3, 4, 7])
    assert bound.cpus == [
        "32-39,48-55,160-167,176-183",
        "8-15,24-31,136-143,152-159",
        "96-103,112-119,224-231,240-247",
        "72-79,88-95,200-207,216-223",
    ]


@pytest.mark.parametrize(
    "entries",
    [
        [6, 2],
        [gpu_uuid(6), gpu_uuid(2)],
        [gpu_uuid(6)[:8], gpu_uuid(2)[:8]],
        [mig_uuid(6), mig_uuid(2)],
        [mig_uuid(6), gpu_uuid(2)],
        [f"MIG-{gpu_uuid(6)}/1/0", f"MIG-{gpu_uuid(2)}/2/0"],
    ],
)
def test_every_form_of_entry_finds_its_gpu_with_one_call(dgx, entries):
    (dgx / "calls").write_text("")
    assert bind(dgx, 2, entries).cpus == ["80-95,208-223", "16-31,144-159"]
    assert len((dgx / "calls").read_text().splitlines()) == 2


def test_a_rank_with_gpus_on_two_nodes_prefers_neither(dgx):
    bound = bind(dgx, 2, range(8))
    assert bound.cpus == ["16-31,48-63,144-159,176-191", "80-95,112-127,208-223,240-255"]
    assert bound.numa == ["", ""]


def test_ranks_that_share_a_gpu_split_its_cores(tmp_path):
    assert bind(QUAD.build(tmp_path), 4, [0, 3]).cpus == ["48-55", "56-63", "0-7", "8-15"]


def test_power9_has_adjacent_twins_and_gaps_in_its_node_numbers(tmp_path):
    host = Host(nodes=2, cores=4, threads=4, adjacent_twins=True, node_step=8, sockets=2, gpus=(0, 0, 1, 1))
    bound = bind(host.build(tmp_path), 4, range(4))
    assert (bound.cpus, bound.numa) == (["0-7", "8-15", "16-23", "24-31"], ["0", "0", "8", "8"])


def test_without_gpus_shares_are_even_in_numa_order(tmp_path):
    root = Host(nodes=2, cores=7, threads=2, memory_only=1).build(tmp_path)
    bound = bind(root, 4)
    assert bound.cpus == ["0-3,14-17", "4-6,18-20", "7-10,21-24", "11-13,25-27"]
    assert bound.log == []
    assert not (root / "calls").exists()


def test_a_gpu_with_no_allowed_core_near_it_keeps_the_inherited_set_and_says_so(tmp_path):
    bound = bind(QUAD.build(tmp_path, allowed="16-31", mems="1"), 1, [3])
    assert bound.prefixes == ["taskset -c 16-31"]
    assert bound.log == ["too few of the job's cores are next to its GPUs; local ranks on other cores: 0"]


def test_a_gpu_on_a_node_without_cpus_gets_an_even_share(tmp_path):
    root = Host(nodes=2, cores=4, memory_only=1, gpus=(0, 2)).build(tmp_path)
    assert bind(root, 2, [0, 1]).cpus == ["0-3", "4-7"]


def test_a_node_outside_the_allowed_memory_is_not_preferred(tmp_path):
    bound = bind(QUAD.build(tmp_path, mems="0-2"), 2, [0, 1])
    assert bound.prefixes == ["taskset -c 48-63", "taskset -c 32-47 numactl --preferred=2"]


def test_a_refused_numactl_is_left_out(tmp_path):
    root = QUAD.build(tmp_path)
    write(root / "bin/numactl", "#!/bin/sh\necho 'set_mempolicy: Operation not permitted' >&2\nexit 1")
    bound = bind(root, 1, [0])
    assert (bound.prefixes, bound.numa, bound.log) == (["taskset -c 48-63"], [""], [])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda root: write(root / "bin/taskset", "#!/bin/sh\nexit 127"), "taskset is missing or fails"),
        (lambda root: shutil.rmtree(root / "sys/devices/system/node"), "sysfs shows no cores"),
        (lambda root: shutil.rmtree(root / "sys/devices/system/cpu"), "sysfs shows no cores"),
        (lambda root: shutil.rmtree(root / "proc"), "sysfs shows no cores"),
        (lambda root: shutil.rmtree(root / "sys/bus"), "next to GPU 0"),
        (lambda root: write(root / "sys/bus/pci/devices" / QUAD.bus(1) / "numa_node", -1), "next to GPU 1"),
        (lambda root: write(root / "bin/nvidia-smi", "#!/bin/sh\necho No devices were found"), "nvidia-smi is missing"),
    ],
)
def test_a_host_that_cannot_bind_says_so_once_and_runs_unbound(tmp_path, damage, cause):
    damage(QUAD.build(tmp_path))
    bound = bind(tmp_path, 2, [0, 1])
    assert bound.prefixes == bound.cpus == bound.numa == ["", ""]
    assert len(bound.log) == 1
    assert cause in bound.log[0]


@pytest.mark.parametrize("entry", ["9", "GPU-ffff", "08", "a[$(>ran)]", "[0-9]"])
def test_an_unknown_entry_is_not_taken_for_another_gpu(dgx, entry):
    bound = bind(dgx, 1, [entry])
    assert bound.log == [f"running unbound: cannot tell which cores are next to GPU {entry}"]


def test_the_sites_map_serves_only_where_numbers_are_the_nodes_own(tmp_path):
    root = QUAD.build(tmp_path)
    write(root / "bin/nvidia-smi", "#!/bin/sh\nexit 9")
    bound = bind(root, 4, range(4), node=QUAD_MAP)
    assert (bound.cpus, bound.numa) == (["48-63", "32-47", "16-31", "0-15"], ["3", "2", "1", "0"])
    assert bind(root, 2, [0, 1], node=QUAD_MAP).cpus == ["", ""]


def test_the_node_overrules_a_wrong_map(tmp_path):
    wrong = {"gpu_cpus": ["0-15", "16-31", "32-47", "48-63"]}
    assert bind(QUAD.build(tmp_path), 4, range(4), node=wrong).cpus == ["48-63", "32-47", "16-31", "0-15"]


def test_positions_name_devices_only_if_no_others_are_in_sight(tmp_path):
    root = QUAD.build(tmp_path)
    assert bind(root, 2, [0, 1], node=QUAD_MAP, mps=True).cpus == ["", ""]
    assert bind(root, 2, range(4), node=QUAD_MAP, mps=True).cpus == ["32-63", "0-31"]


def test_on_a_host_with_one_numa_node_every_core_is_near(tmp_path):
    bound = bind(Host(nodes=1, cores=4, gpus=(-1, -1)).build(tmp_path), 2, [0, 1])
    assert (bound.prefixes, bound.log) == (["taskset -c 0-1", "taskset -c 2-3"], [])
