"""What a farm asks for, what is refused before the queue, and what `plan` shows."""

import json

import pytest

from tests.support import EXAMPLES, HPCGEN, cli, header, notes, planned, refusal, render, write_profile

FARM = {"nodes": 2, "gpus_per_node": 4, "array": "0-39", "farm": True, "command": "./a"}
CPUS = {"array": "0-99", "farm": True, "command": "./a"}
SITE = "extends: slurm\nnode_types: {a: {gpus: 4}}\nnode: a\nlauncher_options: {srun: [--network=x]}"


@pytest.mark.parametrize(
    ("job", "member", "slots"),
    [
        (FARM, (1, 1, 1), 8),
        (FARM | {"farm": {"gpus": 2}, "launcher": "mpi", "tasks_per_node": 8}, (1, 2, 4), 4),
        (FARM | {"farm": {"gpus": 8}, "launcher": "torchrun"}, (2, 4, 4), 1),
        (FARM | {"array": "0-39%3"}, (1, 1, 1), 3),
        (CPUS | {"cpus_per_task": 8}, (1, 1, 1), 8),
        (CPUS | {"tasks": 4, "cpus_per_task": 2}, (1, 2, 1), 4),
        (CPUS | {"cpus_per_node": 10, "farm": {"cpus": 4}, "launcher": "mpi"}, (1, 4, 4), 2),
    ],
)
def test_slots(job, member, slots):
    farm = planned(job).plan.farm
    assert (farm.member, farm.slots) == (member, slots)


@pytest.mark.parametrize("profile", ["lsf", "pbs", "slurm"])
def test_a_farm_is_one_job_of_any_length(profile):
    job = FARM | {"array": "0-99999", "cpus_per_task": 4, "memory": "1GB", "output": "a"}
    plain = {"nodes": 2, "gpus_per_node": 4, "cpus_per_task": 4, "memory": "1GB", "output": "a", "command": "./a"}
    assert (header(job, profile), notes(job, profile)) == (header(plain | {"launcher": "mpi"}, profile), "")
    assert render(job, profile).count("\n") == render(job | {"array": "0-9"}, profile).count("\n")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"array": None}, "has no members"),
        ({"farm": "4"}, "like `{gpus: 2}`"),
        ({"farm": {"gpus": 3}}, "neither divides"),
        ({"farm": {"gpus": 6}}, "neither divides"),
        ({"farm": {"gpus": 12}}, "has only 8"),
        ({"farm": {"gpus": 8}}, "needs a `launcher`"),
        ({"farm": {"cpus": 2}}, "without GPUs"),
        ({"farm": {"gpus": 1}, "gpus_per_node": 0}, "asks for no GPU"),
        ({"tasks_per_node": 8}, "each is one task"),
        ({"tasks_per_node": 2, "launcher": "mpi"}, "do not divide over its 4 members"),
        ({"array": None, "sweep": {"a": [1, 2]}, "pack": 2}, "Remove `pack`"),
        ({"array": "1-40000", "launcher": "mpi"}, "Slurm allows a job 40,000"),
        ({"array": None, "sweep": {name: list(range(200)) for name in "abc"}}, "past a farm's limit"),
        ({"launcher": "torch", "master_port": 2000}, "cannot share a port"),
        ({"launcher": "mpi", "bind": "scheduler"}, "which cores are free"),
        ({"node_setup": "mkdir $HPCGEN_INDEX"}, "once for all members"),
        ({"rank_setup": "launch ./a"}, "cannot call `launch`"),
        ({"node_cleanup": "if"}, "bash cannot read"),
        ({"slurm": {"directives": ["--array=1-2"]}}, "a raw directive sets"),
        ({"env": {"A": "$HPCGEN_NIC"}}, "before there are ranks"),
        ({"command": None, "script": "launch --gpus 2 ./a"}, "there are only 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused(keys, expected):
    assert expected in refusal(FARM | keys)


@pytest.mark.parametrize("launcher", ["none", "openmpi", "torch", "torchrun"])
def test_members_that_start_no_step_may_be_any_number(launcher):
    assert render(FARM | {"array": "1-100000", "launcher": launcher}).count("srun --") == 1


def test_one_member_cannot_be_cancelled(slurm):
    job = slurm.submit(render(FARM | {"command": "sleep 60"}), "--hold")
    refused = slurm.command(*HPCGEN, "cancel", f"{job}_3", "-p", "slurm")
    assert (refused.returncode, "farm" in refused.stderr) == (1, True)
    assert "PENDING" in slurm.command("squeue", "-j", job, "-o", "%T").stdout


@pytest.mark.parametrize(
    "script", ["./watch &\nlaunch ./a --gpus 4", "launch ./a 2>&1 && echo done", "launch --tasks 2 ./a --cpus 2"]
)
def test_a_script_that_shares_nothing_carries_none_of_it(script):
    text = render({"gpus": 4, "launcher": "mpi", "script": script})
    assert ("hpcgen_watch_launch" in text, "hpcgen_take_share" in text) == (False, False)


@pytest.mark.parametrize(("profile", "nodes"), [("slurm", 1), ("slurm", 2), ("lsf", 2), ("pbs", 2)])
def test_a_launch_in_cleanup_that_a_cancellation_would_skip_is_refused(profile, nodes):
    job = {"nodes": nodes, "gpus_per_node": 2, "launcher": "mpi", "script": "launch ./a"}
    assert "Use `node_cleanup`" in refusal(job | {"cleanup": "launch ./b"}, profile)
    assert "./b" in render(job | {"cleanup": "[[ $HPCGEN_ENDING == killed ]] || launch ./b"}, profile)


def test_plan_shows_the_slots():
    words = ["plan", EXAMPLES / "farm.yaml", "-p", "slurm", "--topology", EXAMPLES / "topologies/four-gpus.txt"]
    ranks = json.loads(cli(*words, "--json", "--set", "farm=false", "--set", "launcher=mpi").stdout)["ranks"]
    shown = json.loads(cli(*words, "--json").stdout)
    assert [each["cpus"] for each in shown["farm"]["slots"]] == [each["cpus"] for each in ranks]
    assert (shown["farm"]["at_once"], shown["array"]["size"]) == (8, 40)
    assert all(
        text in cli(*words, "--set", "farm.gpus=2").stdout for text in ("2 slots", "Slot", "40 members, 4 at once")
    )


@pytest.mark.parametrize(("gpus", "nodes", "each"), [(4, 1, 4), (8, 2, 4), (6, 2, 3), (9, 3, 3)])
def test_a_total_of_gpus_takes_as_few_nodes_as_will_do(tmp_path, gpus, nodes, each):
    request = planned({"gpus": gpus, "launcher": "mpi", "command": "./a"}, write_profile(tmp_path, SITE)).plan.request
    assert (request.nodes, request.gpus_per_node) == (nodes, each)


@pytest.mark.parametrize(("keys", "expected"), [({"gpus": 7}, "only over 7 nodes"), ({"gpus": 8, "nodes": 1}, "limit")])
def test_but_not_one_gpu_on_each_or_against_the_jobs_word(tmp_path, keys, expected):
    assert expected in refusal(keys | {"launcher": "mpi", "command": "./a"}, write_profile(tmp_path, SITE))


@pytest.mark.parametrize("keys", [{"launcher": "mpi", "launcher_args": "--label"}, {"launcher": "torchrun"}, FARM])
def test_a_sites_options_go_to_its_launcher_first(tmp_path, keys):
    text = render({"nodes": 2, "command": "./a"} | keys, write_profile(tmp_path, SITE))
    assert "--network=x" in text.partition("--label")[0]
