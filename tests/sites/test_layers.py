"""What one site shares between clusters, and what one user shares between sites."""

import json
import os
import pwd
from pathlib import Path

import pytest

from tests.support import HPCGEN, cli, header, notes, planned, refusal, render, write_profile

JOB = {"command": "./solver"}


@pytest.fixture
def defaults():
    (folder := Path(os.environ["XDG_CONFIG_HOME"], "hpcgen")).mkdir(parents=True)
    return lambda text: write_profile(folder, text, "defaults")


def findings(*words, cwd):
    return json.loads(cli("check", "--json", *words, cwd=cwd).stdout)


def test_a_users_defaults_lie_between_the_queues_and_the_job(tmp_path, defaults):
    site = write_profile(tmp_path, "extends: slurm\nqueues: {a: {defaults: {account: q, qos: q, constraint: q}}}")
    defaults("account: user\nqos: user")
    job = planned(JOB | {"account": "job"}, site).plan.job
    assert (job.account, job.qos, job.constraint) == ("job", "user", "q")


def test_a_section_serves_its_site_and_the_profiles_that_extend_it(tmp_path, defaults):
    defaults("account: anywhere\nprofiles:\n  lumi: {account: project_42}\nlsf: {account: ibm}")
    child = write_profile(tmp_path, "extends: lumi")
    accounts = [planned(JOB | {"gpus": 1}, name).plan.job.account for name in ("slurm", "lsf", "lumi", child)]
    assert accounts == ["anywhere", "ibm", "project_42", "project_42"]


def test_show_and_errors_name_the_users_file(tmp_path, defaults):
    site = write_profile(tmp_path, "extends: slurm\nmax_walltime: 1h")
    path = defaults("account: mine\nwalltime: 2h")
    assert "\n  walltime: 2h  # defaults.yaml:2\n" in cli("profile", "show", site).stdout
    assert refusal(JOB, site).startswith(f"{path}:2: error: walltime:")
    defaults("qos: a\nname: b\nacount: mine")
    assert refusal(JOB).startswith(f"{path}:3: error: acount: unknown key")


def test_check_finds_a_section_for_no_profile(tmp_path, defaults):
    [found] = findings(defaults("profiles: {lumy: {account: a}}"), cwd=tmp_path)
    assert (found["code"], found["remedy"]) == ("no-profile", "Did you mean `lumi`?")


def test_an_empty_file_changes_nothing(defaults):
    expected = render(JOB)
    defaults("# account: mine\n")
    assert render(JOB) == expected


def test_a_script_is_no_more_readable_than_the_users_defaults(tmp_path, defaults):
    defaults("env: {TOKEN: secret}").chmod(0o600)
    cli("render", write_profile(tmp_path, "command: x", "job"), "-p", "slurm", "-o", tmp_path / "job.sh")
    assert (tmp_path / "job.sh").stat().st_mode & 0o077 == 0


def test_one_policy_serves_two_schedulers(tmp_path):
    policy = "max_nodes: 2\nlsf: {directives: [-sla ours]}\nslurm: {directives: [--nice=5]}"
    assert findings(write_profile(tmp_path, policy, "policy"), cwd=tmp_path) == []
    for scheduler, line in {"lsf": "-sla ours", "slurm": "--nice=5"}.items():
        site = write_profile(tmp_path, f"extends: [{scheduler}, policy.yaml]", f"on-{scheduler}")
        assert header(JOB, site)[-1] == line
        assert "at most 2 nodes" in refusal(JOB | {"nodes": 3, "launcher": "mpi"}, site)
    assert "names no scheduler" in refusal(JOB, tmp_path / "policy.yaml")


