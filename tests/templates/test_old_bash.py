"""Scripts under bash 4.4, which RHEL 8 has. HPCGEN_TEST_OLD_BASH names it."""

import os
import re
import shutil

import pytest

from tests.labs.clusters import need
from tests.support import render, run_script
from tests.topology.hosts import Host

SHOW = "echo $HPCGEN_RANK:$CUDA_VISIBLE_DEVICES:${BASH_VERSINFO[0]}"
RANKS = {"launcher": "torch", "gpus": 2, "gpu": {"visible": "own"}}
SAVER = "trap 'echo saved; exit' USR1; kill -URG $SUPERVISOR; while :; do sleep 0.1; done"
CASES = {
    "in place": ({"gpus": 1, "command": SHOW}, 0, "0:3:4"),
    "forked": (RANKS | {"command": SHOW}, 0, "0:3:4 1:1:4"),
    "mpirun": (RANKS | {"launcher": "openmpi", "launcher_args": "--oversubscribe", "command": SHOW}, 0, "0:3:4 1:1:4"),
    "failure": (RANKS | {"command": "((HPCGEN_RANK)) || exec sleep 600; exit 7"}, 7, ""),
    "shell": (RANKS | {"bind": "none", "setup": "A=(a b); f() { echo $1; }", "command": 'f "${A[1]}"'}, 0, "b b"),
    "launches": (RANKS | {"script": f"launch --tasks 1 bash -c '{SHOW}'\nsleep 600 &"}, 0, "0:3,1:4"),
    "cleanup": ({"script": "A=b; exit 3", "cleanup": 'echo $? $A; echo "$NONE"/*'}, 3, "3 b"),
    "killed": ({"command": "kill $$; sleep 600", "cleanup": "echo $HPCGEN_ENDING"}, 143, "killed"),
    "checkpoint": ({"checkpoint": {"requeue": 1}, "setup": "SUPERVISOR=$$", "command": SAVER}, 99, "saved"),
    "pack": ({"sweep": {"a": ["b c", "d"]}, "pack": 2, "command": "echo $a"}, 0, "b c d"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_script_does_the_same(tmp_path, case):
    bash = os.environ.get("HPCGEN_TEST_OLD_BASH")
    need(bash, "HPCGEN_TEST_OLD_BASH is unset: install conda-forge's bash 4.4, and name it there")
    job, status, output = CASES[case]
    need(case != "mpirun" or shutil.which("mpirun"), "Open MPI is missing")
    Host(nodes=4, cores=16, gpus=(3, 2, 1, 0)).build(tmp_path)
    (tmp_path / "bin/bash").symlink_to(bash)
    env = {"CUDA_VISIBLE_DEVICES": "3,1", "hpcgen_root": str(tmp_path), "hpcgen_index": "0"}
    env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    done = run_script(render({"gpus": 0} | job, "local").replace("/bin/bash", bash, 1), tmp_path, env=env)
    log = done.stderr.decode()
    assert (done.returncode, " ".join(sorted(done.stdout.decode().split()))) == (status, output), log
    assert not re.search(r"line \d+: (?!.*(Terminated|Alarm))", log), "bash complains of nothing"
    if case in ("forked", "mpirun"):
        assert sorted(re.findall(r"cores (\S+)", log)) == ["0-15", "32-47"]
