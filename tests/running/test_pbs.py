"""The ways in which PBS would make a job run wrongly in silence."""

import re
import shutil

import pytest

from tests.labs.clusters import wait_until
from tests.running.test_mpi import PROGRAMS, hellos
from tests.support import printed, render, write_profile

TWO = {"nodes": 2, "gpus_per_node": 2, "launcher": "torch", "gpu": {"visible": "own"}}
REPORT = "echo RANK $HPCGEN_RANK $HOSTNAME $CUDA_VISIBLE_DEVICES"


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_mpi_ranks_get_their_own_hosts_gpus_with_no_ssh(pbs, mpi_hello, mpi):
    pbs.hold_gpus("n1", 2)
    pbs.program("ssh", "#!/bin/sh\nexit 1\n")
    pbs.env["CUDA_VISIBLE_DEVICES"] = "7"
    program = shutil.copy(mpi_hello(mpi), pbs.folder)
    profile = write_profile(pbs.folder, f"extends: pbs\n{PROGRAMS}")
    done = pbs.run(render(TWO | {"launcher": mpi, "command": [program]}, profile), "-V")
    assert hellos(pbs.numbered(done.log)) == [("n1", "2"), ("n1", "3"), ("n2", "0"), ("n2", "1")]
    assert {*re.findall(r"host=n2 gpus=(\S+)", done.log)} == {*pbs.gpus("n2")[:2]}


@pytest.mark.parametrize("pmi", [False, True])
def test_under_pals_a_rank_finds_its_hosts_list(pbs, pmi):
    pbs.configure(pals=True, pals_pmi=pmi)
    pbs.hold_gpus("n2", 1)
    job = pbs.submit(render(TWO | {"launcher": "pals", "command": REPORT}, "pbs"))
    done = pbs.wait(job)
    places = [("n1", 0), ("n1", 1), ("n2", 1), ("n2", 2)]
    assert printed(done.log, "RANK") == [
        [str(rank), host, pbs.gpus(host)[at]] for rank, (host, at) in enumerate(places)
    ]
    assert (done.status, pbs.pals_launches(job)[0]["--cpu-bind"]) == (0, "none")


def test_pals_binds_if_asked_and_names_the_rank_that_fails(pbs):
    pbs.configure(pals=True)
    keys = {"launcher": "pals", "bind": "scheduler", "cpus_per_task": 3}
    done = pbs.run(render(TWO | keys | {"command": "((HPCGEN_RANK != 2)) || exit 7; sleep 60"}, "pbs"))
    assert (done.status, done.log.endswith("first failure: rank 2 on n2, status 7\n")) == (7, True), done.log
    assert {"--depth": "3", "--cpu-bind": "depth"}.items() <= pbs.pals_launches(done.id)[0].items()


@pytest.mark.parametrize("keys", [{"gpus": 2}, TWO], ids=["one host", "two"])
def test_without_the_hook_the_submitters_gpus_are_not_taken(pbs, keys):
    pbs.configure(hook=None)
    pbs.program("nvidia-smi", "#!/bin/sh\nseq -f '%g, GPU-a, 0' 0 3\n")
    pbs.env["CUDA_VISIBLE_DEVICES"] = "2,3"
    done = pbs.run(render(keys | {"command": REPORT}, "pbs"), "-V")
    assert (done.status, printed(done.log, "RANK"), "cannot tell the job's 2" in done.log) == (1, [], True), done.log
    done = pbs.run(render(keys | {"command": REPORT, "exclusive": True}, "pbs"), "-V")
    assert {gpu for *_, gpus in printed(done.log, "RANK") for gpu in gpus.split(",")} == {"0", "1"}, done.log


def test_ranks_have_their_folder_threads_umask_and_index(pbs):
    command = "echo SEEN $HOSTNAME $PWD $OMP_NUM_THREADS $(umask) $HPCGEN_INDEX $PBS_ARRAY_INDEX $USER"
    job = {"nodes": 2, "launcher": "torch", "cpus_per_node": 6, "tasks_per_node": 2, "array": "5", "command": command}
    done = pbs.run(render(job, "pbs"))
    rest = [str(pbs.folder), "3", "0022", "5", "5", "alice"]
    assert printed(done.log, "SEEN") == [[host, *rest] for host in ("n1", "n1", "n2", "n2")], done.log


