"""`profile probe` on the Slurm lab, on the LSF stand-in, and on made-up output for what neither has."""

import os
import shutil

import pytest

from hpcgen.admin.checks import check_profile
from hpcgen.spec.documents import read_document
from hpcgen.spec.profiles import load_profile
from tests.labs.clusters import LABS, wait_until
from tests.labs.lsf import Host, Queue
from tests.support import HPCGEN, cli, header, refusal, render, write_profile

JOB = {"command": "true", "launcher": "mpi"}


def saved(result, folder):
    assert (result.returncode, result.stderr) == (0, "")
    path = write_profile(folder, result.stdout)
    assert {found.code for found in check_profile(read_document(path))} <= {"open-walltime"}
    return path, load_profile(str(path)).site


def probe(cluster):
    return saved(cluster.command(*HPCGEN, "profile", "probe"), cluster.folder)


def probe_with(folder, answers):
    """Probe a cluster that consists of these answers, by the start of each command line."""
    (folder / "bin").mkdir()
    for program in {words.split()[0] for words in answers}:
        cases = ""
        for number, (words, answer) in enumerate(answers.items()):
            (folder / f"answer{number}").write_text(answer)
            cases += f'"{words}"*) {shutil.which("cat")} {folder}/answer{number} ;;\n'
        (folder / "bin" / program).write_text(f'#!/bin/sh\ncase "{program} $*" in\n{cases}*) exit 1 ;;\nesac\n')
        (folder / "bin" / program).chmod(0o755)
    return cli("profile", "probe", env={"PATH": str(folder / "bin"), "LSF_ENVDIR": str(folder)})


def test_the_limits_from_slurm_are_those_that_sbatch_enforces(slurm):
    path, site = probe(slurm)
    assert (site.default_queue, site.max_array_index, [*site.queues][:2]) == ("gpu", 10000, ["gpu", "cpu"])
    most = {"nodes": 2, "gpus_per_node": 4, "cpus_per_node": 32, "memory": "256GB", "walltime": "7d"}
    most |= {"tasks_per_node": 1, "gpu": {"model": "a100"}}
    assert slurm.command("sbatch", "--test-only", input=render(JOB | most, path)).returncode == 0
    over = {"nodes": 3, "gpus_per_node": 5, "cpus_per_node": 33, "memory": "257GB", "walltime": "7d1m"}
    for key, value in over.items():
        job = JOB | most | {key: value}
        assert "over the limit" in refusal(job, path)
        assert slurm.command("sbatch", "--test-only", input=render(job, path, force=True)).returncode, key


def test_a_partition_gets_the_limit_of_its_qos_whatever_the_users_variables(slurm):
    slurm.need_accounting()
    slurm.env |= {"SINFO_PARTITION": "cpu", "SINFO_FORMAT": "%a", "SCONTROL_ALL": "1"}
    path, _ = probe(slurm)
    job = JOB | {"queue": "capped", "walltime": "12h"}
    assert slurm.command("sbatch", "--test-only", input=render(job, path)).returncode == 0
    job |= {"walltime": "12h1m"}
    assert "at most 12h" in refusal(job, path)
    forced = slurm.submit(render(job, path, force=True))
    wait_until(lambda: "QOSMaxWall" in slurm.command("squeue", "--format=%r", "--jobs", forced).stdout)