def test_a_later_parent_wins_and_a_shared_one_counts_once(tmp_path):
    write_profile(tmp_path, "extends: slurm\nsetup: echo base\nmax_nodes: 1", "base")
    write_profile(tmp_path, "extends: base.yaml\nsetup: echo a\nmax_nodes: 2\nmax_gpus: 2", "a")
    write_profile(tmp_path, "extends: base.yaml\nsetup: echo b\nmax_gpus: 3", "b")
    path = write_profile(tmp_path, "extends: [a.yaml, b.yaml]")
    site = planned(JOB, path).plan.site
    assert (site.setup.split(), site.max_nodes, site.max_gpus) == (["echo", "base", "echo", "a", "echo", "b"], 2, 3)
    assert "max_nodes: 2  # a.yaml:3\nmax_gpus: 3  # b.yaml:3\n" in cli("profile", "show", path).stdout


def test_a_job_gets_the_notices_of_the_site_and_of_its_own_queue(tmp_path):
    site = write_profile(tmp_path, "extends: slurm\nnotice: Down on Monday.\nqueues: {a: {}, b: {notice: Slow.}}")
    assert notes(JOB, site) == f"{site}:2: note: Down on Monday."
    assert notes(JOB | {"queue": "b"}, site).splitlines()[1:] == [f"{site}:3: note: Slow."]


def test_a_log_has_the_users_name_and_is_found(cluster):
    cluster.env["USER"] = cluster.env["LOGNAME"] = "somebody-else"
    write_profile(cluster.folder, "output: logs/%u/%%u-%j.out\ncommand: echo here", "job")
    job = cluster.command(*HPCGEN, "submit", "--wait", "job.yaml", "-p", cluster.profile).stdout.strip()
    [log] = (cluster.folder / "logs" / pwd.getpwuid(os.getuid()).pw_name).glob("*.out")
    assert log.name.startswith("%u-")
    assert "here\n" in cluster.command(*HPCGEN, "logs", job, "-p", cluster.profile).stdout


def test_check_says_for_which_profiles_a_finding_holds(tmp_path):
    write_profile(tmp_path, "command: x\ngpus: 1\nwalltime: 3d\nsweep: {a: 1-3}", "job")
    words = ("job.yaml", "-p", "delta", "-p", "lsf", "-p", "nowhere")
    listed = {(found["profile"], found["code"]) for found in findings(*words, cwd=tmp_path)}
    assert listed >= {("delta", "site-limit"), ("lsf", "sweep-slip"), ("nowhere", "no-profile")}
    assert ("lsf", "site-limit") not in listed
    text = cli("check", *words[:5], cwd=tmp_path)
    assert (text.returncode, "[for delta]\n" in text.stderr) == (1, True)
    assert cli("check", *words[:1], *words[3:5], "--ignore", "sweep-slip,index-shift", cwd=tmp_path).stderr == ""


@pytest.mark.parametrize(
    "text", ["", "a: [", "\0", "- a", "command: x\ncommand: y", "name: a", "command: (", "command: x\nprofile: [a]"]
)
def test_every_finding_has_a_code(tmp_path, text):
    found = findings(write_profile(tmp_path, text, "job"), "gone.yaml", cwd=tmp_path)
    assert (len(found) > 1, [each for each in found if not each["code"]]) == (True, [])


@pytest.mark.parametrize(
    ("keys", "codes"),
    [
        ("queues: {a: {max_walltime: 1h}}", ["open-walltime"]),
        ("max_walltime_by_nodes: {2: 1h}", ["open-walltime"]),
        ("queues: {a: {max_walltime: 1h, defaults: {walltime: 1h}}, b: {}}", []),
        ("queues: {a: {max_walltime: 1h}}\nrequire: walltime", []),
    ],
)
def test_check_tells_of_a_time_limit_that_a_job_can_pass_by(tmp_path, keys, codes):
    site = write_profile(tmp_path, f"extends: slurm\n{keys}")
    assert [found["code"] for found in findings(site, cwd=tmp_path)] == codes


def test_check_tells_of_a_requirement_that_a_child_drops(tmp_path):
    write_profile(tmp_path, "require: [account, walltime]", "policy")
    [found] = findings(write_profile(tmp_path, "extends: [slurm, policy.yaml]\nrequire: [qos, walltime]"), cwd=tmp_path)
    assert (found["line"], found["message"].endswith("so account is no longer required")) == (2, True)
