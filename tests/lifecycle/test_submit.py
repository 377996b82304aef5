"""submit, status, logs and cancel, on real Slurm and the stand-ins."""

import re
import signal

import pytest

from tests.labs.clusters import wait_until
from tests.support import EXAMPLES, printed, write_profile

UNTIL_GO = "until [[ -e go ]]; do sleep 0.1; done"


def test_a_job_from_submission_to_its_log(user):
    logs = {"output": "new logs/%x/é-%j.out", "error": "errors/"}
    job = user.job(name="[b]x" if user.cluster.profile == "slurm" else "x", command='echo "out $1"; exit 7', **logs)
    result = user.hpcgen("submit", job, "--wait", "--", "a word")
    assert result.returncode == 7
    assert re.fullmatch(r"\d+(\.head)?\n", result.stdout)
    assert "does not exist" not in result.stderr
    id = result.stdout.strip()
    [kept] = user.folder.glob("new logs/*/*.sh")
    number = user.cluster.number(id)
    assert kept.name.endswith(f"-{number}.sh")
    sent = iter(kept.read_text().splitlines())  # which has the journal's lines too
    assert all(line in sent for line in user.hpcgen("render", job, "--", "a word").stdout.splitlines()[:-1])

    [record] = user.status(id)
    assert (record["state"], record["status"], record["output"]) == ("failed", 7, str(kept.parent / f"é-{number}.out"))
    assert user.hpcgen("status", id).stdout.splitlines()[1].split()[:4] == [id, record["name"], "failed", "7"]
    shown = user.hpcgen("logs", id)
    assert printed(shown.stdout, "out") == [["a", "word"]]
    assert "rank 0 of 1" in shown.stderr
    again = user.hpcgen("cancel", id)
    assert (again.returncode, "already ended" in again.stderr) == (0, True)


def test_a_chain_runs_in_order(user):
    ids = user.submit(EXAMPLES / "chain-prepare.yaml", EXAMPLES / "chain-report.yaml", "--chain", "--wait").split()
    assert "100 numbers.txt" in user.cluster.log(ids[1])


def test_a_chain_whose_first_job_fails(user):
    files = [user.job("a.yaml", command=f"{UNTIL_GO}; exit 3"), user.job("b.yaml", command="echo ran b >> events")]
    waiter = user.start("submit", *files, files[1], "--chain", "--wait")
    first, second, third = (waiter.stdout.readline().strip() for _ in range(3))
    rescue = user.submit(user.job("c.yaml", after={"failed": first}, command="echo ran rescue >> events"))
    ended = [first] if user.cluster.profile == "pbs" else [first, second]  # PBS deletes all behind a deleted job
    always = user.submit(user.job("d.yaml", after={"any": ended}, command="echo ran always >> events"))
    [waiting] = user.status(second)
    assert waiting["state"] == "pending"
    assert "ependency" in waiting["reason"]
    early = user.hpcgen("logs", second)
    assert (early.returncode, early.stdout, "has not started" in early.stderr) == (1, "", True)

    (user.folder / "go").touch()
    complaints = waiter.communicate(timeout=120)[1]
    assert waiter.returncode == 3
    assert re.findall(r"^(\d\S*) +\w+ +(\w+)", complaints, re.M) == [
        (first, "failed"),
        (second, "cancelled"),
        (third, "cancelled"),
    ]
    assert [user.cluster.wait(job).status for job in (rescue, always)] == [0, 0]
    assert user.events("ran") == [["always"], ["rescue"]]


def test_nothing_is_submitted_unless_every_file_passes(user):
    raw = {"lsf": {"directives": ["-w done(1)"]}, "slurm": {"directives": ["--dependency=singleton"]}}
    raw["pbs"] = {"omit": ["-W depend"]}
    files = [
        user.job("good.yaml", command="true", output="logs/"),
        user.job("typo.yaml", command="true", walltme="1h"),
        user.job("orphan.yaml", command="true", after="60000000"),
        user.job("raw.yaml", command="true", **raw),
    ]
    result = user.hpcgen("submit", *files, "missing.yaml", "--chain")
    assert (result.returncode, result.stdout) == (1, "")
    blamed = set(re.findall(r"^(\w+)\.yaml\S* error", result.stderr, re.M))
    assert blamed == {"typo", "orphan", "raw", "missing"}, result.stderr
    assert sorted(path.name for path in user.folder.iterdir()) == sorted(files)


