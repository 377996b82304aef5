"""node_setup, node_cleanup and rank_setup."""

import shutil
import uuid

import pytest

from tests.labs.clusters import wait_until
from tests.lifecycle.conftest import User
from tests.lifecycle.test_checkpoints import finish, warn
from tests.support import EXAMPLES, printed, render, write_profile

STAGED = {
    "gpus_per_node": 2,
    "launcher": "mpi",
    "node_setup": "SCRATCH=$(mktemp -d); echo $(uname -n) >$SCRATCH/host; echo $SCRATCH >>folders",
    "node_cleanup": "cp $SCRATCH/so.* .; rm -r $SCRATCH; echo node $(uname -n) $HPCGEN_ENDING >>events",
    "cleanup": "echo last $(echo so.*) >>events",
}
# It saves only when it is told to end, and takes its time.
SAVER = """#!/bin/bash
trap 'trap "" INT TERM USR1 USR2; sleep 0.5; cp $SCRATCH/host $SCRATCH/so.$HPCGEN_RANK; exit' INT TERM USR1 USR2
((${HPCGEN_RESTART:-0})) && exec touch $SCRATCH/so.again
echo up $HPCGEN_RANK >>events
while :; do sleep 0.1; done
"""
BACK = [["so.0", "so.1", "so.2", "so.3"]]


def results(place):
    return [(place.folder / f"so.{rank}").read_text().strip() for rank in range(4)]


@pytest.mark.parametrize("launcher", ["mpi", "torch"])
def test_each_nodes_ranks_get_what_its_setup_has_exported(shared, launcher):
    done = shared.run(STAGED | {"launcher": launcher, "command": "cp $SCRATCH/host $SCRATCH/so.$HPCGEN_RANK"})
    assert (done.status, results(shared), shared.events("last")) == (0, ["n1", "n1", "n2", "n2"], BACK)
    assert (shared.events("node"), "stopping" in done.log) == ([["n1", "done"], ["n2", "done"]], False)


def test_results_come_back_from_a_cancelled_job(shared):
    if shared.cluster.profile == "pbs":
        shared.cluster.configure(kill_delay=10)
    keys = {"launcher": shared.cluster.own_launcher, "command": str(shared.cluster.program("saver", SAVER))}
    job = shared.submit(STAGED | keys)
    shared.await_events("up", 4)
    shared.cluster.cancel(job)
    shared.cluster.wait(job)
    assert (results(shared), shared.events("last")) == (["n1", "n1", "n2", "n2"], BACK)
    assert shared.events("node") == [["n1", "killed"], ["n2", "killed"]]


@pytest.mark.long
def test_and_from_one_that_reaches_slurms_time_limit(shared_slurm):
    job = shared_slurm.submit(STAGED | {"walltime": "1h", "command": str(shared_slurm.cluster.program("s", SAVER))})
    shared_slurm.await_events("up", 4)
    shared_slurm.cluster.command("scontrol", "update", f"job={job}", "EndTime=now")
    assert (shared_slurm.cluster.wait(job).state, results(shared_slurm)) == ("TIMEOUT", ["n1", "n1", "n2", "n2"])


def test_and_before_a_requeue(shared):
    keys = {"launcher": shared.cluster.own_launcher, "walltime": "1h", "checkpoint": {"requeue": 1}}
    job = shared.submit(STAGED | keys | {"command": str(shared.cluster.program("saver", SAVER))})
    shared.await_events("up", 4)
    warn(user := User(shared.cluster), job)
    assert (finish(user, job).status, results(shared)) == (0, ["n1", "n1", "n2", "n2"])
    assert shared.events("node") == [[host, ending] for host in ("n1", "n2") for ending in ("done", "requeued")]


def test_no_rank_starts_if_one_nodes_setup_fails_and_only_the_other_cleans_up(shared):
    keys = {"node_setup": "[[ $(uname -n) == n1 ]] || (exit 5)", "node_cleanup": "echo node $(uname -n) $? >>events"}
    done = shared.run({"launcher": "mpi", "command": "echo rank >>events"} | keys)
    assert (done.status, shared.events("rank"), [host for host, _ in shared.events("node")]) == (5, [], ["n1"])
    assert "first failure: node_setup on n2, status 5" in done.log


def test_a_failure_in_one_nodes_cleanup_fails_the_job_and_cuts_no_other_short(shared):
    cleanup = "[[ $(uname -n) == n1 ]] || exit 4; sleep 1; echo node n1 >>events"
    done = shared.run({"launcher": "mpi", "command": "true", "node_cleanup": cleanup})
    assert (done.status, shared.events("node")) == (4, [["n1"]])
    assert "first failure: node_cleanup on n2, status 4" in done.log


