"""Farms, run on each scheduler and on this machine."""

import os
import re
import subprocess
import uuid

import pytest

from tests.labs.clusters import wait_until
from tests.lifecycle.conftest import User
from tests.lifecycle.test_checkpoints import finish, warn
from tests.running.test_mpi import hellos
from tests.sharing.conftest import NEAR
from tests.support import EXAMPLES, cli, printed, render, write_profile

FORTY = {"array": "0-39", "farm": True}
ALL = sorted(map(str, range(40)))
UNEVEN = "0.$((HPCGEN_INDEX % 5 + 3))"


def names(place):
    return [name for name, *_ in place.events("ran")]


def test_forty_members_run_once_each_on_all_eight_gpus(shared):
    done = shared.run(FORTY | {"command": f"holder $HPCGEN_INDEX {UNEVEN}; echo from $HPCGEN_INDEX"})
    ran = shared.events("ran")
    assert (done.status, names(shared), shared.events("clash")) == (0, ALL, [])
    assert {(host, gpu) for _, host, gpu, _ in ran} == {(host, gpu) for host in ("n1", "n2") for gpu in "0123"}
    assert [cores for *_, cores in ran] == [NEAR[gpu] for _, _, gpu, _ in ran]
    number = shared.cluster.number(done.id)
    assert printed((shared.folder / f"job-{number}_17.out").read_text(), "from") == [["17"]]
    assert "of 40 members, 40 succeeded" in done.log


def test_each_host_shares_out_its_own_gpus(shared):
    shared.cluster.hold_gpus("n1", 1)
    job = {"gpus_per_node": 2, "array": "0-3", "farm": True}
    barrier = "'until (($(grep -c ran events) == 4)); do sleep 0.1; done'"
    assert shared.run(job | {"command": f"holder $HPCGEN_INDEX {barrier}"}).status == 0
    given = {host: {gpu for _, at, gpu, _ in shared.events("ran") if at == host} for host in ("n1", "n2")}
    assert (len(given["n1"]), len(given["n2"]), given["n1"] != given["n2"]) == (2, 2, True)


def test_members_that_fail_are_killed_or_leave_children_stop_no_other(shared):
    marker = f"sleep 600.{uuid.uuid4().int % 10**9}"
    command = f"""
        case $HPCGEN_INDEX in
        3) holder 3 exit 7 ;;
        5) holder 5 "kill -KILL $$; {marker}" ;;
        7) holder 7 '[[ -e tried ]] || ! touch tried' ;;
        ?1) holder $HPCGEN_INDEX '(setsid {marker} &); {marker} &' ;;
        *) holder $HPCGEN_INDEX {UNEVEN} ;;
        esac"""
    done = shared.run(FORTY | {"farm": {"retries": 1}, "command": command})
    assert (done.status, names(shared), shared.events("clash")) == (7, sorted([*ALL, "3", "5", "7"]), [])
    assert re.findall(r"member (\d+) has failed on n\d with status (\d+)", done.log) == [("3", "7"), ("5", "137")]
    assert ("failed members: 3,5\n" in done.log, shared.cluster.processes(marker)) == (True, [])


def test_a_cancelled_farm_cleans_up_and_leaves_no_process(shared):
    if shared.cluster.profile == "pbs":
        shared.cluster.configure(kill_delay=10)
    marker = f"sleep 600.{uuid.uuid4().int % 10**9}"
    keys = {"command": f"holder $HPCGEN_INDEX '{marker} & wait'", "cleanup": "echo ended $HPCGEN_ENDING >>events"}
    job = shared.submit(FORTY | keys)
    shared.await_events("ran", 8)
    shared.cluster.cancel(job)
    done = shared.cluster.wait(job)
    assert wait_until(lambda: not shared.cluster.processes(marker) + shared.cluster.processes(f"{shared.folder}/.hpc"))
    assert (len(names(shared)), shared.events("ended")) == (8, [["killed"]] * 8)
    assert "0 succeeded, 0 failed and 40 did not finish" in done.log


@pytest.mark.parametrize("keys", [{}, {"node_cleanup": "true"}, {"walltime": "1h", "checkpoint": {"before": "1m"}}])
def test_so_does_one_whose_batch_shell_alone_gets_the_signal(here, keys):
    command = "holder $HPCGEN_INDEX '((HPCGEN_INDEX != 3)) || kill $HPCGEN_JOB_ID; sleep 100'"
    status, log = here.run(FORTY | keys | {"command": command, "cleanup": "echo ended $HPCGEN_ENDING >>events"})
    assert (status, here.events("ended"), "40 did not finish" in log) == (143, [["killed"]] * 4, True)