def test_a_later_refusal_says_which_jobs_exist(user):
    files = [user.job("a.yaml", command="true"), user.job("b.yaml", command="true", queue="nowhere")]
    result = user.hpcgen("submit", *files, files[0], "--chain")
    assert (result.returncode, result.stdout) == (1, "")
    assert re.search("invalid partition specified: nowhere|nowhere: No such queue|Unknown queue", result.stderr)
    [first] = re.findall(r"these jobs exist: (\S+) \(a.yaml\)$", result.stderr, re.M)
    assert user.cluster.wait(first).status == 0
    assert [path.name for path in user.folder.glob("*.sh")] == [f"a-{user.cluster.number(first)}.sh"]


def test_a_dry_run_asks_where_it_can_and_leaves_nothing(user):
    job = user.job(command="true", output="logs/")
    fine, bad = (user.hpcgen("submit", job, "--dry-run", *more) for more in ([], ["--set", "queue=nowhere"]))
    assert (fine.returncode, fine.stdout) == (0, "")
    if user.cluster.profile == "slurm":
        assert "to start at" in fine.stderr
        assert (bad.returncode, "invalid partition" in bad.stderr) == (1, True)
        assert str(user.folder) not in user.cluster.command("squeue", "-t", "all", "-o", "%Z").stdout
    else:
        assert "cannot be asked" in fine.stderr
        assert user.status() == []
    assert [path.name for path in user.folder.iterdir()] == [job]


@pytest.mark.parametrize("checkpoint", [None, {"requeue": 1}], ids=["plain", "checkpoint"])
def test_a_cancelled_job_leaves_no_process_and_runs_its_cleanup(user, checkpoint):
    marker = f"marker-{user.folder}"
    command = f"(exec -a {marker} sleep 100) & echo up $HPCGEN_RANK >> events; wait"
    launcher = user.cluster.own_launcher
    keys = {"nodes": 2, "tasks_per_node": 2, "launcher": launcher, "bind": "none", "checkpoint": checkpoint}
    id = user.submit(user.job(command=command, cleanup="echo cleanup ran >> events", **keys))
    user.await_events("up", 4)
    assert len(user.cluster.processes(f"{marker} 100")) == 4
    [running] = [record for record in user.status() if record["id"] == id]
    assert (running["state"], running["hosts"] in ("n1,n2", "n[1-2]")) == ("running", True)

    assert user.hpcgen("cancel", id).returncode == 0
    done = user.cluster.wait(id)
    wait_until(lambda: not user.cluster.processes(marker), 10)
    assert (user.events("cleanup"), user.status(id)[0]["state"]) == ([["ran"]], "cancelled"), done.log


def test_elements_are_named_one_by_one(user):
    job = user.job(array="1-3%1", command=f'echo "part $HPCGEN_INDEX" | tee -a events; {UNTIL_GO}')
    waiter = user.start("submit", job, "--wait")
    id = waiter.stdout.readline().strip()
    user.await_events("part", 1)
    assert f"like {id}_1" in user.hpcgen("logs", id, "-f").stderr
    assert user.hpcgen("cancel", f"{id}[2]").returncode == 0
    (user.folder / "go").touch()
    assert "cancelled" in waiter.communicate(timeout=120)[1]
    assert waiter.returncode == 1
    assert [record["id"] for record in user.status(id) if record["state"] == "done"] == [f"{id}_1", f"{id}_3"]
    assert printed(user.hpcgen("logs", f"{id}_3").stdout, "part") == [["3"]]
    everything = user.hpcgen("logs", id).stdout
    assert (printed(everything, "part"), len(printed(everything, "==>"))) == ([["1"], ["3"]], 2)


@pytest.mark.parametrize(
    ("scheduler", "site", "keys"),
    [
        ("slurm", {}, {}),
        ("lsf", {"banner": "Welcome {user}!"}, {"error": "%j.err"}),
        ("lsf", {"stdout_direct": True}, {}),
        ("lsf", {}, {"checkpoint": {"requeue": 1}}),
    ],
    ids=["slurm", "lsf-spooled", "lsf-direct", "lsf-requeue"],
)
def test_following_shows_each_line_once_while_the_job_runs(user_of, scheduler, site, keys):
    user = user_of(scheduler)
    if site:
        user.cluster.configure(**site)
    id = user.submit(user.job(command=f"echo line one; {UNTIL_GO}; echo line two", **keys))
    reader = user.start("logs", id, "-f")
    assert "line one\n" in iter(reader.stdout.readline, "")
    assert printed(user.hpcgen("logs", id).stdout, "line") == [["one"]]
    (user.folder / "go").touch()
    assert printed(reader.stdout.read(), "line") == [["two"]]
    reader.communicate()
    assert reader.returncode == 0


def test_an_interrupted_wait_leaves_the_job_alone(lsf_user):
    waiter = lsf_user.start("submit", lsf_user.job(command="sleep 100"), "--wait")
    id = waiter.stdout.readline().strip()
    assert lsf_user.status(id)[0]["state"] == "running"
    waiter.send_signal(signal.SIGINT)
    assert f"hpcgen cancel {id}" in waiter.communicate()[1]
    assert (waiter.returncode, lsf_user.status(id)[0]["state"]) == (130, "running")


