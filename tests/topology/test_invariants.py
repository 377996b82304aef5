"""What holds for hpcgen_place on any topology."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.topology.machine import read_machine
from hpcgen.topology.model import Gpu, NumaNode, Topology
from hpcgen.topology.runtime import share_out
from hpcgen.units import divide_up, format_ids
from tests.topology.hosts import Host, bind

quick = settings(max_examples=100)


@st.composite
def topologies(draw, ragged):
    """`ragged` lets the allowed set split cores."""
    host = Host(
        nodes=draw(st.integers(1, 8)),
        cores=draw(st.integers(1, 8)),
        threads=draw(st.sampled_from([1, 2, 4])),
        memory_only=draw(st.integers(0, 1)),
        adjacent_twins=draw(st.booleans()),
    )
    count = host.nodes + host.memory_only
    cores = [tuple(host.twins(core)) for core in range(host.nodes * host.cores)]
    nodes = tuple(NumaNode(n, tuple(cores[n * host.cores : (n + 1) * host.cores])) for n in range(count))
    homes = draw(st.lists(st.integers(0, count - 1), max_size=8))
    pieces = [(cpu,) for core in cores for cpu in core] if ragged else cores
    barred = draw(st.sets(st.sampled_from(pieces), max_size=len(pieces) - 1))
    return Topology(
        "random",
        tuple(Gpu(index, home, nodes[home].cpus) for index, home in enumerate(homes)),
        nodes,
        off_limits=frozenset(cpu for piece in barred for cpu in piece),
    )


def allowed_cores(topology):
    cores = (set(core) - topology.off_limits for node in topology.nodes for core in node.cores)
    return [core for core in cores if core]


@quick
@given(topologies(ragged=True), st.integers(1, 16), st.integers(1, 40))
def test_shares_are_allowed_whole_and_apart(topology, ranks, wanted):
    shares = [set(share.cpus) for share in share_out(topology, topology.gpus, ranks, wanted)]
    cores = allowed_cores(topology)
    allowed = set().union(*cores)
    assert len(shares) == ranks
    assert all(share and share <= allowed for share in shares)
    users = Counter(cpu for share in shares for cpu in share)
    assert max(users.values()) <= divide_up(ranks, len(allowed))
    if len(cores) >= ranks:
        assert all(core <= share or core.isdisjoint(share) for core in cores for share in shares)


@quick
@given(topologies(ragged=False), st.integers(1, 16), st.integers(1, 40))
def test_no_rank_is_short_while_cores_are_to_spare(topology, ranks, wanted):
    cores = allowed_cores(topology)
    if len(cores) >= ranks:
        sizes = [len(share.cpus) for share in share_out(topology, topology.gpus, ranks, wanted)]
        threads = len(cores[0])
        assert min(sizes) >= min(wanted, len(cores) // ranks * threads)
        if min(sizes) < wanted:
            assert sum(sizes) == len(cores) * threads
            assert max(sizes) - min(sizes) <= threads


@quick
@given(topologies(ragged=False), st.integers(1, 3))
def test_ranks_stay_next_to_their_gpu_where_there_is_room(topology, per_gpu):
    crowd = Counter(gpu.numa for gpu in topology.gpus * per_gpu)
    room = Counter(topology.node_of[min(core)] for core in allowed_cores(topology))
    if crowd and all(room[node] >= ranks for node, ranks in crowd.items()):
        shares = share_out(topology, topology.gpus, len(topology.gpus) * per_gpu, 1)
        for share in shares:
            gpu = topology.gpus[share.gpus[0]]
            assert set(share.cpus) <= set(gpu.cpus)
            assert len(share.cpus) // len(topology.nodes[0].cores[0]) - room[gpu.numa] // crowd[gpu.numa] in (0, 1)


@st.composite
def hosts(draw):
    nodes = draw(st.integers(1, 4))
    return Host(
        nodes=nodes,
        cores=draw(st.integers(1, 4)),
        threads=draw(st.integers(1, 2)),
        gpus=tuple(draw(st.lists(st.integers(0, nodes - 1), max_size=4))),
        adjacent_twins=draw(st.booleans()),
        node_step=draw(st.sampled_from([1, 8])),
        vendor="amd",
    )


@settings(max_examples=20)
@given(hosts(), st.integers(1, 5), st.integers(1, 8))
def test_plan_gives_what_the_script_does(tmp_path_factory, host, ranks, wanted):
    root = host.build(tmp_path_factory.mktemp("host"))
    topology = read_machine(root)
    shares = share_out(topology, topology.gpus, ranks, wanted)
    bound = bind(root, ranks, range(len(host.gpus)), wanted, "amd")
    assert bound.cpus == [format_ids(share.cpus) for share in shares]
    assert bound.numa == ["" if share.numa is None else str(share.numa) for share in shares]