@pytest.mark.long
def test_a_requeued_farm_repeats_nothing_that_has_ended(shared):
    saver = shared.cluster.program(
        "saver",
        """#!/bin/bash
        trap 'echo saved $HPCGEN_INDEX >>events; exit' USR1
        echo started $HPCGEN_INDEX $HPCGEN_RESTART >>events
        while ((HPCGEN_INDEX >= 16 && HPCGEN_INDEX < 24 && !HPCGEN_RESTART)); do sleep 0.1; done
        ((HPCGEN_INDEX != 2)) && holder $HPCGEN_INDEX 0.1
        """,
    )
    user = User(shared.cluster)
    job = shared.submit(FORTY | {"walltime": "1h", "checkpoint": {"requeue": 1}, "command": str(saver)})
    shared.await_events("started", 24)
    warn(user, job)
    done = finish(user, job)
    stopped = [str(index) for index in range(16, 24)]
    assert shared.events("saved") == [[index] for index in stopped]
    assert shared.events("started") == sorted([[index, "0"] for index in ALL] + [[index, "1"] for index in stopped])
    assert (done.status, names(shared), shared.events("clash")) == (1, [each for each in ALL if each != "2"], [])


def test_slurms_own_requeue_is_enough(shared_slurm):
    slurm, user = shared_slurm.cluster, User(shared_slurm.cluster)
    waits = "((HPCGEN_INDEX != 1 || SLURM_RESTART_COUNT)) || sleep 100"
    job = shared_slurm.submit({"array": "0-2%1", "farm": True, "command": f"holder $HPCGEN_INDEX '{waits}'"})
    shared_slurm.await_events("ran", 2)
    slurm.command("scontrol", "requeue", job)
    assert (finish(user, job).status, names(shared_slurm)) == (0, ["0", "1", "1", "2"])


@pytest.mark.parametrize(("launcher", "gpus"), [("mpi", 2), ("mpich", 2), ("mpi", 8)])
def test_each_member_is_an_mpi_world_of_its_own(shared, mpi_hello, launcher, gpus):
    hello = mpi_hello("mpich" if launcher == "mpich" else "openmpi")
    members = 16 // gpus if gpus > 4 else 5
    job = {"array": f"1-{members}", "farm": {"gpus": gpus}, "launcher": launcher}
    done = shared.run(job | {"command": f"holder $HPCGEN_INDEX 0.5 && {hello}"})
    assert (done.status, len(names(shared))) == (0, members * gpus)
    assert [clash for clash in shared.events("clash") if re.search(r"\.(\d|GPU-\S+)$", clash[1])] == []
    for index in range(1, members + 1):
        [log] = shared.folder.glob(f"*_{index}.out")
        assert len(set(hellos(log.read_text()))) == gpus


def test_members_of_two_ranks_meet_at_ports_of_their_own(shared):
    command = "echo met $HPCGEN_INDEX $RANK $WORLD_SIZE $(uname -n):$MASTER_PORT $CUDA_VISIBLE_DEVICES >>events"
    assert shared.run({"array": "0-7", "farm": {"gpus": 2}, "launcher": "torch", "command": command}).status == 0
    met = shared.events("met")
    assert [each[:3] for each in met] == [[str(index), rank, "2"] for index in range(8) for rank in "01"]
    assert (len({each[3] for each in met}), {each[4].count(",") for each in met}) == (8, {1})


def test_a_farm_costs_slurm_one_step_and_a_member_finds_no_others_there(shared_slurm):
    command = "echo saw ${SLURM_NTASKS:-1} $SLURM_NNODES ${SLURM_STEP_ID-none} $HPCGEN_TASKS $HPCGEN_HOSTS >>events"
    done = shared_slurm.run(FORTY | {"command": f"{command}; sleep 0.2".replace("SLURM_NTASKS", "SLURM_NPROCS")})
    assert {tuple(each) for each in shared_slurm.events("saw")} == {("1", "1", "none", "1", n) for n in ("n1", "n2")}
    assert [path.name for path in shared_slurm.folder.glob(".hpcgen/*/journal.*")] != []
    assert done.log.count("srun:") <= 1


@pytest.mark.parametrize(
    "value", ["a b ", "it's", '"$(touch x)"', "~", "a:~", "two\nlines", "", "é\\", "*", "%s", "-n"]
)
def test_a_value_stays_text(here, value):
    job = {"sweep": {"v": ["x", value]}, "farm": True, "command": 'printf "%s|%s" "$v" "$1" >value.$HPCGEN_INDEX'}
    assert here.run(job, value)[0] == 0
    assert (here.folder / "value.1").read_text() == f"{value}|{value}"


def test_a_member_has_its_own_shell_setup_and_cleanup(here):
    job = {"sweep": {"a": [1, 2], "b": [3, 4, 5]}, "array": "1,3-5", "farm": True, "env": {"OUT": "r$a$b"}}
    job |= {"setup": "MINE=$$", "command": "((b != 4))", "cleanup": "echo end $OUT $HPCGEN_ENDING $MINE >>events"}
    assert here.run(job)[0] == 1
    ends = here.events("end")
    assert [each[:2] for each in ends] == [["r14", "failed"], ["r23", "done"], ["r24", "failed"], ["r25", "done"]]
    assert len({each[2] for each in ends}) == 4


