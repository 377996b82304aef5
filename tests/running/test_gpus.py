"""Which GPUs a rank gets, for each list that a host may have."""

import pytest

from tests.support import printed, render, run_script, write_program

REPORT = "echo RANK $HPCGEN_RANK ${CUDA_VISIBLE_DEVICES-unset} ${HPCGEN_GPU-unset}"


def ranks(folder, given, **job):
    """Run the ranks of a one-host LSF job, which the script forks itself."""
    job = {"launcher": "torch", "bind": "none", "command": REPORT} | job
    if job.get("gpus"):
        job["gpu"] = {"visible": "own"} | job.get("gpu", {})
    env = given if isinstance(given, dict) else {"CUDA_VISIBLE_DEVICES": given}
    result = run_script(render(job, "lsf"), folder, env=env)
    return result.returncode, [line[1:] for line in printed(result.stdout.decode(), "RANK")], result.stderr.decode()


def nvidia_smi(folder, count):
    rows = "".join(f"{n}, GPU-{n}{n}, 00000000:0{n}:00.0\n" for n in range(count))
    write_program(folder, "nvidia-smi", f"printf '{rows}'")


@pytest.mark.parametrize(
    ("given", "gpus", "tasks", "expected"),
    [
        ("3,1", 2, 2, "3 1"),
        ("4,5,6,7", 4, 4, "4 5 6 7"),
        ("4,5,6,7", 4, 2, "4,5 6,7"),
        ("4,5,6,7", 4, 3, "4 5 6"),
        ("4,5,6,7", 2, 2, "4 5"),
        ("4,5,6,7", 2, 1, "4,5"),
        ("3,1", 2, 4, "3 3 1 1"),
        ("3,1", 2, 3, "3 3 1"),
        ("3, 1,", 2, 2, "3 1"),
        ("GPU-aa,MIG-GPU-bb/11/0", 2, 2, "GPU-aa MIG-GPU-bb/11/0"),
    ],
)
def test_a_rank_gets_entries_of_the_list(tmp_path, given, gpus, tasks, expected):
    assert ranks(tmp_path, given, gpus=gpus, tasks=tasks)[:2] == (0, [[entry, "0"] for entry in expected.split()])


def test_with_all_visible_a_rank_is_told_which_to_open(tmp_path):
    assert ranks(tmp_path, "3,1,0", gpus=2, gpu={"visible": "all"})[1] == [["3,1", "0"], ["3,1", "1"]]


def test_a_short_list_is_shared_with_a_warning(tmp_path):
    _, lines, log = ranks(tmp_path, "5", gpus=2)
    assert lines == [["5", "0"], ["5", "0"]]
    assert log.count("asked for 2 GPUs here, but has only 5") == 1


@pytest.mark.parametrize("launcher", ["none", "torch"])
@pytest.mark.parametrize("given", ["", "NoDevFiles", "-1"])
def test_no_gpu_is_an_error_before_the_program_starts(tmp_path, launcher, given):
    status, lines, log = ranks(tmp_path, given, gpus=1, launcher=launcher)
    assert (status, lines) == (1, [])
    assert "error: this host gave the job no GPU in CUDA_VISIBLE_DEVICES" in log


def test_under_lsfs_mps_gpus_are_positions(tmp_path):
    _, lines, _ = ranks(tmp_path, {"CUDA_MPS_PIPE_DIRECTORY": "/tmp/x"}, gpus=2, tasks=4, gpu={"mps": True})
    assert [line[0] for line in lines] == ["0", "0", "1", "1"]


@pytest.mark.parametrize("launcher", ["none", "torch"])
@pytest.mark.parametrize(
    ("installed", "exclusive", "works"), [(2, False, True), (4, True, True), (4, False, False), (0, True, False)]
)
def test_with_no_list_only_gpus_that_must_be_the_jobs_are_taken(tmp_path, launcher, installed, exclusive, works):
    nvidia_smi(tmp_path, installed)
    status, lines, log = ranks(tmp_path, {}, gpus=2, exclusive=exclusive, launcher=launcher)
    assert (status, ",".join(line[0] for line in lines)) == ((0, "0,1") if works else (1, ""))
    assert ("CUDA_VISIBLE_DEVICES is unset" in log) != works


@pytest.mark.parametrize(("given", "expected"), [("7,8", "7,8"), ({}, "unset")])
def test_a_job_without_gpus_leaves_the_variable_alone(tmp_path, given, expected):
    assert ranks(tmp_path, given, tasks=2)[1] == [[expected, "unset"]] * 2


def test_only_the_rendered_launchers_variables_count(tmp_path):
    """Batch shells have SLURM_LOCALID=0, and it reaches every rank that mpirun starts."""
    write_program(tmp_path, "mpirun", 'while [[ $1 != bash ]]; do shift; done; exec "$@"')
    script = render({"gpus": 2, "launcher": "openmpi", "command": REPORT})
    outer = {"CUDA_VISIBLE_DEVICES": "3,1", "SLURM_LOCALID": "0", "SLURM_PROCID": "0", "LOCAL_RANK": "0"}
    own = {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_LOCAL_RANK": "1"}
    assert run_script(script, tmp_path, env=outer | own).stdout == b"RANK 1 1 0\n"
    assert b"did not set OMPI_COMM_WORLD_RANK" in run_script(script, tmp_path, env=outer).stderr