def test_slurm_26_with_qos_limits_and_detected_gpu_types(tmp_path):
    partitions = {
        "whole": "Default=YES Exclusive=NODE OverSubscribe=NO QoS=N/A MaxTime=2-00:00:00",
        "own": "Exclusive=USER OverSubscribe=NO QoS=small MaxTime=01:00:00 TotalNodes=8",
        "cpu": "Exclusive=TOPO QoS=nogpu",
    }
    gres = "gpu:nvidia_h100_80gb_hbm3:1(S:0),gpu:nvidia_h100_80gb_hbm3:1(S:1),gpu:nvidia_h100_80gb_hbm3_3g.40gb:4"
    result = probe_with(
        tmp_path,
        {
            "sbatch": "",
            "sinfo": "whole|g\nown|g\ncpu|g\n",
            "sacctmgr": "small|1-00:00:00|cpu=4,gres/gpu=1|mem=1.50T|gres/gpu=8,node=4|gres/gpu=6||cpu=96\n"
            "nogpu||||gres/gpu=0|||\n",
            "scontrol show config": "AccountingStorageEnforce = associations,limits\n",
            "scontrol --oneliner show node": f"NodeName=g CPUTot=64 Gres={gres}\n",
            "scontrol --oneliner show partition": "".join(f"PartitionName={k} {v}\n" for k, v in partitions.items()),
        },
    )
    saved(result, tmp_path)
    for line in (
        "max_walltime: 48h, whole_node: true}",
        "max_walltime: 1h, max_nodes: 4, min_gpus: 1, max_gpus: 6, min_cpus: 4, max_cpus: 96,"
        " max_memory_per_node: 1536GB}",
        "max_gpus: 0, whole_node: true}",
        "{cpus: 64, gpus: 6, gpus_by_model: {h100: 2, 3g.40gb: 4}}",
        "h100: {gres: nvidia_h100_80gb_hbm3}",
    ):
        assert line in result.stdout


def test_a_larger_slurm_cluster(tmp_path):
    nodes = {
        "c1": "CPUTot=128 Sockets=2 CoresPerSocket=64 ThreadsPerCore=2 RealMemory=515000 Gres=(null)",
        "c2": "CPUTot=128 Sockets=2 CoresPerSocket=64 ThreadsPerCore=2 RealMemory=515072 Gres=(null) Reason=CPUTot=1",
        "g1": "CPUEfctv=112 CPUTot=128 Sockets=1 CoresPerSocket=64 ThreadsPerCore=2 RealMemory=9216 MemSpecLimit=1024"
        " Gres=nvme:no_consume:1,gpu:mi250:8(S:0)",
        "g2": "CPUTot=16 RealMemory=1 Gres=gpu:1g.10gb:7(S:0,1),gpu:a100:1(S:1),shard:a100:8",
        "g3": "CPUTot=16 RealMemory=1 Gres=gpu:2",
    }
    partitions = {
        "cpu": "Default=YES MaxTime=UNLIMITED MaxNodes=UNLIMITED TotalNodes=2 PreemptMode=OFF",
        "amd": "MaxTime=1-12:00:00 MinNodes=1 OverSubscribe=EXCLUSIVE JobDefaults=DefCpuPerGPU=14,DefMemPerGPU=1024",
        "mixed": "MaxTime=00:30:00 MaxNodes=1 TotalNodes=2 AllowAccounts=physics",
        "spot": "PreemptMode=REQUEUE",
        "empty": "TotalNodes=0",
    }
    result = probe_with(
        tmp_path,
        {
            "sbatch": "",
            "sinfo": "cpu|c1\ncpu|c2\namd|g1\nmixed|g2\nmixed|g3\nspot|g3\n",
            "scontrol show config": "ClusterName = big\nMpiDefault = (null)\nAccountingStorageType = slurmdbd\n",
            "scontrol --oneliner show node": "".join(f"NodeName={k} {v}\n" for k, v in nodes.items()),
            "scontrol --oneliner show partition": "".join(f"PartitionName={k} {v}\n" for k, v in partitions.items()),
        },
    )
    path, site = saved(result, tmp_path)
    for line in (
        "cpu: {node: cpu128, max_nodes: 2}",
        "amd: {node: mi250-x8, max_walltime: 36h, cpus_per_gpu: 14, memory_per_gpu: 1GB, whole_node: true}",
        "mixed: {node: [1g.10gb-a100-x8, gpu-x2], max_walltime: 30m, max_nodes: 1, by_name_only: true}",
        "spot: {node: gpu-x2, by_name_only: true}",
        "cpu128: {cpus: 128, memory: 503GB, gpus: 0}",
        "mi250-x8: {cpus: 112, threads_per_core: 2, memory: 8GB, gpus: 8, gpu_vendor: amd, gpu_model: mi250}",
        "1g.10gb-a100-x8: {cpus: 16, gpus: 8, gpus_by_model: {1g.10gb: 7, a100: 1}}",
        "gpu-x2: {cpus: 16, gpus: 2, gpus_by_model: {}}",
        "# UNKNOWN: the limits of each QOS",
        "mpi: srun",
    ):
        assert line in result.stdout
    assert [*site.gpu_models] == ["1g.10gb", "a100", "mi250"]
    assert "--partition=amd" in header(JOB | {"gpus": 1}, path)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"gpu_syntax": "extended", "memory_scope": None, "limit_scope": None, "memory_unit": None}),
        (
            {"memory_scope": "slot", "limit_scope": "job", "memory_unit": "GB"},
            {"memory_scope": "slot", "limit_scope": "job", "memory_unit": "GB"},
        ),
        ({"version": "10.1.0.4"}, {"version": (10, 1, 0, 4), "gpu_syntax": "basic"}),
        ({"version": "10.1.0.8", "gpu_syntax": "N"}, {"gpu_syntax": "legacy"}),
        (
            {"version": "9.1.3", "memory_scope": "slot", "memory_unit": "MB"},
            {"gpu_syntax": "legacy", "gpu_scope": "slot"},
        ),
    ],
)
def test_lsf_grants_what_a_job_means_under_the_probed_profile(lsf, settings, expected):
    lsf.configure(**settings)
    path, site = probe(lsf)
    assert {key: getattr(site.lsf, key) for key in expected} == expected
    request = lsf.request(lsf.submit(render(JOB | {"nodes": 2, "gpus": 4, "memory": "8GB"}, path), "-H"))
    assert (request.gpus, request.memory_mb) == ({"n1": 2, "n2": 2}, {"n1": 8192, "n2": 8192})


