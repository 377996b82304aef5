"""Under srun, the ranks of an MPI program form one world, or the job fails. They never run as worlds of one."""

import re
import shutil

import pytest

from tests.running.test_mpi import hellos
from tests.support import printed, render, write_profile

JOB = {"nodes": 2, "tasks_per_node": 2, "launcher": "mpi", "bind": "none"}
OTHER = {"openmpi": "mpich", "mpich": "openmpi"}
PLUGIN = {"openmpi": "pmix", "mpich": "pmi2"}
BOTH = pytest.mark.parametrize("mpi", list(OTHER))


def put_on_path(slurm, mpi):
    slurm.program("mpirun", f'#!/bin/sh\nexec mpirun.{mpi} "$@"\n')


def hidden(slurm, program):
    """A command in whose words the program cannot be found, like a Python script that loads an MPI."""
    (slurm.folder / "where").write_text(str(program))
    return '"$(cat where)"'


def without_pmix(slurm):
    lists = 'if [ "$1" = --mpi=list ]; then echo none pmi2; exit; fi'
    slurm.program("srun", f'#!/bin/sh\n{lists}\nexec /usr/bin/srun "$@"\n')


@BOTH
@pytest.mark.parametrize("form", ["list", "shell", "wrapper"])
def test_the_mpi_that_the_program_links_comes_first(slurm, mpi_hello, mpi, form):
    put_on_path(slurm, OTHER[mpi])
    shutil.copy(mpi_hello(mpi), slurm.folder / "hello")
    slurm.program("run.sh", "#!/bin/sh\nexec ./hello\n")
    keys = {
        "list": {"command": ["./hello"]},
        "shell": {"env": {"BIN": "."}, "command": 'true && time "${BIN}"/hello 2>/dev/null'},
        "wrapper": {"script": "launch run.sh"},
    }
    assert len(hellos(slurm.run(render(JOB | keys[form])).log)) == 4


@BOTH
def test_else_the_one_on_path(slurm, mpi_hello, mpi):
    put_on_path(slurm, mpi)
    assert len(hellos(slurm.run(render(JOB | {"command": hidden(slurm, mpi_hello(mpi))})).log)) == 4


@BOTH
@pytest.mark.parametrize("chooser", ["PATH", "profile"])
def test_a_wrong_choice_fails_the_job_with_the_cure(slurm, mpi_hello, mpi, chooser):
    put_on_path(slurm, OTHER[mpi])
    site = f"slurm: {{mpi_plugin: {PLUGIN[OTHER[mpi]]}}}" * (chooser == "profile")
    job = JOB | {"command": hidden(slurm, mpi_hello(mpi))}
    profile = write_profile(slurm.folder, f"extends: slurm\n{site}")
    done = slurm.run(render(job, profile))
    assert (bool(done.status), "hello rank" in done.log, "Name it in launcher_args" in done.log) == (True, False, True)
    cured = slurm.run(render(job | {"launcher_args": f"--mpi={PLUGIN[mpi]}"}, profile))
    assert len(hellos(cured.log)) == 4


def test_a_plug_in_that_is_missing_stops_only_a_program_that_needs_it(slurm, mpi_hello):
    without_pmix(slurm)
    put_on_path(slurm, "openmpi")
    done = slurm.run(render(JOB | {"command": [mpi_hello("openmpi")]}))
    assert (done.status, "needs srun's plug-in pmix" in done.log, "rank 0 of" in done.log) == (1, True, False)
    done = slurm.run(render(JOB | {"command": "echo RAN $HPCGEN_RANK"}))
    assert (done.status, len(printed(done.log, "RAN"))) == (0, 4)


def test_independent_copies_can_be_asked_for(slurm, mpi_hello):
    done = slurm.run(render(JOB | {"command": [mpi_hello("mpich")], "launcher_args": "--mpi=none"}))
    assert re.findall(r"hello rank=0 size=(\d)", done.log) == ["1"] * 4
