"""What each site publishes, written down apart from its profile."""

import json

import pytest

from tests.support import cli, header, notes, planned, refusal, render

JOB = {"account": "proj42", "launcher": "mpi", "command": "./solver"}
ONE = {"gpus": 1}
HOUR = {"walltime": "1h"}
CASPER = HOUR | {"memory": "40GB"}


@pytest.mark.parametrize(
    ("site", "keys", "expected"),
    [
        ("frontier", {"gpus": 8}, ["--partition=batch", "--ntasks-per-node=8", "--cpus-per-task=7"]),
        ("frontier", {"gpus": 8, "walltime": "20h"}, ["--partition=extended"]),
        ("frontier", {"gpus": 8, "queue": "debug"}, ["--partition=batch", "--qos=debug"]),
        ("frontier", {"nodes": 92, "walltime": "6h"}, ["--partition=batch"]),
        ("lumi", {"gpus": 8}, ["--partition=small-g", "--account=proj42", "--gpus-per-node=8", "--cpus-per-task=7"]),
        ("lumi", {"nodes": 5, "gpus": 40}, ["--partition=standard-g"]),
        ("delta", {"gpus": 4}, ["--partition=gpuA100x4", "--gpus-per-node=4", "--cpus-per-task=16"]),
        ("delta", {"gpus": 8}, ["--partition=gpuA100x8"]),
        ("delta", ONE | {"gpu": {"model": "a40"}}, ["--partition=gpuA40x4", "--gpus-per-node=1"]),
        ("alps", {"gpus": 4}, ["--partition=normal", "--ntasks-per-node=4", "--cpus-per-task=72"]),
        ("perlmutter", {"gpus": 4}, ["--constraint=gpu", "--qos=regular", "--gpus-per-node=4", "--cpus-per-task=32"]),
        ("perlmutter", ONE | {"gpu": {"model": "a100-80gb"}}, ['--constraint="gpu&hbm80g"']),
        ("perlmutter", ONE | {"constraint": "hbm40g", "qos": "debug"}, ['--constraint="hbm40g&gpu"', "--qos=debug"]),
        ("dtu", ONE, ["-q gpuv100", '-gpu "num=1:mode=exclusive_process:mps=no:j_exclusive=yes"']),
        ("dtu", ONE | {"cpus_per_task": 4, "memory": "64GB"}, ["-n 4", '-R "rusage[mem=16GB] span[hosts=1]"']),
        ("dtu", ONE | {"gpu": {"model": "a100-80gb"}}, ["-q gpua100", '-R "select[gpu80gb] span[hosts=1]"']),
        ("minerva", ONE | {"gpu": {"model": "a100"}}, ["-q gpu", "-P proj42", '-R "select[a100] span[hosts=1]"']),
        ("janelia", ONE | {"gpu": {"model": "h100"}, "memory": "400GB"}, ["-q gpu_h100", "-n 12"]),
        (
            "janelia",
            {"nodes": 2, "gpus": 16, "cpus_per_task": 2, "gpu": {"model": "h100"}},
            ["-q gpu_h100_parallel", "-app parallel-96", "-n 192", '-R "span[ptile=96]"'],
        ),
        ("dkfz", ONE | {"gpu": {"memory": "23GB"}}, ['-gpu "num=1:mode=shared:mps=no:j_exclusive=yes:gmem=23G"']),
        ("sanger", ONE | {"memory": "6GB"}, ["-M 6144", '-R "select[mem>=6144] rusage[mem=6144] span[hosts=1]"']),
        ("sanger", ONE | {"walltime": "8d"}, ["-q gpu-basement"]),
        (
            "polaris",
            {"nodes": 10, "gpus": 40, "walltime": "3h"},
            ["-q prod", "-A proj42", "-l select=10:system=polaris", "-l place=scatter", "-k doe"],
        ),
        ("polaris", {"nodes": 100, "walltime": "24h"}, ["-q prod", "-l filesystems=home:eagle"]),
        ("polaris", {"nodes": 4, "walltime": "168h"}, ["-q capacity"]),
        ("aurora", {"nodes": 2000, "walltime": "24h"}, ["-q prod", "-l select=2000", "-l filesystems=home:flare"]),
        ("aurora", {"nodes": 16, "walltime": "168h"}, ["-q capacity", "-l place=scatter"]),
        (
            "derecho",
            HOUR | {"nodes": 2, "gpus": 8, "qos": "economy"},
            ["-q main", "-l select=2:ncpus=64:mpiprocs=4:ompthreads=16:ngpus=4", "-l job_priority=economy"],
        ),
        (
            "casper",
            CASPER | {"nodes": 2, "gpus": 8, "gpu": {"model": "v100"}},
            ["-q casper", "-l select=2:ncpus=4:mpiprocs=4:ompthreads=1:ngpus=4:mem=40gb:gpu_type=v100"],
        ),
        ("casper", CASPER | ONE, ["-l select=1:ncpus=1:mpiprocs=1:ompthreads=1:ngpus=1:mem=40gb:gpu_type=a100_80gb"]),
        ("gadi", HOUR | {"nodes": 2, "gpus": 8}, ["-q gpuvolta", "-P proj42", "-l ncpus=96", "-l ngpus=8"]),
        ("gadi", HOUR | ONE | {"gpu": {"model": "a100"}}, ["-q dgxa100", "-l ncpus=16", "-l mem=250gb"]),
        ("gadi", HOUR | ONE | {"gpu": {"model": "h200"}}, ["-q gpuhopper", "-l ncpus=12"]),
        ("abci", ONE, ["-q rt_HG", "-P proj42", "-l select=1:mpiprocs=1:ompthreads=16"]),
        ("abci", {"nodes": 2, "gpus": 16}, ["-q rt_HF", "-l select=2:mpiprocs=8:ompthreads=12"]),
    ],
)
def test_the_header_follows_the_site(site, keys, expected):
    assert {*expected} <= {*header(JOB | keys, site)}