def test_lsf_queues_get_their_own_hosts_and_limits(lsf):
    lsf.configure(
        banner="Welcome to the cluster",
        hosts={"c1": Host("", slots=64), "n1": Host(), "n2": Host("0,1", gpu_model="TeslaV100_PCIE_32GB")},
        queues={"normal": Queue(90, hosts=("c1",)), "gpu": Queue(2880, max_tasks=48, hosts=("n1", "n2"))},
        max_array_index=50,
    )
    path, site = probe(lsf)
    assert (site.default_queue, site.max_array_index) == ("normal", 50)
    assert (site.queues["gpu"].max_walltime, site.queues["gpu"].max_cpus) == (2880 * 60, 48)
    assert [(node.cpus, node.gpus) for node in site.node_types.values()] == [(64, 0), (32, 4), (32, 2)]
    lines = header(JOB | {"gpus": 2, "gpu": {"model": "v100"}}, path)
    assert "-q gpu" in lines
    assert "gmodel=TeslaV100_PCIE_32GB" in " ".join(lines)
    assert "at most 2 GPUs" in refusal(JOB | {"gpus": 4, "gpu": {"model": "v100"}}, path)


def test_lsf_condensed_groups_and_mixed_gpus_whatever_the_users_variables(lsf):
    lsf.configure(
        hosts={"c1": Host(""), "n1": Host("0,1,2", gpu_model="NVIDIAH10080GBHBM3,NVIDIAL40S,NVIDIAL40S")},
        groups={"rack": ("n1",)},
        queues={"normal": Queue(hosts=("c1",)), "gpu": Queue(hosts=("rack",))},
    )
    lsf.env["LSB_BHOSTS_FORMAT"] = "status"
    path, _ = probe(lsf)
    job = JOB | {"gpus_per_node": 2, "gpu": {"model": "l40s"}}
    assert lsf.request(lsf.submit(render(job, path), "-H")).gpus == {"n1": 2}
    job |= {"gpu": {"model": "h100"}, "queue": "gpu"}
    assert "at most 1 GPU" in refusal(job, path)
    assert lsf.request(lsf.submit(render(job, path, force=True), "-H")).gpus == {}