def test_a_launchs_output_goes_where_the_script_sends_it(pbs):
    script = """
        launch bash -c 'echo $HOSTNAME; printf "late $HOSTNAME\\n" >&2' >kept 2>errors
        echo GOT $(launch bash -c '((HPCGEN_RANK == 0)) || printf no-newline')
    """
    done = pbs.run(render({"nodes": 2, "launcher": "torch", "script": script}, "pbs"))
    assert sorted((pbs.folder / "kept").read_text().split()) == ["n1", "n2"]
    assert printed((pbs.folder / "errors").read_text(), "late") == [["n1"], ["n2"]]
    assert (done.status, printed(done.log, "GOT"), "late" in done.log) == (0, [["no-newline"]], False), done.log
    assert not list(pbs.folder.glob(".hpcgen*"))


@pytest.mark.parametrize("launcher", ["torch", "openmpi", "mpich"])
def test_no_command_line_shows_a_variable(pbs, launcher):
    command = "touch up.$HPCGEN_RANK; until [[ -e go ]]; do sleep 0.1; done; echo HAS $TOKEN"
    job = {"nodes": 2, "launcher": launcher, "env": {"TOKEN": "made-up-token"}, "command": command}
    id = pbs.submit(render(job, write_profile(pbs.folder, f"extends: pbs\n{PROGRAMS}")))
    wait_until(lambda: len(list(pbs.folder.glob("up.*"))) == 2, 90)
    assert pbs.processes("made-up-token") == []
    assert [path.stat().st_mode & 0o77 for path in pbs.folder.glob(".hpcgen-*")] == [0] * (launcher == "torch")
    (pbs.folder / "go").touch()
    assert printed(pbs.wait(id).log, "HAS") == [["made-up-token"]] * 2


@pytest.mark.parametrize(
    ("output", "name"), [("run.log", "run.log"), ("new/a:é,'%j.out", "new/a:é,'ID.out"), ("^%%%a", "^%0")]
)
def test_a_log_has_its_name_and_every_hosts_lines_after_what_was_there(pbs, output, name):
    (pbs.folder / "run.log").write_text("RANK before\n")
    done = pbs.run(render(TWO | {"output": output, "command": REPORT}, "pbs"))
    log = pbs.folder / name.replace("ID", pbs.number(done.id))
    assert len(printed(log.read_text(), "RANK")) == 4 + (name == "run.log")
    assert {path for path in pbs.folder.rglob("*") if path.is_file()} == {log, pbs.folder / "run.log"}


def test_a_log_that_cannot_be_opened_stops_the_job_and_leaves_word(pbs):
    script = render({"output": "logs/%j.out", "command": "touch ran"}, "pbs")
    (pbs.folder / "logs").touch()
    done = pbs.run(script)
    assert (done.status, (pbs.folder / "ran").exists()) == (1, False)
    assert "cannot write to the job's log" in (pbs.home / f"hpcgen-{done.id}.out").read_text()


def test_a_job_does_not_follow_an_array_whose_last_element_alone_succeeded(pbs):
    array = pbs.submit(render({"array": "1-2%1", "command": "((HPCGEN_INDEX == 2))"}, "pbs"), "-h")
    follower = pbs.submit(render({"after": array, "command": "echo RAN on"}, "pbs"))
    pbs.command("qrls", array)
    done = pbs.wait(follower)
    assert (done.status, printed(done.log, "RAN"), f"job {array} has not succeeded" in done.log) == (1, [], True)


def test_nor_one_with_an_element_that_was_deleted_before_it_ran(pbs):
    array = pbs.submit(render({"array": "1-3%1", "command": "touch up; until [[ -e go ]]; do sleep 0.1; done"}, "pbs"))
    waiting = [pbs.submit(render({"after": {how: array}, "command": "true"}, "pbs")) for how in ("ok", "failed")]
    wait_until((pbs.folder / "up").exists)
    pbs.cancel(array.replace("[]", "[2]"))
    (pbs.folder / "go").touch()
    assert [pbs.wait(job).status == 0 for job in waiting] == [False, True]


def test_a_container_on_each_host(pbs):
    pbs.program("apptainer", '#!/bin/bash\nwhile [[ $1 != image.sif ]]; do shift; done\nINSIDE=yes exec "${@:2}"\n')
    done = pbs.run(render(TWO | {"container": {"image": "image.sif"}, "command": f"{REPORT} $INSIDE"}, "pbs"))
    seen = [words[1:] for words in printed(pbs.numbered(done.log), "RANK")]
    assert seen == [[host, gpu, "yes"] for host in ("n1", "n2") for gpu in "01"], done.log