@pytest.mark.parametrize(
    ("site", "keys", "reason"),
    [
        ("frontier", {"nodes": 91, "walltime": "3h"}, "Ask for at most 2h, or for at least 92 nodes"),
        ("frontier", {"nodes": 200, "walltime": "3h", "qos": "debug"}, "over the limit of 2h in queue `debug`"),
        ("lumi", {"gpus": 8, "cpus_per_task": 8}, "at most 56 CPUs per node. The other 8 are reserved"),
        ("lumi", ONE | {"account": None}, "account: this site requires it"),
        ("delta", {"nodes": 2, "gpus": 2, "queue": "gpuH200x8"}, "at most 1 node."),
        ("alps", {"nodes": 3, "queue": "debug"}, "the job fits normal, low"),
        ("perlmutter", {"gpus": 8, "nodes": 1}, "`nodes: 2` with `gpus_per_node: 4`"),
        ("dtu", ONE | {"walltime": "25h"}, "at most 24h"),
        ("minerva", ONE | {"cpus_per_task": 40, "gpu": {"model": "v100"}}, "at most 32 CPUs"),
        ("janelia", ONE | {"queue": "gpu_a100", "cpus_per_task": 13}, "at most 12 CPUs per GPU"),
        ("janelia", ONE | {"queue": "gpu_l4", "cpus_per_task": 2, "memory": "100GB"}, "at least 7 CPUs"),
        ("dkfz", ONE | {"gpu": {"mode": "exclusive_process"}}, "does not allow exclusive_process"),
        ("dkfz", ONE | {"gpu": {"memory": "40GB"}}, "the job fits gpu-pro"),
        ("sanger", ONE | {"walltime": "31d"}, "gpu-basement: walltime: 31d is over the limit of 30d"),
        ("polaris", {"nodes": 24, "walltime": "4h"}, "Ask for at most 3h, or for at least 25 nodes"),
        ("polaris", {"nodes": 99, "walltime": "7h"}, "Ask for at most 6h, or for at least 100 nodes"),
        ("polaris", HOUR | {"nodes": 6}, "the job fits debug-scaling, preemptable"),
        ("aurora", {"nodes": 1024, "walltime": "13h"}, "Ask for at most 12h, or for at least 1025 nodes"),
        ("aurora", HOUR | {"nodes": 255}, "the job fits debug-scaling"),
        ("aurora", HOUR | {"cpus_per_task": 208}, "at most 204 CPUs per node. The other 4 are reserved"),
        ("derecho", HOUR | {"nodes": 3, "gpus": 12, "queue": "develop"}, "at most 8 GPUs"),
        ("casper", CASPER | ONE | {"gpu": {"model": "mi300a"}}, "at least 4 GPUs per node"),
        ("gadi", {"nodes": 3, "gpus": 12, "walltime": "25h"}, "at most 24h"),
        ("gadi", HOUR | ONE | {"cpus_per_task": 4}, "at least 12 CPUs"),
        ("abci", {"gpus": 2, "queue": "rt_HG"}, "the job fits rt_HF"),
    ],
)
def test_a_job_that_the_site_would_not_run_is_refused(site, keys, reason):
    assert reason in refusal(JOB | keys, site)
    assert "(forced)" in notes(JOB | keys, site, force=True)


