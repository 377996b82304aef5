"""Slurm headers, judged by what a real slurmctld makes of them."""

import re

import pytest

from tests.support import header, refusal, render, write_profile

MPI = {"nodes": 2, "gpus_per_node": 4, "launcher": "mpi", "command": "x"}


def held(slurm, job, profile="slurm"):
    """The fields of `scontrol show job`, with GPUs as current releases spell them."""
    shown = slurm.command("scontrol", "show", "job", slurm.submit(render(job, profile), "--hold")).stdout
    fields = dict(re.findall(r"([\w/:]+)=(\S*)", shown.replace("gres:gpu", "gres/gpu")))
    return fields | dict(re.findall(r"(JobName|Comment|StdOut)=(.*?) ?$", shown, re.MULTILINE))


def test_a_whole_request(slurm):
    job = MPI | {"queue": "gpu", "account": "proj42", "walltime": "36h", "cpus_per_task": 8, "memory": "1.5GB/task"}
    job |= {"gpu": {"model": "a100"}, "mail": {"to": "me@x.org", "when": "begin"}}
    expected = {
        "Partition": "gpu",
        "Account": "proj42",
        "TimeLimit": "1-12:00:00",
        "NumNodes": "2-2",
        "NumTasks": "8",
        "CPUs/Task": "8",
        "MinMemoryNode": "6G",
        "TresPerNode": "gres/gpu:a100:4",
        "MailUser": "me@x.org",
        "MailType": "BEGIN",
    }
    fields = held(slurm, job)
    assert {key: fields[key] for key in expected} == expected


@pytest.mark.parametrize(("spelling", "line"), [("gres", "--gres=gpu:4"), ("gpus-per-node", "--gpus-per-node=4")])
def test_gpus_are_asked_for_per_node_in_the_sites_spelling(slurm, tmp_path, spelling, line):
    profile = write_profile(tmp_path, f"extends: slurm\nslurm: {{gpu_request: {spelling}}}")
    assert [line for line in header(MPI, profile) if "gpu" in line] == [line]
    assert "gpus-per-task" not in render(MPI, profile)
    assert held(slurm, MPI, profile)["TresPerNode"] == "gres/gpu:4"


@pytest.mark.parametrize(
    ("memory", "line"),
    [
        ("64GB", "--mem=64G"),
        ("1.5GiB", "--mem=1536M"),
        ("16GB/task", "--mem=64G"),
        ("4GB/cpu", "--mem-per-cpu=4G"),
        ("32GB/gpu", "--mem-per-gpu=32G"),
        ("all", "--mem=0"),
    ],
)
def test_memory(memory, line):
    assert [line for line in header(MPI | {"memory": memory}) if line.startswith("--mem")] == [line]


def test_srun_repeats_the_cpus_and_names_the_plugin(tmp_path):
    profile = write_profile(tmp_path, "extends: slurm\nslurm: {mpi_plugin: pmix}")
    launch = render(MPI | {"cpus_per_task": 4}, profile).partition("\n    srun ")[2].partition("bash --norc")[0].split()
    assert {"--cpus-per-task=4", "--ntasks-per-node=4", "--mpi=pmix"} <= set(launch)


@pytest.mark.parametrize("name", ["a b", "it's", 'say "x"', "a #b", "$(x)", "{{ x }}", "é", "a\\b", "'\"", "a/b%j"])
def test_a_name_reaches_slurm_unchanged(slurm, name):
    assert held(slurm, {"name": name, "command": "x"})["JobName"] == name


def test_a_log_path_may_hold_a_space(slurm):
    assert held(slurm, {"output": "/x/a b/log", "command": "x"})["StdOut"] == "/x/a b/log"


def test_directives_in_the_users_shell_stay_text(slurm):
    text = "cat <<END\n#BSUB -J stolen\n#PBS -N stolen\n#SBATCH -J stolen\nEND"
    assert held(slurm, {"name": "mine", "script": text})["JobName"] == "mine"


def test_raw_directives_are_split_as_sbatch_does(slurm):
    raw = ["-t5 --comment 'a b' # why", "#SBATCH --mem-per-c=1G", "--part cpu"]
    fields = held(slurm, {"walltime": "1h", "memory": "2GB", "command": "x", "slurm": {"directives": raw}})
    assert [fields[key] for key in ("TimeLimit", "Comment", "MinMemoryCPU", "Partition")] == [
        "00:05:00",
        "a b",
        "1G",
        "cpu",
    ]


def test_another_resource_does_not_cost_the_job_its_gpus():
    assert "--gres=gpu:4,scratch:10" in header(MPI | {"slurm": {"directives": ["--gres=scratch:10"]}})


@pytest.mark.parametrize("raw", ["-N4", "--ntasks 3", "-c 2", "--gres=gpu:1", "--gpus-per-task=1", "--cpus-per-t=2"])
def test_a_raw_directive_may_not_change_a_launched_jobs_shape(raw):
    assert "would disagree" in refusal(MPI | {"slurm": {"directives": [raw]}})


def test_it_may_where_the_script_starts_its_own_ranks():
    assert "--ntasks=6" in header({"script": "srun x", "slurm": {"directives": ["-n 6"]}})


def test_omit_may_not_drop_what_the_launch_needs():
    assert "Keep it" in refusal(MPI | {"slurm": {"omit": ["--gres"]}})