def test_an_unknown_id_is_an_error(user):
    for command in ("status", "logs", "cancel"):
        result = user.hpcgen(command, "60000000")
        assert (result.returncode, result.stdout) == (1, "")
        assert "error: the scheduler knows no" in result.stderr


def test_lsf_with_a_banner_forgets_a_job_that_ran_out_of_time(lsf_user):
    lsf_user.cluster.configure(banner='Job <7> of 9 {"COMMAND": quota}\n42', forget_finished=True, minute=1)
    folder = "a folder whose name is long enough for bhist to break it, more than once" + " again" * 9
    job = lsf_user.job(walltime="2m", output=f"{folder}/", command="echo last words; sleep 60")
    result = lsf_user.hpcgen("submit", job, "--wait")
    assert (result.returncode, result.stdout) == (124, "101\n"), result.stderr
    assert "quota" in result.stderr
    [record] = lsf_user.status("101")
    assert (record["name"], record["state"], record["status"], record["hosts"]) == ("job", "timeout", 140, "n1")
    assert printed(lsf_user.hpcgen("logs", "101").stdout, "last") == [["words"]]


def test_a_site_that_takes_a_file_through_its_own_command(user):
    submitter = user.cluster.submitter
    if submitter == "bsub":
        user.cluster.configure(parse_script=True)
    user.cluster.program("site-submit", f'#!/bin/sh\necho "Charged to $1"\nexec {submitter} "$2" </dev/null\n')
    text = f"extends: {user.cluster.profile}\nsubmit: {{form: file, command: [site-submit, lab]}}"
    job = user.job(
        profile=str(write_profile(user.folder, text)), command="echo ran $HPCGEN_JOB_ID", output="logs/", memory="1GB"
    )
    assert "cannot be asked" in user.hpcgen("submit", job, "--dry-run").stderr
    result = user.hpcgen("submit", job, "--wait")
    id, number = result.stdout.strip(), user.cluster.number(result.stdout.strip())
    assert (result.returncode, result.stderr) == (0, "Charged to lab\n")
    assert printed(user.cluster.log(id), "ran") == [[number]]
    assert (user.folder / f"logs/job-{number}.sh").exists()


@pytest.mark.parametrize("through", ["submit", "render"])
def test_an_array_has_failed_if_any_element_has(user, through):
    arrays = [user.submit(user.job(array="1-2", command=f"{UNTIL_GO}; ((HPCGEN_INDEX < {top}))")) for top in (2, 3)]
    rescues = []
    for array in arrays:
        job = user.job(after={"failed": array}, command=f"echo rescued '{array}' >> events")
        rescues.append(
            user.submit(job) if through == "submit" else user.cluster.submit(user.hpcgen("render", job).stdout)
        )
    (user.folder / "go").touch()
    assert [user.cluster.wait(job).status for job in rescues] == [0, 1 if user.cluster.profile == "pbs" else None]
    assert user.events("rescued") == [[arrays[0]]]


def test_lsf_is_told_of_a_single_jobs_failure_in_the_form_that_it_can_cancel(lsf_user):
    first = lsf_user.submit(lsf_user.job(command=UNTIL_GO))
    second = lsf_user.submit(lsf_user.job(after={"failed": first}, command="true"))
    assert lsf_user.cluster.request(second).options["-w"] == f"exit({first})"


def test_a_second_job_adds_to_a_log(user):
    for word in ("one", "two"):
        user.submit(user.job(command=f"echo said {word}", output="both.log"), "--wait")
    assert {"said one", "said two"} <= set((user.folder / "both.log").read_text().splitlines())


def test_nothing_that_a_private_job_leaves_shows_its_secret(user):
    job = user.job(env={"TOKEN": "made-up-token"}, command="true")
    (user.folder / job).chmod(0o600)
    user.submit(job, "--wait")
    holders = [path for path in user.folder.rglob("*") if path.is_file() and "made-up-token" in path.read_text()]
    assert len(holders) == {"slurm": 3, "lsf": 4, "pbs": 3}[user.cluster.profile]  # LSF quotes the script in the log
    assert [path.name for path in holders if path.stat().st_mode & 0o077] == []


def test_on_lsf_a_log_whose_folder_is_missing_is_not_lost(lsf_user):
    script = lsf_user.hpcgen("render", lsf_user.job(command="echo said it", output="new/%j/log")).stdout
    done = lsf_user.cluster.run(script)
    assert printed((lsf_user.folder / f"new/{done.id}/log").read_text(), "said") == [["it"]]