def test_frontier_asks_for_its_amd_gpus_on_the_step():
    job = JOB | {"gpus": 8}
    assert not [line for line in header(job, "frontier") if "gpu" in line]
    assert "--gpus-per-node=8" in render(job, "frontier")
    assert planned(job, "frontier").plan.gpu_variable == "ROCR_VISIBLE_DEVICES"


def test_perlmutter_names_no_partition():
    assert not [line for line in header(JOB | ONE, "perlmutter") if "partition" in line]


def placed(site, **keys):
    result = cli("plan", "-", "-p", site, "--json", input=json.dumps(JOB | HOUR | keys))
    assert result.returncode == 0, result.stderr
    return [(*rank["gpus"], rank["cpus"]) for rank in json.loads(result.stdout)["ranks"]]


def test_plan_gives_the_affinity_table_of_polaris():
    published = [("0", "24-31,56-63"), ("1", "16-23,48-55"), ("2", "8-15,40-47"), ("3", "0-7,32-39")]
    assert placed("polaris", gpus=4) == published


@pytest.mark.parametrize(
    "published",
    ["1-16:17-32:33-48:53-68:69-84:85-100", "1-8:9-16:17-24:25-32:33-40:41-48:53-60:61-68:69-76:77-84:85-92:93-100"],
    ids=["a rank for each GPU", "a rank for each tile"],
)
def test_plan_gives_the_core_lists_of_aurora_with_their_twins(published):
    shares = [tuple(map(int, share.split("-"))) for share in published.split(":")]
    ranks = placed("aurora", gpus=6, tasks=len(shares))
    assert [cpus for _, cpus in ranks] == [f"{low}-{high},{low + 104}-{high + 104}" for low, high in shares]
    assert [int(gpu.partition(".")[0]) for gpu, _ in ranks] == [rank * 6 // len(shares) for rank in range(len(shares))]


@pytest.mark.parametrize("site", ["polaris", "aurora"])
def test_a_jobs_file_systems_replace_the_profiles(site):
    job = JOB | HOUR | {"pbs": {"directives": ["-l filesystems=home"]}}
    assert [line for line in header(job, site) if "filesystems" in line] == ["-l filesystems=home"]


@pytest.mark.parametrize("site", ["polaris", "derecho"])
def test_gpu_aware_mpi_is_left_to_the_job(site):
    assert "MPICH_GPU_SUPPORT_ENABLED" not in render(JOB | HOUR | ONE, site)


def test_derecho_loads_cuda_after_the_jobs_own_stack():
    job = JOB | HOUR | ONE | {"modules": ["ncarenv/23.09", "nvhpc"]}
    assert "hpcgen_load ncarenv/23.09 cuda nvhpc" in render(job, "derecho")


@pytest.mark.parametrize(("model", "variable"), [("h100", "CUDA_VISIBLE_DEVICES"), ("mi300a", "ROCR_VISIBLE_DEVICES")])
def test_the_model_decides_the_vendor_at_casper(model, variable):
    job = JOB | CASPER | {"gpus": 4, "gpu": {"model": model}}
    assert "-q casper" in header(job, "casper")
    assert planned(job, "casper").plan.gpu_variable == variable


def test_gadi_tells_of_storage_and_takes_neither_chunks_nor_arrays():
    job = JOB | HOUR | ONE
    assert "-l storage=" in notes(job, "gadi")
    assert not [line for line in header(job, "gadi") if "select" in line or "place" in line]
    assert "takes no array jobs" in refusal(job | {"array": "1-3"}, "gadi")


def test_ranks_at_minerva_keep_the_list_that_lsf_gave(lsf):
    job = JOB | {"gpus": 2, "launcher": "blaunch", "command": 'echo "got $CUDA_VISIBLE_DEVICES $HPCGEN_GPU"'}
    log = lsf.run(render(job, "minerva")).log
    assert sorted(line for line in log.splitlines() if line.startswith("got")) == ["got 3,1 0", "got 3,1 1"]