def test_no_more_run_at_once_than_the_limit(here):
    assert here.run({"array": "0-7%2", "farm": True, "command": "holder $HPCGEN_INDEX 0.1"})[0] == 0
    assert ({gpu for _, _, gpu, _ in here.events("ran")}, len(names(here))) == ({"3", "1"}, 8)


def test_members_without_gpus_get_cores_of_their_own(here):
    job = {"gpus": 0, "cpus_per_node": 64, "array": "0-7", "farm": {"cpus": 16}, "command": "holder $HPCGEN_INDEX 0.3"}
    assert (here.run(job)[0], here.events("clash")) == (0, [])
    assert {cores for *_, cores in here.events("ran")} == {
        ",".join(map(str, range(n, n + 16))) for n in (0, 16, 32, 48)
    }


def test_the_real_kernel_holds_a_member_to_its_core(tmp_path):
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        pytest.skip("this needs two CPUs")
    job = {"cpus_per_node": 2, "array": "0-3", "farm": {"cpus": 1}, "command": "nproc >>counts; sleep 0.2"}
    (tmp_path / "job.sh").write_text(render(job | {"env": {"OMP_NUM_THREADS": None}}, "local"))
    subprocess.run(["taskset", "-c", f"{first},{others[0]}", "bash", "job.sh"], cwd=tmp_path, check=True, timeout=60)
    assert (tmp_path / "counts").read_text() == "1\n" * 4


def test_another_job_with_the_same_id_takes_over_no_state(here):
    for _ in range(2):
        assert here.run({"array": "0-1", "farm": True, "command": "holder $HPCGEN_INDEX 0"}, hpcgen_run_id="7")[0] == 0
    assert names(here) == ["0", "0", "1", "1"]


def test_members_that_cannot_be_dealt_fail_the_job(here):
    job = {"array": "0-7%1", "farm": True, "command": "rm -r .hpcgen/farm-*/claims"}
    status, log = here.run(job)
    assert (status, "1 succeeded, 0 failed and 7 did not finish" in log) == (1, True)


def test_a_member_with_a_script_shares_out_only_its_own(here):
    script = "for n in 1 2 3; do launch --gpus 1 holder $HPCGEN_INDEX 0.2 & done; wait"
    assert (here.run({"array": "0-1", "farm": {"gpus": 2}, "script": script})[0], here.events("clash")) == (0, [])
    used = [{gpu for name, _, gpu, _ in here.events("ran") if name == index} for index in "01"]
    assert sorted(map(sorted, used)) == [["0", "2"], ["1", "3"]]


@pytest.mark.long
def test_run_requeues_a_farm_and_can_pick_a_member(tmp_path):
    saver = (
        "trap 'exit' USR1; echo $HPCGEN_INDEX >>ran; while ((HPCGEN_INDEX == 1 && !HPCGEN_RESTART)); do sleep .1; done"
    )
    job = "array: 0-2%1\nfarm: {cpus: 1}\nwalltime: 60s\ncheckpoint: {before: 52s, requeue: 1}\ncommand: "
    write_profile(tmp_path, f"{job}|\n  {saver}", "job")
    assert cli("run", "job.yaml", cwd=tmp_path).returncode == 0
    assert cli("run", "job.yaml", "--index", "2", cwd=tmp_path).returncode == 0
    assert (tmp_path / "ran").read_text().split() == ["0", "1", "1", "2", "2"]


@pytest.mark.parametrize(
    ("output", "own", "of_member"),
    [("logs/", "logs/job-N.out", "logs/job-N_1.out"), ("a.log", "a.log", "a_1.log"), ("%a.txt", "farm.txt", "1.txt")],
)
def test_the_farm_and_each_member_have_a_log(slurm, output, own, of_member):
    (slurm.folder / "logs").mkdir()
    done = slurm.run(render({"array": "1-2", "farm": True, "output": output, "command": "echo I am $HPCGEN_INDEX"}))
    texts = [(slurm.folder / name.replace("N", done.id)).read_text() for name in (own, of_member)]
    assert ("2 succeeded" in texts[0], printed(texts[1], "I")) == (True, [["am", "1"]])


def test_the_example(shared):
    done = shared.cluster.run(render((EXAMPLES / "farm.yaml").read_bytes(), shared.profile))
    assert (done.status, len(set(re.findall("training with (.*) on", done.log + _logs(shared))))) == (0, 40)


def _logs(place):
    return "".join(path.read_text() for path in place.folder.glob("*_*.out"))
