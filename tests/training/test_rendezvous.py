"""The master's address and port."""

import socket
import subprocess

import pytest

from tests.support import printed, refusal, render
from tests.topology.hosts import functions, write
from tests.training.jobs import run

JOB = {"launcher": "torch", "command": 'echo "SEEN $MASTER_ADDR $MASTER_PORT"'}


def ports(root, ephemeral="32768\t60999", jobs="4242.server", elements="0"):
    write(root / "proc/sys/net/ipv4/ip_local_port_range", ephemeral)
    script = f"""{functions(render(JOB, "local"))}
        hpcgen_root=$1
        for HPCGEN_JOB_ID in {jobs}; do for HPCGEN_INDEX in {elements}; do
            MASTER_PORT=; hpcgen_choose_master; echo "$MASTER_PORT"
        done; done"""
    return [int(port) for port in subprocess.check_output(["bash", "-c", script, "-", root], text=True).split()]


@pytest.mark.parametrize(("low", "high"), [(32768, 60999), (15000, 64000), (9000, 65500), (1024, 50000), (1024, 64000)])
def test_ports_differ_and_lie_outside_the_ephemeral_range(tmp_path, low, high):
    chosen = ports(tmp_path, f"{low}\t{high}", "{99999998..100000001}", "{0..9}")
    assert len(set(chosen)) == 40
    assert all(1024 <= port <= 65535 and not low <= port <= high for port in chosen)


def test_a_host_whose_every_port_is_ephemeral_still_gets_one(tmp_path):
    assert 20000 <= ports(tmp_path, "1024\t65535")[0] < 30000


def test_a_port_in_use_is_passed_over(tmp_path):
    (first,) = ports(tmp_path)
    with socket.create_server(("127.0.0.1", first)):
        assert ports(tmp_path) != [first]


def test_the_job_may_name_port_and_address_but_inherits_neither(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        taken = run(tmp_path, JOB | {"master_port": port})
    assert (taken.returncode, taken.stdout) == (1, "")
    assert f"the rendezvous port {port} is in use" in taken.stderr
    named = run(tmp_path, JOB | {"master_port": port, "env": {"MASTER_ADDR": "localhost"}})
    assert printed(named.stdout, "SEEN") == [["localhost", str(port)]]
    ((address, chosen),) = printed(run(tmp_path, JOB, MASTER_ADDR="stale.invalid", MASTER_PORT="1").stdout, "SEEN")
    assert address == "127.0.0.1"
    assert chosen != "1"


def test_launches_that_start_together_meet_at_different_ports(tmp_path):
    script = "for _ in 1 2; do\nlaunch bash -c 'echo \"SEEN $MASTER_PORT\"' &\ndone\nwait"
    seen = printed(run(tmp_path, {"launcher": "torch", "script": script}).stdout, "SEEN")
    assert len({port for (port,) in seen}) == 2


@pytest.mark.parametrize(
    ("launcher", "argument"),
    [
        ("torchrun", "--nproc_per_node=auto"),
        ("torchrun", "--standalone"),
        ("deepspeed", "--num_gpus=2"),
        ("deepspeed", "--include=localhost:0"),
        ("accelerate", "--gpu_ids=0"),
        ("accelerate", "--deepspeed_multinode_launcher=pdsh"),
        ("torch", "--ntasks=3"),
    ],
)
def test_an_argument_that_would_change_the_shape_is_refused(launcher, argument):
    assert f"`{argument}`" in refusal(JOB | {"launcher": launcher, "launcher_args": [argument]})
