"""The three timeouts, from the job file to PyTorch."""

import re

import pytest

from tests.support import notes, printed, refusal, render
from tests.topology.hosts import write
from tests.training.jobs import LAUNCHERS, need_launcher, run

PATCHED = {"process_group": "90s", "patch_torch": True}

STALL = """
import os, sys, time
from datetime import timedelta
import torch, torch.distributed as dist

def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())

def limit(group):
    return int(group._get_backend(torch.device("cpu")).options._timeout.total_seconds())

# The timeout also bounds start-up, so wait out the slow import first.
open("ready." + os.environ["RANK"], "w").close()
while not (os.path.exists("ready.0") and os.path.exists("ready.1")):
    time.sleep(0.02)
dist.init_process_group("gloo")
explicit = dist.new_group(timeout=timedelta(seconds=77))
say("LIMITS", limit(dist.group.WORLD), limit(explicit), sys.site_was_customized)
if dist.get_rank():
    time.sleep(600)
dist.all_reduce(torch.ones(1))
"""


def fake_torch(folder):
    """As much of PyTorch as the patch touches, for tests that are about how the patch gets there."""
    write(folder / "torch/__init__.py", "")
    write(folder / "torch/distributed/__init__.py", "")
    write(folder / "torch/distributed/constants.py", "default_pg_timeout = 1800\ndefault_pg_nccl_timeout = 600")
    write(
        folder / "limits.py",
        "from torch.distributed import constants as c\n"
        "print('LIMITS', c.default_pg_timeout, c.default_pg_nccl_timeout)",
    )


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("profile", ["lsf", "slurm", "pbs", "local"])
def test_with_no_timeout_named_the_script_sets_none(launcher, profile):
    script = render({"nodes": 2, "gpus_per_node": 2, "launcher": launcher, "command": "true"}, profile)
    assert not re.search("TIMEOUT|timeout=|rdzv_conf|PYTHONPATH", script)


def test_each_timeout_reaches_the_ranks_in_its_readers_unit(tmp_path):
    job = {
        "launcher": "torch",
        "command": "env | grep _TIMEOUT_*",
        "timeouts": {"process_group": "90s", "heartbeat": "2m"},
    }
    assert {
        "DEEPSPEED_TIMEOUT=2",
        "HPCGEN_PROCESS_GROUP_TIMEOUT_SEC=90",
        "INSTRUCTLAB_NCCL_TIMEOUT_MS=90000",
        "TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC=120",
    } <= set(run(tmp_path, job).stdout.split())


def test_the_rendezvous_timeout_is_an_option_or_a_note():
    job = {"command": "true", "timeouts": {"rendezvous": "2m"}}
    for launcher in ("torchrun", "accelerate"):
        assert "--rdzv_conf=timeout=120" in render(job | {"launcher": launcher})
    for launcher in ("torch", "deepspeed"):
        assert "timeouts.rendezvous: ignored" in notes(job | {"launcher": launcher})


def test_a_stalled_collective_fails_at_the_timeout_named(slurm):
    need_launcher()
    write(slurm.folder / "stall.py", STALL)
    write(slurm.folder / "site/sitecustomize.py", "import sys\nsys.site_was_customized = True")
    job = {
        "nodes": 2,
        "launcher": "torch",
        "env": {"PYTHONPATH": "site"},
        "command": "python stall.py",
        "timeouts": {"process_group": "5s", "patch_torch": True},
    }
    done = slurm.run(render(job, "slurm"), timeout=200)
    assert done.status
    assert printed(done.log, "LIMITS") == [["5", "77", "True"]] * 2, done.log
    assert "Timed out waiting 5000ms" in done.log
    assert done.log.count("patch_torch applied: process groups time out after 5 s") == 2


def test_an_explicit_timeout_wins_over_the_patch(tmp_path):
    need_launcher()
    code = (
        "import datetime, torch, torch.distributed as dist\n"
        "for given in {}, {'timeout': datetime.timedelta(seconds=7)}:\n"
        "    dist.init_process_group('gloo', **given)\n"
        "    print('LIMIT', dist.group.WORLD._get_backend(torch.device('cpu')).options._timeout.seconds)\n"
        "    dist.destroy_process_group()\n"
    )
    done = run(tmp_path, {"launcher": "torch", "command": ["python", "-c", code], "timeouts": PATCHED})
    assert done.stdout == "LIMIT 90\nLIMIT 7\n", done.stderr


def test_the_patch_covers_nccl_and_spares_the_shell_its_functions(tmp_path):
    fake_torch(tmp_path)
    job = {"setup": 'py() { python "$@"; }\nexport -f py', "command": "py limits.py", "timeouts": PATCHED}
    assert run(tmp_path, job).stdout == "LIMITS 0:01:30 0:01:30\n"
    job["timeouts"] = {"process_group": "90s"}
    assert run(tmp_path, job).stdout == "LIMITS 1800 600\n"


@pytest.mark.parametrize(
    ("command", "hidden"),
    [
        ("PYTHONPATH=. python limits.py", True),
        ("export PYTHONPATH=$PWD; python limits.py", True),
        ("python -u -E limits.py", True),
        (["python3", "-uS", "limits.py"], True),
        ("python -I -c \"import sys; sys.path.insert(0, '.'); import limits\"", True),
        ("PYTHONPATH=.:$PYTHONPATH python limits.py", False),
        ('PYTHONPATH=".:${PYTHONPATH}" python -u limits.py -I', False),
    ],
)
def test_a_command_gets_a_note_exactly_if_it_hides_the_patch(tmp_path, command, hidden):
    fake_torch(tmp_path)
    done = run(tmp_path, {"command": command, "timeouts": PATCHED})
    assert done.stdout == ("LIMITS 1800 600\n" if hidden else "LIMITS 0:01:30 0:01:30\n")
    assert ("hides `timeouts.patch_torch`" in done.stderr) == hidden


def test_in_a_script_the_patch_serves_what_launch_starts():
    assert "hides" not in notes({"script": "PYTHONPATH=src launch python a.py", "timeouts": PATCHED})
    assert "`python -I` hides" in notes({"script": "launch \\\n python -I a.py", "timeouts": PATCHED})
    assert "never calls it" in refusal({"script": "python a.py", "timeouts": PATCHED})