@pytest.mark.parametrize("version", ["9.1.2", "10.1.0.14"])
def test_lsf_limits_on_tasks_in_either_layout(lsf, version):
    lsf.configure(version=version, queues={"wide": Queue(60, max_tasks=16, min_tasks=4)})
    path, site = probe(lsf)
    assert (site.queues["wide"].max_walltime, site.queues["wide"].max_cpus) == (3600, 16)
    assert "at least 4 CPUs" in refusal(JOB | {"tasks": 3}, path)
    assert lsf.request(lsf.submit(render(JOB | {"tasks": 4}, path), "-H")).tasks == 4


def test_lsf_host_groups_default_limits_and_no_lsf_conf(tmp_path):
    queues = """
QUEUE: short
  -- Small jobs.  This is one of the default queues.
DEFAULT LIMITS:
 RUNLIMIT
 10.0 min of h1
MAXIMUM LIMITS:
 CPULIMIT                 RUNLIMIT
 900.0 min of h1          60.0 min of h1
 TASKLIMIT
 1 2 16
 CORELIMIT MEMLIMIT
      0 M     120 G
USERS: all
HOSTS:  racks/+2 ~h2
QUEUE: private
USERS: chemistry/
HOSTS:  h2 secret/
"""
    result = probe_with(
        tmp_path,
        {
            "bsub": "",
            "lsid": "IBM Spectrum LSF Advanced 10.1.0.15, Jan 01 2025\nMy cluster name is farm\n",
            "bqueues": queues,
            "bmgroup": "GROUP_NAME HOSTS\nracks h1 h2\n",
            "lshosts": "HOST_NAME type ncpus maxmem\nh1 X 8 1.5T\nh2 X 4 -\nh3 X - -\n",
        },
    )
    saved(result, tmp_path)
    for line in (
        "short: {node: cpu8, max_walltime: 1h, max_cpus: 16}",
        "private: {by_name_only: true}",
        "cpu8: {cpus: 8, memory: 1536GB}",
        "# UNKNOWN: the hosts of private",
        "# UNKNOWN: what the MEMLIMIT of short is for",
        "# UNKNOWN: all that lsf.conf says",
        "# UNKNOWN: the GPUs",
    ):
        assert line in result.stdout


def test_without_a_scheduler_or_its_answer_nothing_is_printed(tmp_path):
    absent = cli("profile", "probe", env={"PATH": os.devnull})
    assert (absent.returncode, absent.stdout) == (1, "")
    assert "no bsub, qsub or sbatch" in absent.stderr
    down = probe_with(tmp_path, {"sbatch": "", "scontrol ping": ""})
    assert (down.returncode, down.stdout, down.stderr) == (1, "", "error: scontrol ended with status 1\n")


def test_pbs_from_what_a_real_one_printed(tmp_path):
    def printed(name):
        return (LABS / "pbs/recorded" / name).read_text()

    answers = {"qstat -B": printed("qstat-Bf.json"), "pbsnodes": printed("pbsnodes-a.json"), "pbs_tmrsh": ""}
    (tmp_path / "old").mkdir()
    as_json = probe_with(tmp_path, answers | {"qstat -Q": printed("qstat-Qf.json"), "qsub": ""})
    as_text = probe_with(tmp_path / "old", answers | {"qstat -Q": printed("qstat-Qf.txt"), "qsub": ""})
    assert as_text.stdout == as_json.stdout
    path, site = saved(as_json, tmp_path)
    assert (site.open_queues(), site.max_array_index) == (["workq", "gpu", "main", "slow"], 9999)
    [node] = site.node_types.values()
    assert (node.cpus, node.memory, node.gpus, site.gpu_models["a100"].chunk) == (32, 256 << 10, 4, "gpu_type=a100")
    gpu = site.queues["gpu"]
    assert (gpu.max_nodes, gpu.max_walltime, gpu.min_gpus) == (2, 86400, 1)
    # PBS would take this job, and then lose it.
    assert "at most 1d" in refusal(JOB | {"queue": "main", "walltime": "25h"}, path).replace("24h", "1d")
