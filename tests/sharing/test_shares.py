"""`launch --gpus` and `--cpus`, and launches in the background."""

import uuid

import pytest

from tests.labs.clusters import wait_until
from tests.running.test_mpi import hellos
from tests.sharing.conftest import NEAR
from tests.support import EXAMPLES, printed, render

STARTED = "until [[ -s events ]]; do sleep 0.1; done"
UNTIL = "'until (($(grep -c ran events) >= {})); do sleep 0.1; done'"


@pytest.mark.parametrize("launcher", ["mpi", "torch"])
def test_launches_take_free_gpus_on_any_node_and_wait_for_them(shared, launcher):
    script = f"for n in $(seq 12); do launch --gpus 1 holder $n {UNTIL.format(8)} & done; wait"
    done = shared.run({"launcher": launcher, "script": script})
    ran = shared.events("ran")
    assert (done.status, len(ran), shared.events("clash")) == (0, 12, [])
    assert {(host, gpu) for _, host, gpu, _ in ran} == {(host, gpu) for host in ("n1", "n2") for gpu in "0123"}
    assert [cores for *_, cores in ran] == [NEAR[gpu] for _, _, gpu, _ in ran]


def test_a_launch_on_two_nodes_fits_beside_a_server_that_kill_then_stops(shared, mpi_hello):
    marker = f"sleep 600.{uuid.uuid4().int % 10**9}"
    script = f"""
        launch --gpus 1 holder server {marker} &
        {STARTED}
        launch --gpus 6 {mpi_hello("openmpi")}
        kill $!
        launch --gpus 8 bash -c 'flock -n lock.$(uname -n).$CUDA_VISIBLE_DEVICES echo free'
        """
    done = shared.run({"launcher": "mpi", "script": script})
    [(_, *server, _)] = shared.events("ran")
    ranks = set(hellos(shared.numbered(done.log)))
    assert (done.status, len(ranks), tuple(server) in ranks, done.log.count("free\n")) == (0, 6, False, 8)
    assert wait_until(lambda: not shared.cluster.processes(marker))


@pytest.mark.parametrize(
    "script",
    [
        "launch --gpus 4 holder a 'kill -KILL $$' || true",
        "launch --gpus 4 holder a '(setsid sleep 60 &)'",
        f"launch --gpus 4 holder a 60 & {STARTED}; kill -KILL $!",
        f"launch --gpus 4 holder a 60 & {STARTED}; kill -KILL $(grep -lsx PPid:.$! /proc/*/status | cut -d / -f 3)",
        f"launch holder a 0.5 & {STARTED}",
    ],
    ids=["program", "daemon", "caller", "launch", "plain"],
)
def test_gpus_come_back_however_a_launch_ends_and_no_sooner(here, script):
    here.run({"script": f"{script}\nlaunch --gpus 4 holder b 0"})
    assert ([name for name, *_ in here.events("ran")], here.events("clash")) == (["a", "b"], [])


def test_a_share_is_a_block_with_its_threads(here):
    show = "'echo got $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS $HPCGEN_NPROC >>events'"
    script = f"launch --gpus 1 holder a 60 & {STARTED}\nlaunch --gpus 2 holder b {show}"
    assert here.run({"script": script, "cpus_per_task": 8})[0] == 0
    assert (here.events("got"), here.events("ran")[1][-1]) == ([["0,2", "4", "2"]], "48-63,16-31")


def test_cpus_are_shared_out_like_gpus(here):
    script = "for n in 1 2 3 4 5; do launch --cpus 24 holder $n 0.2 & done; wait"
    assert (here.run({"gpus": 0, "cpus_per_task": 64, "script": script})[0], here.events("clash")) == (0, [])
    assert [cores.count(",") + 1 for *_, cores in here.events("ran")] == [24] * 5


@pytest.mark.parametrize("options", ["--gpus $((2 + 3))", "--cpus $((99))", "--gpus 2 --nodes 2"])
def test_what_can_never_be_met_fails_at_once(here, options):
    status, log = here.run({"script": f"launch --gpus 4 sleep 60 &\nlaunch {options} true"})
    assert (status, "launch can never start" in log) == (1, True)


@pytest.mark.parametrize("cleanup", ["", "echo ENDING $HPCGEN_ENDING"])
@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("launch bash -c 'exit 3' & wait", 3),
        ("launch --gpus 1 bash -c 'exit 3' & launch --gpus 1 true & wait; exit 0", 3),
        ("launch bash -c 'kill -KILL $$' & wait", 137),
        ("for n in 1 0; do launch bash -c 'exit $0' $n & all+=($!); done; wait ${all[@]}", 1),
        ("{ launch false && echo next; } & wait", 1),
        ("launch false | cat & wait", 1),
        ("run() { trap : EXIT; launch false; }; run & wait", 1),
        ("launch false || true & wait", 0),
        ("launch false & wait $! || echo seen", 0),
        ("(launch false) || true; launch false | cat || true; launch true & wait", 0),
        ("launch sleep 60 & sleep 0.5; kill $!; wait", 0),
        ("launch bash -c 'echo $$ >pid; exec sleep 60' & until [[ -s pid ]]; do sleep .1; done; kill $(<pid); wait", 0),
    ],
    ids=range(12),
)
def test_a_failure_in_the_background_counts_unless_the_script_has_dealt_with_it(here, script, status, cleanup):
    ended, log = here.run({"script": script, "cleanup": cleanup})
    assert (ended, printed(log, "ENDING")) == (status, [["failed" if status else "done"]] * bool(cleanup))


def test_without_strict_it_does_not(here):
    assert here.run({"script": "launch false & wait", "strict": False})[0] == 0


def test_what_still_runs_or_waits_at_the_end_is_stopped(here):
    script = f"launch --gpus 4 holder a 60 & {STARTED}; launch --gpus 1 true & sleep 0.5"
    status, log = here.run({"script": script})
    assert (status, "stopping what the job has left running" in log, "stopped while it waited" in log) == (
        0,
        True,
        True,
    )


def test_the_example(shared):
    done = shared.cluster.run(render((EXAMPLES / "shares.yaml").read_bytes(), shared.profile))
    [[_, serving]] = printed(done.log, "serving")
    clients = {gpu for *_, gpu in printed(done.log, "client")}
    assert (done.status, len(printed(done.log, "client")), clients & {*serving.split(",")}) == (0, 6, set())