def test_a_farms_nodes_are_set_up_once_with_the_jobs_environment(shared):
    job = {"sweep": {"n": list(range(12))}, "farm": True, "env": {"BASE": "/tmp/b$HPCGEN_JOB_ID", "OUT": "so.$n"}}
    job |= {
        "node_setup": "mkdir $BASE; SCRATCH=$BASE",
        "setup": "MINE=$SCRATCH/$OUT",
        "command": "touch $MINE; sleep .3",
    }
    done = shared.run(job | {"node_cleanup": STAGED["node_cleanup"]})
    assert (done.status, len(list(shared.folder.glob("so.*")))) == (0, 12)
    assert shared.events("node") == [["n1", "done"], ["n2", "done"]]


def test_the_example(shared):
    shutil.copy(EXAMPLES / "count.py", shared.folder)
    done = shared.cluster.run(render((EXAMPLES / "staging.yaml").read_bytes(), shared.profile))
    assert (done.status, len(list(shared.folder.glob("results/*/result.*")))) == (0, 4)


@pytest.mark.parametrize("keys", [{}, {"launcher": "torch", "tasks": 1}])
def test_hooks_run_in_order_with_what_setup_has_left(here, keys):
    job = {key: f'echo "{key} ${{LIST[1]}} $1 ${{FROM_NODE-}}"' for key in ("node_cleanup", "rank_setup", "command")}
    job |= {"setup": "LIST=(a b)", "node_setup": 'FROM_NODE="it\'s $1"; printf "node_setup ${LIST[1]}\\n"'}
    status, log = here.run(job | keys | {"cleanup": "echo cleanup"}, "word")
    rest = [f"{key} b word it's word" for key in ("rank_setup", "command", "node_cleanup")]
    assert (status, log.splitlines()[:5]) == (0, ["node_setup b", *rest, "cleanup"])


def test_a_sites_hooks_stand_around_the_jobs_and_one_failure_skips_no_other(here):
    hooks = ", ".join(f"{key}: echo site {key}" for key in ("node_setup", "rank_setup", "node_cleanup"))
    profile = write_profile(here.folder, f"extends: local\ndefaults: {{{hooks}}}")
    job = {"node_setup": "echo job 1", "rank_setup": "echo job 2", "node_cleanup": ["echo job 3", "false", "echo no"]}
    status, log = here.run(job | {"command": "true"}, profile=profile)
    expected = ["site node_setup", "job 1", "site rank_setup", "job 2", "job 3", "site node_cleanup"]
    assert (status, [line for line in log.splitlines() if not line.startswith("hpcgen")]) == (1, expected)


def test_node_cleanup_removes_nothing_through_an_empty_variable(here):
    (here.folder / "kept").touch()
    status, log = here.run({"command": "true", "node_cleanup": 'rm -r "$PREFIX"*'})
    assert (status, (here.folder / "kept").exists(), "$PREFIX is unset or empty" in log) == (1, True, True)


@pytest.mark.parametrize("keys", [{"setup": "false"}, {"node_setup": "exit 0"}, {"node_setup": "false; true"}])
def test_it_is_skipped_unless_both_setups_have_finished(here, keys):
    status, log = here.run({"command": "echo RAN 1", "node_cleanup": "echo RAN 2"} | keys)
    assert (status, printed(log, "RAN")) == (1, [])


def test_a_server_from_node_setup_lives_until_node_cleanup_has_run(here):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    job = {"node_setup": f"sleep {marker} & SERVER=$!", "command": "kill -0 $SERVER", "node_cleanup": "kill -0 $SERVER"}
    assert here.run(job | {"cleanup": f"! grep -qs {marker[:-1]}[{marker[-1]}] /proc/*/cmdline"})[0] == 0


def test_a_here_document_stays_text_and_a_search_path_is_added_to(here):
    job = {
        "node_setup": "if cat <<'E'; then :; fi\n  $kept  text\nE\nPATH=/node:$PATH; unset GONE",
        "env": {"GONE": "1"},
    }
    status, log = here.run(job | {"script": "PATH=/script:$PATH; launch bash -c 'echo ${GONE-}$PATH'"})
    assert (status, "  $kept  text\n/node:/script:" in log) == (0, True)


def test_rank_setup_has_the_ranks_gpu_and_cores_and_can_fail_it(here):
    setup = 'MINE="$CUDA_VISIBLE_DEVICES $BOUND"; ((HPCGEN_RANK != ${FAILS:-9}))'
    job = {"launcher": "torch", "gpu": {"visible": "own"}, "rank_setup": setup, "command": ["printenv", "MINE"]}
    status, log = here.run(job)
    assert (status, "3  taskset -c 0-15 numactl --preferred=0\n" in log) == (0, True)
    assert here.run(job, FAILS="2")[0] == 1


def test_nothing_is_left_in_tmp(here):
    job = {"node_setup": "echo $hpcgen_node_folder >folder", "command": "test -d $(<folder)"}
    assert here.run(job)[0] == 0
    assert wait_until(lambda: not (here.folder / (here.folder / "folder").read_text().strip()).exists())
