"""Ids, variables, folders and accounting, on real Slurm."""

import json
from pathlib import Path

import pytest

from tests.labs.clusters import wait_until
from tests.support import printed

TRUE = "#!/bin/sh\necho said $SLURM_JOB_ID\n"


def outcomes(user, *ids):
    return {record["id"]: (record["state"], record["status"]) for record in user.status(*ids)}


def test_ranges_of_elements_are_ids(slurm_user):
    user, scattered = slurm_user, ",".join(str(number**2) for number in range(4, 31))
    id = user.cluster.submit(TRUE, "--hold", f"--array=1-5,{scattered}%2")
    [waiting] = user.status(id)
    assert waiting["id"] == f"{id}_[1-5,{scattered}%2]"
    assert user.status(waiting["id"]) == [waiting]
    assert user.hpcgen("status", f"{id}_[6-9]").returncode == 1
    assert user.hpcgen("cancel", f"{id}_[1-5:2]").returncode == 0
    assert f"{id}_[2,4,{scattered}%2]" in outcomes(user, id)


def test_the_users_variables_do_not_disturb(slurm_user):
    user = slurm_user
    user.cluster.env |= {"SBATCH_WAIT": "1", "SBATCH_GRES": "gpu:2", "SBATCH_ARRAY_INX": "7", "SBATCH_PARTITION": "cpu"}
    user.cluster.env |= {"SQUEUE_STATES": "CD", "SQUEUE_PARTITION": "gpu", "SCANCEL_STATE": "SUSPENDED"}
    user.cluster.env |= {"SCANCEL_INTERACTIVE": "true", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "1"}
    result = user.hpcgen("submit", user.job(gpus=1, array="3", queue="gpu", command="sleep 100"))
    id = result.stdout.strip()
    assert "SBATCH_GRES is set here, and is ignored" in result.stderr
    assert "gpu:1" in user.cluster.command("scontrol", "show", "job", id).stdout
    [record] = user.status(id)
    assert (record["id"] in (f"{id}_3", f"{id}_[3]"), record["queue"]) == (True, "cpu")
    assert user.hpcgen("cancel", id).returncode == 0
    wait_until(lambda: user.status(id)[0]["state"] == "cancelled")


@pytest.mark.parametrize(
    ("name", "output"), [("My%20Runs%j", "logs/"), ("My%20Runs", "logs/all"), ("a%j\\b", None), ("a%j\\b", "logs/all")]
)
def test_a_job_from_a_folder_whose_name_looks_like_a_pattern(slurm_user, name, output):
    user, folder = slurm_user, slurm_user.folder / name
    folder.mkdir()
    user.folder = user.cluster.folder = folder
    id = user.submit(user.job(command="echo said it", output=output), "--wait")
    log = Path(user.status(id)[0]["output"])
    assert (log.is_relative_to(folder), (log.parent / f"job-{id}.sh").exists()) == (True, True)
    assert list(folder.parent.iterdir()) == [folder]
    assert printed(user.hpcgen("logs", id).stdout, "said") == [["it"]]
    for command in ("squeue", "sacct"):
        user.cluster.program(command, "#!/bin/sh\nexit 1\n")
    assert printed(user.hpcgen("logs", id).stdout, "said") == [["it"]]


@pytest.mark.long
def test_accounting_knows_what_slurm_has_forgotten(slurm_user):
    user, cluster = slurm_user, slurm_user.cluster
    cluster.need_accounting()
    cluster.alone()
    high = user.submit(user.job("exp-2024.yaml", command="echo said high; exit 200"))
    # Only backfilling starts a heterogeneous job, which can take half a minute.
    mixed = cluster.submit(TRUE, "--hold", "--ntasks=1", ":", "--ntasks=1")
    unstarted = cluster.submit(TRUE, "--hold", "--array=1-4")
    again = cluster.submit(f"{TRUE}[ $SLURM_RESTART_COUNT ] || exec sleep 100\n", "--open-mode=append")
    command = "echo said $HPCGEN_INDEX; ((HPCGEN_INDEX == 2)) || exit 5; until [[ -e go ]]; do sleep 0.1; done"
    array = user.submit(user.job(array="1-2", command=command))
    # This one's first question is put off until the controller has forgotten its job.
    cluster.program("site-submit", '#!/bin/sh\nsbatch "$@"\nuntil [ -e go ]; do sleep 0.1; done\n')
    (user.folder / "site.yaml").write_text(json.dumps({"extends": "slurm", "submit": {"command": ["site-submit"]}}))
    waiter = user.start("submit", user.job("late.yaml", command="exit 7"), "-p", "./site.yaml", "--wait")

    assert user.hpcgen("cancel", unstarted, mixed).returncode == 0
    wait_until(lambda: cluster.log(again))
    cluster.command("scontrol", "requeue", again)
    wait_until(lambda: cluster.command("squeue", "-h", "-j", again, "-o", "%T").stdout == "PENDING\n")
    # A node refuses a run that starts in the second in which the last one ended.
    cluster.command("scontrol", "update", f"job={again}", "StartTime=now+2")
    wait_until(
        lambda: cluster.command("squeue", "-h", "-t", "F", "-n", "late", "-o", "%Z").stdout.count(str(user.folder))
    )
    wait_until(lambda: cluster.command("squeue", "-h", "-o", "%i").stdout.split() == [f"{array}_2"], 60)
    parts = {f"{mixed}+{part}": ("cancelled", None) for part in (0, 1)}
    assert (outcomes(user, mixed), list(outcomes(user, f"{mixed}+1"))) == (parts, [f"{mixed}+1"])
    assert outcomes(user, high) == {high: ("failed", 200)}

    cluster.forget()
    cluster.env |= {"SACCT_FORMAT": "JobID", "SLURM_TIME_FORMAT": "relative"}
    assert outcomes(user, array) == {f"{array}_1": ("failed", 5), f"{array}_2": ("running", None)}
    assert printed(user.hpcgen("logs", f"{array}_1").stdout, "said") == [["1"]]
    (user.folder / "go").touch()
    assert outcomes(user, mixed, again, f"{unstarted}_3") == {
        **parts,
        again: ("done", 0),
        f"{unstarted}_[1-4]": ("cancelled", None),
    }
    [record] = user.status(high)
    assert record["status"] == 200 or "both 72 and 200" in record["reason"]
    assert printed(user.hpcgen("logs", high).stdout, "said") == [["high"]]
    assert printed(user.hpcgen("logs", again).stdout, "said") == [[again]] * 2
    assert printed(user.hpcgen("logs", array).stdout, "said") == [["1"], ["2"]]
    waiter.communicate(timeout=60)
    assert waiter.returncode == 7
