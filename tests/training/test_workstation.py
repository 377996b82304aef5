"""The real launchers under `hpcgen run`."""

import shutil
import subprocess

import pytest

from tests.labs.clusters import need
from tests.support import EXAMPLES, printed, render
from tests.topology.hosts import Host, gpu_uuid, write
from tests.training.jobs import LAUNCHERS, example, need_launcher, run, workers_that_trained

AWKWARD = ["$$", "${local_rank}", ":", "--help", "-m", "--no_python", "", 'it\'s "é"', "a b", "--", "*"]
SHOW = 'echo "SEEN $RANK $WORLD_SIZE ${CUDA_VISIBLE_DEVICES-unset} ${HPCGEN_GPU-none}"'


@pytest.mark.parametrize("name", [*LAUNCHERS, "container"])
@pytest.mark.parametrize("profile", ["lsf", "slurm", "pbs", "local"])
def test_the_examples_render_everywhere(name, profile):
    assert 'python train.py "$@"' in render(example(name), profile)


@pytest.mark.parametrize("runtime", ["singularity", "pyxis", "docker"])
def test_scripts_with_every_training_part_pass_shellcheck(runtime):
    need(shutil.which("shellcheck"), "shellcheck is missing")
    job = example("torchrun") | {"nodes": 1, "container": {"runtime": runtime, "image": "x", "setup": "A=1"}}
    job |= {"singularity": {"launcher": "torch"}, "pyxis": {"launcher": "deepspeed", "gpus_per_node": 0}}.get(
        runtime, {}
    )
    done = subprocess.run(["shellcheck", "-"], input=render(job, "slurm"), capture_output=True, text=True)
    assert done.stdout == ""


def test_the_cluster_example_trains_unchanged_on_a_machine_without_gpus(tmp_path):
    need_launcher("torchrun")
    shutil.copy(EXAMPLES / "train.py", tmp_path)
    done = run(tmp_path, example("torchrun"))
    assert done.returncode == 0, done.stderr
    assert workers_that_trained(done.stdout) == done.stderr.count("GPU none")


@pytest.mark.parametrize(
    ("launcher", "gpus"),
    [
        *((launcher, "3,1") for launcher in ("torch", "torchrun", "accelerate")),
        ("deepspeed", f"{gpu_uuid(3)},{gpu_uuid(1)}"),
    ],
)
def test_workers_get_the_jobs_gpus_their_cores_and_every_argument(tmp_path, launcher, gpus):
    need_launcher(launcher)
    Host(nodes=2, cores=4, gpus=(0, 0, 1, 1)).build(tmp_path)
    job = {"launcher": launcher, "command": f'{SHOW}; printf "%s\\0" "$@" >words.$RANK'}
    done = run(tmp_path, job, "--", *AWKWARD, CUDA_VISIBLE_DEVICES=gpus, hpcgen_root=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert printed(done.stdout, "SEEN") == [["0", "2", gpus, "0"], ["1", "2", gpus, "1"]]
    first, second = gpus.split(",")
    assert f"rank 0 of 2: GPU {first}, cores 4-7" in done.stderr
    assert f"rank 1 of 2: GPU {second}, cores 0-3" in done.stderr
    for rank in (0, 1):
        assert (tmp_path / f"words.{rank}").read_text().split("\0")[:-1] == AWKWARD


@pytest.mark.long
def test_without_gpus_deepspeed_leaves_no_list_behind_and_a_failure_counts(tmp_path):
    need_launcher("deepspeed")
    done = run(tmp_path, {"launcher": "deepspeed", "command": f"{SHOW}; exit 3"})
    assert (done.returncode, printed(done.stdout, "SEEN")[0][2:]) == (3, ["unset", "none"])


def test_accelerate_starts_a_lone_worker_on_the_jobs_gpu_whatever_was_saved(tmp_path):
    need_launcher("accelerate")
    write(
        tmp_path / "hf/accelerate/default_config.yaml",
        "compute_environment: LOCAL_MACHINE\ndistributed_type: 'NO'\ngpu_ids: '0'\nnum_processes: 4\nuse_cpu: true\n"
        "mixed_precision: fp16",
    )
    job = {"launcher": "accelerate", "command": f"{SHOW}; echo MODE $ACCELERATE_USE_CPU $ACCELERATE_MIXED_PRECISION"}
    done = run(tmp_path, job, CUDA_VISIBLE_DEVICES="3")
    assert printed(done.stdout, "SEEN") == [["0", "1", "3", "0"]], done.stderr
    assert printed(done.stdout, "MODE") == [["false", "fp16"]]


@pytest.mark.long
def test_accelerate_joins_cpu_workers_into_one_group_whatever_was_saved(tmp_path):
    need_launcher("accelerate")
    write(
        tmp_path / "hf/accelerate/default_config.yaml",
        "compute_environment: LOCAL_MACHINE\n# distributed_type: FSDP\ndistributed_type: 'NO'\nnum_processes: 1\n"
        "use_cpu: false",
    )
    code = (
        "import os, accelerate, torch\n"
        "state = accelerate.Accelerator()\n"
        "os.write(1, b'SUM %d\\n' % state.reduce(torch.tensor(state.process_index + 1)))\n"
        "state.end_training()"
    )
    done = run(tmp_path, {"launcher": "accelerate", "tasks": 2, "command": ["python", "-c", code]})
    assert printed(done.stdout, "SUM") == [["3"], ["3"]], done.stderr
