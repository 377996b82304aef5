"""Limits, and the choice of a queue."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.errors import HpcgenError
from tests.support import cli, header, notes, planned, refusal, render, write_profile

JOB = {"command": "./solver", "launcher": "mpi"}

QUEUES = """
    extends: slurm
    default_queue: short
    queues:
      long: {max_walltime: 2d, max_nodes: 2, aliases: [slow], defaults: {modules: [patience]}}
      short: {max_walltime: 1h, max_nodes: 8}
      wide: {max_walltime: 4h, min_nodes: 4, partition: batch, qos: wide}
      owners: {by_name_only: true, max_walltime: 7d, require: [reservation]}
      week: {by_name_only: true, max_walltime: 7d}
"""


@pytest.fixture
def site(tmp_path):
    return lambda rules, parent="slurm": write_profile(tmp_path, f"extends: {parent}\n{rules}\n")


@pytest.fixture
def queues(tmp_path):
    return write_profile(tmp_path, QUEUES)


@pytest.mark.parametrize(
    ("rule", "fits", "breaks", "remedy"),
    [
        ("max_walltime: 2h", {"walltime": "120m"}, {"walltime": "121m"}, "at most 2h"),
        ("max_walltime_by_nodes: {4: 1h, 8: 3h}", {"nodes": 5, "walltime": "3h"}, {"walltime": "3h"}, "least 5 nodes"),
        ("min_nodes: 2", {"nodes": 2}, {}, "at least 2 nodes"),
        ("max_nodes: 2", {"nodes": 2}, {"nodes": 3}, "at most 2 nodes"),
        ("min_gpus: 4", {"nodes": 2, "gpus": 4}, {"gpus": 3}, "at least 4 GPUs in all"),
        ("max_gpus: 4", {"nodes": 2, "gpus": 4}, {"nodes": 2, "gpus": 6}, "at most 4 GPUs in all"),
        ("max_gpus: 0", {}, {"gpus": 1}, "1 GPU in all is over the limit of 0"),
        ("min_gpus_per_node: 2", {"gpus": 2}, {"nodes": 2, "gpus": 2}, "at least 2 GPUs per node"),
        ("max_gpus_per_node: 4", {"gpus": 4}, {"gpus": 8, "nodes": 1}, "`nodes: 2` with `gpus_per_node: 4`"),
        ("max_cpus: 8", {"tasks": 8}, {"nodes": 3, "cpus_per_task": 3}, "at most 8 CPUs in all"),
        ("max_cpus_per_node: 8", {"nodes": 2, "tasks": 16}, {"tasks": 9}, "at most 8 CPUs per node"),
        ("max_cpus_per_gpu: 8", {"tasks": 9}, {"gpus": 2, "cpus_per_node": 17}, "at most 8 CPUs per GPU"),
        ("max_memory: 64GB", {"memory": "64GB"}, {"nodes": 2, "memory": "33GB"}, "at most 64GB in all"),
        ("max_memory_per_node: 8GB", {"memory": "all"}, {"tasks": 3, "memory": "3GB/cpu"}, "at most 8GB per node"),
        ("max_memory_per_gpu: 8GB", {"gpus": 2, "memory": "16GB"}, {"gpus": 1, "memory": "9GB"}, "8GB per GPU"),
        ("memory_per_cpu: 4GB", {"tasks": 3, "memory": "12GB"}, {"memory": "9GB"}, "at least 3 CPUs per node"),
        ("node_types: {n: {cpus: 8, reserved_cpus: '0,4'}}", {"tasks": 6}, {"tasks": 7}, "other 2 are reserved"),
        ("gpu_modes: [exclusive_process]", {}, {"gpus": 1}, "Use exclusive_process"),
        ("dedicated_gpus: true", {"gpus": 1}, {"gpus": 1, "gpu": {"dedicated": False}}, "Write `true`"),
        ("require: [mail.to]", {"mail": {"to": "a@b"}}, {"mail": {"when": "end"}}, "Add `mail.to`"),
        ("require: [gpus_per_node]", {"gpus": 0}, {}, "Add `gpus_per_node`"),
        ("require: [memory]\nmemory_per_gpu: 1GB", {"gpus": 1}, {}, "Add `memory`"),
        ("max_array_index: 10", {"array": "1-10"}, {"array": "1-11"}, "11 is too high"),
    ],
)
def test_a_rule_admits_its_bound_and_says_what_would_fit(site, rule, fits, breaks, remedy):
    profile = site(rule)
    assert "./solver" in render(JOB | fits, profile)
    assert remedy in refusal(JOB | breaks, profile)
    assert "(forced)" in notes(JOB | breaks, profile, force=True)


def test_a_refusal_points_at_the_line_and_prints_no_script(site, tmp_path):
    (tmp_path / "job.yaml").write_text("command: x\ngpus: 9\n")
    words = ("render", "job.yaml", "-p", site("max_gpus: 8"))
    refused, forced = cli(*words, cwd=tmp_path), cli(*words, "--force", cwd=tmp_path)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.startswith("job.yaml:2: error: gpus: 9 GPUs in all is over the limit of 8")
    assert "--gres=gpu:9" in forced.stdout


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ["--partition=short"]),
        ({"walltime": "2h"}, ["--partition=long"]),
        ({"walltime": "2h", "nodes": 4}, ["--partition=batch", "--qos=wide"]),
        ({"queue": "slow"}, ["--partition=long"]),
        ({"queue": "batch", "nodes": 4}, ["--partition=batch", "--qos=wide"]),
        ({"qos": "wide", "nodes": 4}, ["--partition=batch", "--qos=wide"]),
        ({"qos": "other"}, ["--partition=short", "--qos=other"]),
        ({"queue": "short, slow"}, ["--partition=short,long"]),
        ({"queue": "week", "walltime": "3d"}, ["--partition=week"]),
    ],
)
def test_the_queue_is_the_named_one_or_the_default_or_the_first_that_fits(queues, keys, expected):
    assert [line for line in header(JOB | keys, queues) if line.startswith(("--part", "--qos"))] == expected


def test_a_note_says_why_the_default_was_passed_over(queues):
    assert notes(JOB, queues) == ""
    assert "chose `long`, since 2h is over the limit of 1h" in notes(JOB | {"walltime": "2h"}, queues)


def test_only_the_chosen_queue_gives_defaults(queues):
    assert planned(JOB | {"walltime": "2h"}, queues).plan.job.modules == ("patience",)
    assert planned(JOB, queues).plan.job.modules == ()


def test_a_job_that_fits_nowhere_gets_the_reason_for_each_queue(queues):
    lines = [line.strip() for line in refusal(JOB | {"walltime": "3d"}, queues).splitlines()]
    assert lines[1:6] == [
        "short: walltime: 3d is over the limit of 1h. Ask for at most 1h.",
        "long: walltime: 3d is over the limit of 48h. Ask for at most 48h.",
        "wide: walltime: 3d is over the limit of 4h. Ask for at most 4h.",
        "wide: nodes: 1 node is under the minimum of 4. Ask for at least 4 nodes.",
        "As it is, the job fits week: name one with `queue`.",
    ]


def test_a_named_queue_is_never_swapped_for_another(queues):
    assert "the job fits long, week" in refusal(JOB | {"queue": "short", "walltime": "2h"}, queues)


def test_an_alternative_that_the_job_does_not_fit_is_left_out_with_a_note(queues):
    job = JOB | {"queue": "short,long", "walltime": "2h"}
    assert "--partition=long" in header(job, queues)
    assert "left out `short`" in notes(job, queues)
    assert "--partition=short,long" in header(job, queues, force=True)


def test_an_unknown_queue_is_refused_until_it_is_forced(queues):
    assert "Did you mean `short`?" in refusal(JOB | {"queue": "shrot"}, queues)
    assert "--partition=new" in header(JOB | {"queue": "new"}, queues, force=True)


def test_a_missing_key_does_not_sway_the_choice(tmp_path):
    profile = write_profile(tmp_path, QUEUES + "    require: [account]\n")
    job = JOB | {"walltime": "2h"}
    assert "fits no queue" not in refusal(job, profile)
    assert "--partition=long" in header(job, profile, force=True)


def test_a_job_must_fit_one_node_type_of_a_mixed_queue_whole(site):
    profile = site(
        "queues: {all: {node: [fat, dense]}}\n"
        "node_types: {fat: {cpus: 128, gpus: 2, gpu_model: a}, dense: {cpus: 32, gpus: 8, gpu_model: b}}"
    )
    assert "--gres=gpu:8" in header(JOB | {"gpus": 8}, profile)
    assert "--cpus-per-task=64" in header(JOB | {"gpus": 2, "cpus_per_task": 64}, profile)
    assert "at most 32 CPUs" in refusal(JOB | {"gpus": 8, "cpus_per_task": 8}, profile)
    assert "at most 2 GPUs" in refusal(JOB | {"gpus": 4, "gpu": {"model": "a"}}, profile)
    assert "has a and b GPUs, not c" in refusal(JOB | {"gpus": 1, "gpu": {"model": "c"}}, profile)
    assert "--cpus-per-task=32" in header(JOB | {"exclusive": True}, profile)


@pytest.mark.parametrize(
    ("parent", "rules", "keys", "expected"),
    [
        ("slurm", "cpus_per_gpu: 6\nmemory_per_gpu: 30GB", {"gpus": 2}, ["--cpus-per-task=6", "--mem=60G"]),
        ("slurm", "cpus_per_gpu: 6", {"gpus": 2, "cpus_per_task": 1}, ["--cpus-per-task=1"]),
        ("slurm", "whole_node: true\nnode_types: {n: {cpus: 9, reserved_cpus: 0}}", {}, ["--cpus-per-task=8"]),
        ("slurm", "gpu_models: {big: {gres: a100_80}}", {"gpus": 1, "gpu": {"model": "big"}}, ["--gres=gpu:a100_80:1"]),
        ("slurm", "gpu_models: {big: {constraint: hbm}}", {"gpus": 1, "gpu": {"model": "big"}}, ["--constraint=hbm"]),
        ("lsf", "gpu_models: {big: {select: hbm}}", {"gpus": 1, "gpu": {"model": "big"}}, ["select[hbm]"]),
        ("lsf", "gpu_models: {big: {gmodel: A100_80}}", {"gpus": 1, "gpu": {"model": "big"}}, [":gmodel=A100_80"]),
        ("lsf", "lsf: {directives: [-G staff]}", {}, ["-G staff"]),
        ("slurm", "login_shell: true\nsetup: . /site/env.sh", {}, ["#!/bin/bash -l\n", "    . /site/env.sh\n"]),
    ],
)
def test_the_site_shapes_the_script(site, parent, rules, keys, expected):
    script = render(JOB | keys, site(rules, parent))
    assert [text for text in expected if text not in script] == []


def test_memory_that_comes_with_cpus_is_not_asked_for(site):
    assert "mem" not in " ".join(header(JOB | {"memory": "4GB"}, site("memory_per_cpu: 4GB", "lsf")))


@given(nodes=st.integers(1, 10), minutes=st.sampled_from([1, 60, 61, 240, 241, 2880, 2881]))
def test_the_choice_agrees_with_the_table(queues, nodes, minutes):
    table = {"short": (60, 1, 8), "long": (2880, 1, 2), "batch": (240, 4, 99)}
    fitting = (name for name, (limit, least, most) in table.items() if minutes <= limit and least <= nodes <= most)
    try:
        chosen = planned(JOB | {"nodes": nodes, "walltime": f"{minutes}m"}, queues).plan.queue
    except HpcgenError:
        chosen = None
    assert chosen == next(fitting, None)
