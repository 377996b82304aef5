"""The PBS stand-in answers as OpenPBS did, and reproduces its traps."""

import json
import re
import shutil
import uuid

import pytest

from tests.labs.clusters import LABS, Refused, need, wait_until
from tests.labs.pbs import Host, Queue
from tests.labs.pbs.formats import fold

RECORDED = LABS / "pbs" / "recorded"
CASES = [json.loads(line) for line in (RECORDED / "qsub-cases.jsonl").read_bytes().splitlines()]
LIVE = ("-j", "oe", "-k", "doe")
TWO_HOSTS = (*LIVE, "-l", "select=2:ncpus=4:mpiprocs=2:ngpus=2,place=scatter")
SHOW = "echo $(uname -n) ${CUDA_VISIBLE_DEVICES-unset}"
N1, N2 = "n1.lab.example", "n2.lab.example"
UNTIL_GO = "touch ready; until [ -e go ]; do sleep 0.02; done"


def script(*lines):
    return "\n".join(["#!/bin/bash", 'cd "$PBS_O_WORKDIR"', *lines, ""])


def lines(finished):
    return sorted(finished.log.splitlines())


def first_two(pbs, host):
    return ",".join(pbs.gpus(host)[:2])


def start(pbs, text, *options):
    """Submit a script and wait until it has made the file `ready`."""
    job = pbs.submit(text, *options)
    wait_until(lambda: (pbs.folder / "ready").exists() and "session_id" in pbs.attributes(job))
    return job


def shown(pbs, job, *names):
    attributes = pbs.attributes(job)
    return tuple(attributes.get(name) for name in names)


def qstat(pbs, *arguments):
    return json.loads(pbs.command("qstat", "-f", "-F", "json", *arguments).stdout)


def recorded(name):
    return json.loads((RECORDED / name).read_text())


def shape(record):
    """The keys, in order, and the types of the values."""
    return [(key, type(value)) for key, value in record.items()]


@pytest.fixture
def sleeper():
    """A long command that no other process on the machine has."""
    return f"sleep 100.{uuid.uuid4().int}"


# Submitting


def with_own_parents(pbs, case):
    """The recorded dependencies name the held jobs 46 and 47, and the array 195."""
    if "depend" not in case["script"]:
        return case
    options = {"46": [], "47": [], "195": ["-J", "1-3"]}
    numbers = {old: re.match(r"\d+", pbs.submit("", "-h", *words))[0] for old, words in options.items()}
    return json.loads(re.sub(r"(?<=[:=])(46|47|195)\b", lambda found: numbers[found[0]], json.dumps(case)))


@pytest.mark.parametrize("case", CASES, ids=lambda case: re.sub(r"^#!/bin/bash\n|\ntrue\n$", "", case["script"])[:50])
def test_qsub_answers_as_recorded(pbs, case):
    case = with_own_parents(pbs, case)
    (pbs.folder / "logs").mkdir()
    pbs.env |= case.get("env", {})
    result = pbs.command("qsub", *case["args"], input=case["script"])
    answer = result.returncode, re.sub(r"\d+", "N", result.stdout), result.stderr
    assert answer == (case["status"], re.sub(r"\d+", "N", case["stdout"]), case["stderr"])
    if case["status"]:
        return
    job = result.stdout.strip()
    if "stored" not in case:
        wait_until(lambda: pbs.command("qstat", job).returncode == 35)
        return
    printed = pbs.command("qstat", "-fw", job).stdout
    printed = printed.replace(str(pbs.folder), "/home/alice/proj").replace(str(pbs.home), "/home/alice")
    stored = dict(re.findall(r"^    (\S+) = (.*)$", printed, re.MULTILINE))
    stored["Variable_List"] = ",".join(item for item in stored["Variable_List"].split(",") if item[:6] != "PBS_O_")
    expected = {"Job_Name": "STDIN", "queue": "workq", "Account_Name": None, "Variable_List": ""} | case["stored"]
    if "Resource_List.select" in expected:
        expected = dict.fromkeys(name for name in stored if name.startswith("Resource_List.")) | expected
    assert {name: stored.get(name) for name in expected} == expected


def test_a_request_holds_its_chunks(pbs):
    request = pbs.request(pbs.submit("#PBS -l select=1:mem=2gb+2:ncpus=8:mpiprocs=4:ngpus=1,walltime=1:30", "-h"))
    chunks = [(chunk.ncpus, chunk.mpiprocs, chunk.ompthreads, chunk.ngpus, chunk.mem) for chunk in request.chunks]
    assert (chunks, request.walltime) == ([(1, 1, 1, 0, 2**31), (8, 4, 8, 1, 0), (8, 4, 8, 1, 0)], 90)


def test_a_site_defines_resources(pbs):
    pbs.configure(job_resources={"filesystems": "string", "wd": "boolean"}, chunk_resources={"system": "string"})
    finished = pbs.run("true", "-l", "select=1:system=polaris,filesystems=home:eagle,wd")
    listed = pbs.request(finished.id).resources
    assert (finished.state, listed["filesystems"], "wd" in listed) == ("DONE", "home:eagle", False)


def test_a_site_may_lack_ngpus(pbs):
    pbs.configure(hosts={"n1": Host(ngpus=None)})
    with pytest.raises(Refused, match="Unknown resource: ngpus"):
        pbs.submit("true", "-l", "select=1:ngpus=1")


def test_a_file_names_the_job_and_takes_no_arguments(pbs):
    file = pbs.program("my job.sh", "true\n")
    assert "illegal -N value" in pbs.command("qsub", file).stderr
    assert pbs.command("qsub", "-N", "a", file, "word").returncode == 2
    assert pbs.run("", *LIVE, "--", "/usr/bin/printf", "[%s]", "a", "", "b").log == "[a][b]"


def test_routing(pbs):
    with pytest.raises(Refused, match="Access to queue is denied"):
        pbs.submit("true", "-q", "small")
    for select, queue in (("1", "small"), ("1:ngpus=1", "gpu")):
        finished = pbs.run("echo $PBS_O_QUEUE $PBS_QUEUE", "-q", "main", "-l", f"select={select}")
        assert (finished.log, pbs.request(finished.id).walltime) == (f"main {queue}\n", 3600)
    lost = pbs.submit("true", "-q", "main", "-l", "walltime=99:00:00")
    wait_until(lambda: pbs.command("qstat", "-x", lost).returncode == 153)


def test_a_queue_limits_running_jobs(pbs):
    pbs.configure(queues={"one": Queue(max_run=1)})
    start(pbs, script(UNTIL_GO))
    second = pbs.submit("true")
    assert shown(pbs, second, "job_state") == ("Q",)
    (pbs.folder / "go").touch()
    assert pbs.wait(second).state == "DONE"


# Inside a job


def names_in(text):
    return {line.partition("=")[0] for line in text.splitlines() if not line.startswith("OMPI_")}


def test_the_variables_are_those_recorded(pbs):
    pbs.configure(hook=None)
    pbs.env = {name: pbs.env[name] for name in ("PATH", "HOME", "LOGNAME")} | {"LANG": "C.UTF-8", "SHELL": "/bin/bash"}
    pbs.env["LEFT_BEHIND"] = "1"
    finished = pbs.run("#!/bin/bash\nenv\n", "-A", "proj42")
    found, expected = names_in(finished.log), names_in((RECORDED / "job-environment.txt").read_text())
    # The machine's own profile may add others.
    assert {name for name in found if name in expected or name.startswith(("PBS_", "LEFT_"))} == expected
    finished = pbs.run(script("export LOST=1", "pbsdsh -n 2 -- sh -c env"), *TWO_HOSTS, "-v", "VIA_V=1")
    assert names_in(finished.log) == names_in((RECORDED / "pbsdsh-environment.txt").read_text())
    assert {"PATH=/bin:/usr/bin", "PBS_NODENUM=1", f"PWD={pbs.home}"} <= set(lines(finished))


def test_a_login_shell_runs_a_spooled_copy_in_the_home_folder(pbs):
    pbs.program("greet", "#!/bin/sh\necho hello\n")
    body = "#!/bin/sh\ngreet; pwd; umask; cat; echo $0; head -1 $0; cat /proc/$PPID/comm\n"
    finished = pbs.run(body, "-S", "/bin/bash")
    spooled = f"/var/spool/pbs/mom_priv/jobs/{finished.id}.SC"
    assert finished.log.split() == ["hello", str(pbs.home), "0077", spooled, "#!/bin/sh", "bash"]
    assert pbs.run("umask", "-W", "umask=0022").log == "0022\n"


def test_the_submitters_gpu_list_comes_with_capital_v(pbs):
    pbs.configure(hook=None)
    pbs.env |= {"CUDA_VISIBLE_DEVICES": "7", "OMP_NUM_THREADS": "9"}
    assert pbs.run(f"{SHOW} $OMP_NUM_THREADS", "-V", "-l", "ngpus=1").log == "n1 7 1\n"
    assert pbs.run(SHOW, "-l", "ngpus=1").log == "n1 unset\n"


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ("select=2:ncpus=4", f"4 4 {N1} {N1}"),
        ("select=2:ncpus=8:mpiprocs=2,place=scatter", f"8 8 {N1} {N1} {N2} {N2}"),
        ("select=1:ncpus=8:ompthreads=2+1:mpiprocs=2,place=scatter:excl", f"2 2 {N1} {N2} {N2}"),
        ("select=1:ncpus=4:mpiprocs=0", "0 0"),
    ],
)
def test_chunks(pbs, resources, expected):
    assert pbs.run("echo $NCPUS $OMP_NUM_THREADS $(cat $PBS_NODEFILE)", "-l", resources).log == f"{expected}\n"


@pytest.mark.parametrize("select", ["1:ncpus=999", "1:gpu_type=zzz", "3,place=scatter"])
def test_an_impossible_request_is_accepted(pbs, select):
    with pytest.raises(TimeoutError, match="Can Never Run"):
        pbs.run("true", "-l", f"select={select}")


def test_each_host_has_its_own_gpus_and_temporary_folder(pbs):
    pbs.hold_gpus("n1", 1)
    task = f"{SHOW} $(head -1 $PBS_NODEFILE.env) $(ls $TMPDIR)"
    finished = pbs.run(script("touch $TMPDIR/mine", task, f"pbs_tmrsh {N2} sh -c '{task}'"), *TWO_HOSTS)
    one, two = ",".join(pbs.gpus("n1")[1:3]), first_two(pbs, "n2")
    assert lines(finished) == [f"n1 {one} CUDA_VISIBLE_DEVICES={one} mine", f"n2 {two} CUDA_VISIBLE_DEVICES={two}"]
    assert pbs.run('echo "[${CUDA_VISIBLE_DEVICES-unset}]"').log == "[]\n"


def test_the_old_hook_gives_numbers(pbs):
    pbs.configure(hook="numbers")
    pbs.hold_gpus("n1", 2)
    assert set(lines(pbs.run(f"pbsdsh -- sh -c '{SHOW}'", *TWO_HOSTS))) == {"n1 2,3", "n2 0,1"}


def test_the_end_of_the_script_kills_its_tasks_without_warning(pbs, sleeper):
    task = f"trap 'echo warned' TERM; touch $PBS_O_WORKDIR/ready; {sleeper} & wait"
    body = script(f'pbs_tmrsh {N2} sh -c "{task}" &', "until [ -e ready ]; do sleep 0.02; done")
    finished = pbs.run(body, *TWO_HOSTS)
    assert (finished.state, "warned" in finished.log, pbs.processes(sleeper)) == ("DONE", False, [])


# Starting tasks


@pytest.mark.parametrize(("hook", "expected"), [("uuids", "[one][a][]\n"), (None, "[one\ntwo][ a ][]\n")])
def test_the_hook_cuts_arguments(pbs, hook, expected):
    pbs.configure(hook=hook)
    body = script(f"pbs_tmrsh {N2} printf '[%s][%s][%s]\\n' $'one\\ntwo' ' a ' ''")
    assert pbs.run(body, *TWO_HOSTS).log == expected


def test_the_statuses_of_tasks(pbs):
    commands = [f"pbs_tmrsh {N1} sh -c 'exit 3'", f"pbs_tmrsh {N2} sh -c 'kill -9 $$'", f"pbs_tmrsh {N2} nosuch"]
    commands += ["pbs_tmrsh n2 true", "pbsdsh -n 5 -- sh -c 'exit 3'"]
    finished = pbs.run(script(*(f"{command}; echo $? >>statuses" for command in commands)), *TWO_HOSTS)
    assert (pbs.folder / "statuses").read_text().split() == ["3", "9", "254", "255", "0"]
    assert lines(finished) == [
        "nosuch: No such file or directory",
        f'pbs_tmrsh: host "n2" is not a node in job <{finished.id}>',
        "pbsdsh: task 0x00000000 exit status 3",
    ]


def test_a_tasks_output_goes_to_the_log_and_not_to_its_caller(pbs):
    body = script("exec >own.txt 2>&1", "pbsdsh -- uname -n", f"pbs_tmrsh {N1} printf 'kept\\nlost'", UNTIL_GO)
    job = start(pbs, body, *TWO_HOSTS)
    wait_until(lambda: sorted(pbs.log(job).split()) == ["kept", "n1", "n1", "n2", "n2"])
    (pbs.folder / "go").touch()
    assert ("lost" in pbs.wait(job).log, (pbs.folder / "own.txt").read_text()) == (False, "")


def test_tasks_of_an_array_element_do_not_know_its_index(pbs):
    body = script("echo $PBS_ARRAY_INDEX; pbsdsh -- sh -c 'echo ${PBS_ARRAY_INDEX-unset}'")
    assert pbs.run(body, *LIVE, "-J", "7-8:2").log == "7\nunset\n"


@pytest.mark.parametrize(
    ("launch", "status", "fate"), [(f"pbs_tmrsh {N2}", 143, "survived"), ("pbsdsh -n 2 --", 1, "signalled")]
)
def test_only_pbsdsh_forwards_term(pbs, launch, status, fate):
    task = f"trap 'echo signalled >fate; exit' TERM; {UNTIL_GO}; echo survived >fate"
    pbs.program("task", script(task))
    body = [f"{launch} {pbs.bin}/task &", "until [ -e ready ]; do sleep 0.02; done", "kill $!; wait $!; status=$?"]
    body += ["[ $status = 143 ] && touch go", "until [ -s fate ]; do sleep 0.02; done; exit $status"]
    assert pbs.run(script(*body), *TWO_HOSTS).status == status
    assert (pbs.folder / "fate").read_text() == f"{fate}\n"


@pytest.mark.parametrize(
    ("mpi", "launch"),
    [
        (
            "openmpi",
            "mpirun.openmpi --bind-to none --hostfile $PBS_NODEFILE -n 4"
            " --mca plm_rsh_agent $(command -v agent) --mca orte_keep_fqdn_hostnames 1",
        ),
        ("mpich", "env -u CUDA_VISIBLE_DEVICES mpiexec.mpich -launcher rsh -launcher-exec $(command -v agent)"),
    ],
    ids=["openmpi", "mpich"],
)
def test_real_mpi_spans_the_hosts_through_an_agent(pbs, mpi_hello, mpi, launch):
    need(shutil.which(f"mpiexec.{mpi}"), f"{mpi} is not installed")
    pbs.program("agent", '#!/bin/sh\nhost=$1\nshift\nexec pbs_tmrsh "$host" /bin/sh -c "$*"\n')
    finished = pbs.run(script(f"{launch} {mpi_hello(mpi)}"), *TWO_HOSTS, timeout=30)
    hosts = enumerate(["n1", "n1", "n2", "n2"])
    expected = [f"hello rank={rank} size=4 sum=6 host={host} gpus={first_two(pbs, host)}" for rank, host in hosts]
    assert [line for line in lines(finished) if line.startswith("hello")] == expected, finished.log


# Logs


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"a.oID": "out\n", "a.eID": "err\n"}),
        ("-j oe -o old", {"old": "out\nerr\n"}),
        ("-j oe -k doe -o old", {"old": "before\nout\nerr\n"}),
        ("-j eo", {"a.eID": "out\nerr\n"}),
        ("-o old -e old", {"old": "err\n"}),
        ("-o logs -e logs/", {"logs/ID.head.OU": "out\n", "logs/ID.head.ER": "err\n"}),
        ("-j oe -k doe -o logs/ -J 3-4:2", {"logs/ID[3].head.OU": "out\nerr\n"}),
        ("-j oe -J 3-4:2", {"a.oID.3": "out\nerr\n"}),
        ("-j oe -J 3-4:2 -o x.^array_index^", {"x.3": "out\nerr\n"}),
        ("-j oe -o x.^array_index^", {"x.^array_index^": "out\nerr\n"}),
        ("-j oe -o /dev/null", {}),
        ("-k doe -o /dev/null", {"a.eID": "err\n"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_where_logs_go(pbs, options, expected):
    (pbs.folder / "logs").mkdir()
    (pbs.folder / "old").write_text("before\n")
    finished = pbs.run("echo out; echo err >&2", "-N", "a", *options.split())
    number = re.match(r"\d+", finished.id)[0]
    named = {name.replace("ID", number): text for name, text in expected.items()}
    assert (files(pbs.folder), finished.log) == ({"old": "before\n"} | named, "".join(expected.values()))


def test_a_spooled_log_arrives_at_the_end_and_is_private(pbs):
    job = start(pbs, script("echo early", UNTIL_GO), "-j", "oe", "-o", "log")
    assert not (pbs.folder / "log").exists()
    (pbs.folder / "go").touch()
    assert (pbs.wait(job).log, (pbs.folder / "log").stat().st_mode & 0o777) == ("early\n", 0o600)


def test_keeping_without_d_ignores_the_path(pbs):
    finished = pbs.run("echo out", "-N", "a", "-j", "oe", "-k", "oe", "-o", "ignored")
    assert ((pbs.home / f"a.o{finished.id.partition('.')[0]}").read_text(), files(pbs.folder)) == ("out\n", {})


def test_a_missing_folder_loses_the_log_or_holds_the_job(pbs):
    finished = pbs.run("echo out", "-j", "oe", "-o", "missing/")
    assert (finished.state, finished.log, shown(pbs, finished.id, "Stageout_status")) == ("DONE", "", ("0",))
    job = pbs.submit("true", *LIVE, "-o", "missing/log")
    with pytest.raises(TimeoutError, match="too many failed attempts"):
        pbs.wait(job)
    assert shown(pbs, job, "job_state", "Hold_Types", "run_count", "Exit_status") == ("H", "s", "21", "-3")


def test_qalter_puts_the_id_in_a_logs_name(pbs):
    held = pbs.submit("echo out", "-h", "-j", "oe")
    for words in (["qalter", "-o", f"{held}.log"], ["qrls"]):
        assert pbs.command(*words, held).returncode == 0
    pbs.wait(held)
    assert (pbs.folder / f"{held}.log").read_text() == "out\n"


def test_the_log_includes_files_that_the_script_names_for_the_job(pbs):
    body = script("n=${PBS_JOBID%%.*}; mkdir logs", "echo mine >logs/a-$n.out; echo other | tee a-1$n.out >a-$n.txt")
    assert pbs.run(body, *LIVE, "-o", "/dev/null").log == "mine\n"


# Arrays and dependencies


def test_an_arrays_status_follows_its_last_element(pbs):
    array = pbs.submit("echo $PBS_ARRAY_ID $PBS_JOBID; exit $((PBS_ARRAY_INDEX == 1 ? 3 : 0))", "-h", "-J", "1-3:2%1")
    child = pbs.submit("true", "-W", f"depend=afterok:{array}")
    pbs.command("qrls", array)
    finished = pbs.wait(array)
    assert finished.log.split() == [array, array.replace("[]", "[1]"), array, array.replace("[]", "[3]")]
    assert (finished.status, finished.state, shown(pbs, array, "Exit_status", "substate")) == (3, "EXIT", ("0", "93"))
    assert pbs.wait(child).state == "DONE"


def test_a_dependent_that_cannot_run_is_deleted_with_its_descendants(pbs):
    parent = pbs.submit("exit 1", "-h")
    after = {kind: pbs.submit("true", "-W", f"depend={kind}:{parent}") for kind in ("afterok", "afternotok", "after")}
    grandchild = pbs.submit("true", "-W", f"depend=afterany:{after['afterok']}")
    assert shown(pbs, grandchild, "job_state", "Hold_Types", "substate") == ("H", "s", "22")
    pbs.command("qrls", parent)
    assert [pbs.wait(job).status for job in (*after.values(), grandchild)] == [None, 0, 0, None]
    assert shown(pbs, after["afterok"], "substate", "Exit_status", "comment") == ("92", None, None)
    assert pbs.run("true", "-W", f"depend=afterany:{parent}").state == "DONE"


def test_a_parent_deleted_before_it_ran_leaves_children_held_but_satisfies_later_ones(pbs):
    parent = pbs.submit("true", "-h")
    child = pbs.submit("true", "-W", f"depend=afterany:{parent}")
    pbs.cancel(parent)
    assert (pbs.wait(parent).status, shown(pbs, parent, "substate")) == (None, ("91",))
    assert pbs.run("true", "-W", f"depend=afterok:{parent}").state == "DONE"
    assert shown(pbs, child, "job_state") == ("H",)


def test_a_job_submits_its_successor(pbs):
    body = script("echo 'echo next' | qsub -W depend=afterany:$PBS_JOBID", "qstat -f $PBS_JOBID | grep -c beforeany")
    successor, count = pbs.run(body).log.split()
    assert (pbs.wait(successor).log, count) == ("next\n", "1")


@pytest.mark.parametrize(("old_status", "status"), [(0, 0), (1, None)])
def test_a_dependent_that_is_moved_still_dies_with_its_old_parent(pbs, old_status, status):
    old, new = pbs.submit(f"exit {old_status}", "-h"), pbs.submit(script("touch done"), "-h")
    child = pbs.submit(script("test -e done"), "-W", f"depend=afterok:{old}")
    assert pbs.command("qalter", "-W", f"depend=afterok:{new}", child).returncode == 0
    for parent in (old, new):
        pbs.command("qrls", parent)
        pbs.wait(parent)
    assert pbs.wait(child).status == status


# Ending


def test_the_walltime_ends_a_job(pbs, sleeper):
    pbs.configure(second=0.2)
    finished = pbs.run(script("trap 'echo EXIT' EXIT", sleeper), "-j", "oe", "-l", "walltime=2")
    assert re.search(r"=>> PBS: job killed: walltime \d+ exceeded limit 2\n(.*\n)?EXIT\n", finished.log)
    assert (finished.status, shown(pbs, finished.id, "Exit_status", "substate")) == (143, ("-29", "93"))


def test_qdel_sends_term_to_the_first_host_and_later_kill_to_all(pbs, sleeper):
    pbs.program("task", script("trap 'touch remote' TERM; touch ready", f"{sleeper} & wait"))
    on_term = f"echo hung >status; pbs_tmrsh {N2} true; echo $? >status"
    body = script(
        f"trap '{on_term}' TERM", f"pbs_tmrsh {N2} {pbs.bin}/task &", f"while :; do {sleeper} & wait $!; done"
    )
    job = start(pbs, body, *TWO_HOSTS)
    pbs.cancel(job)
    assert (pbs.wait(job).state, shown(pbs, job, "substate")) == ("EXIT", ("91",))
    assert (pbs.folder / "status").read_text() in ("255\n", "hung\n")  # in OpenPBS, the KILL may come first
    assert not (pbs.folder / "remote").exists()
    assert not pbs.processes(sleeper)


def test_usr1_kills_the_login_shell_and_urg_reaches_the_trap(pbs):
    job = start(pbs, script("trap 'touch warned' URG; trap : USR1", UNTIL_GO))
    pbs.command("qsig", "-s", "URG", job)
    wait_until((pbs.folder / "warned").exists)
    pbs.command("qsig", "-s", "USR1", job)
    assert (pbs.wait(job).status, shown(pbs, job, "Exit_status")) == (138, ("266",))


def test_only_an_operator_reruns_a_job(pbs, sleeper):
    job = start(pbs, script("echo run", f"[ -e ready ] || {{ touch ready; exec {sleeper}; }}"), "-j", "oe")
    assert pbs.command("qrerun", job).returncode == 159
    pbs.rerun(job)
    assert (pbs.wait(job).log.count("run\n"), shown(pbs, job, "run_count")) == (2, ("2",))


def test_qsub_can_block(pbs):
    assert pbs.command("qsub", "-W", "block=true", input="exit 7").returncode == 7


# Queries


def recorded_commands():
    for block in (RECORDED / "command-errors.txt").read_text().split("$ ")[1:]:
        command, *rest = block.strip().split("\n")
        errors = "".join(f"{line.removeprefix('stderr: ')}\n" for line in rest if line.startswith("stderr: "))
        yield command, int(rest[-1].removeprefix("status: ")), errors


def test_commands_fail_as_recorded(pbs):
    jobs = {"223": pbs.run("exit 3").id, "355": pbs.submit("true", "-h"), "354": pbs.submit("true", "-h")}
    jobs |= {"352": start(pbs, script(UNTIL_GO), "-l", "walltime=10:00"), "358": pbs.submit("", "-h", "-J", "0-3")}

    def renumber(text):
        return re.sub(r"\b(223|35[2458])\b", lambda found: re.match(r"\d+", jobs[found[0]])[0], text)

    for command, status, errors in recorded_commands():
        result = pbs.command(*renumber(command).split())
        complaint = re.sub(r"^/\S*/", "", result.stderr)  # pbsdsh gives its name as it was called
        assert (command, result.returncode, complaint) == (command, status, renumber(errors))


def test_without_history_a_finished_job_is_unknown(pbs):
    pbs.configure(history=False)
    job = pbs.submit("true")
    wait_until(lambda: pbs.command("qstat", job).returncode == 153)
    result = pbs.command("qstat", "-x", "-f", "-F", "json", job)
    assert (result.returncode, "Jobs" in json.loads(result.stdout)) == (0, False)
    assert result.stderr == f"qstat: PBS is not configured to maintain job history {job}\n"


def assert_like(pbs, job, name):
    (expected,) = recorded(f"qstat-{name}.json")["Jobs"].values()
    found = qstat(pbs, "-x", job)["Jobs"][job]
    same = ("job_state", "substate", "Hold_Types", "Resource_List", "exec_vnode", "Exit_status", "array_state_count")
    assert shape(found) == shape(expected)
    assert [found.get(key) for key in same] == [expected.get(key) for key in same]


def test_qstat_shows_each_state_as_recorded(pbs):
    select = "select=2:ncpus=8:mpiprocs=2:ompthreads=4:ngpus=2:mem=16gb,place=scatter,walltime=10:00"
    running = start(pbs, script(UNTIL_GO), "-q", "gpu", "-A", "proj42", "-l", select)
    assert_like(pbs, pbs.submit("true", "-W", f"depend=afterok:{running}"), "held-dependency")
    assert_like(pbs, running, "running")
    assert_like(pbs, pbs.submit("true", "-h"), "held")
    assert_like(pbs, pbs.submit("true", "-a", "203701010000"), "waiting")
    for name, resources in (("queued", "2:ncpus=8:ngpus=4,place=scatter"), ("never-runs", "1:ncpus=999")):
        job = pbs.submit("true", "-l", f"select={resources}")
        (expected,) = recorded(f"qstat-{name}.json")["Jobs"].values()
        wait_until(lambda job=job, expected=expected: shown(pbs, job, "comment") == (expected["comment"],))
        assert_like(pbs, job, name)
    pbs.cancel(job)
    assert_like(pbs, job, "deleted-queued")
    assert pbs.command("qselect", "-u", pbs.env["USER"], "-s", "R").stdout == f"{running}\n"


def test_qstat_shows_an_array_as_recorded(pbs):
    array = pbs.submit(script("[ $PBS_ARRAY_INDEX = 0 ] && exit 3", UNTIL_GO), "-J", "0-3%2")

    def states():
        return [row.split()[4] for row in pbs.command("qstat", "-xt", array).stdout.splitlines()[2:]]

    wait_until(lambda: states() == list("BXRRQ"))
    assert_like(pbs, array, "array-running")
    (pbs.folder / "go").touch()
    pbs.wait(array)
    assert_like(pbs, array, "array-finished")
    assert [job["Exit_status"] for job in qstat(pbs, "-xt", array)["Jobs"].values()] == [0, 3, 0, 0, 0]


def test_json_turns_variables_into_numbers(pbs):
    (expected,) = recorded("qstat-odd-values.json")["Jobs"].values()
    (found,) = qstat(pbs, pbs.submit("", *expected["Submit_arguments"].split()))["Jobs"].values()
    assert found["Job_Name"] == "007"
    values = [[job["Variable_List"][name] for name in "ABCDEFG"] for job in (found, expected)]
    assert values[0] == values[1]


def test_long_lines_are_folded_as_recorded():
    wide, folded = ((RECORDED / f"qstat-{form}-running.txt").read_text() for form in ("fw", "f"))
    assert "\n".join(map(fold, wide.split("\n"))) == folded


def test_the_site_is_shown_as_recorded(pbs):
    printed = pbs.command("pbsnodes", "-a", "-F", "json").stdout
    assert '\n\t"nodes":\t{\n\t\t"n1":\t{\n\t\t\t"Mom":\t"n1.lab.example",\n' in printed
    found, expected = (each["nodes"]["n2"] for each in (json.loads(printed), recorded("pbsnodes-a.json")))
    assert found["resources_available"] == expected["resources_available"]
    queues, expected = qstat(pbs, "-Q")["Queue"], recorded("qstat-Qf.json")["Queue"]
    keys = ("queue_type", "resources_max", "resources_min", "resources_default", "route_destinations", "enabled")
    for name in ("workq", "gpu", "small", "closed", "main"):
        assert [queues[name].get(key) for key in keys] == [expected[name].get(key) for key in keys]
    assert "    resources_max.walltime = 24:00:00\n" in pbs.command("qstat", "-Qf", "gpu").stdout
    assert qstat(pbs, "-B")["Server"]["head"]["default_queue"] == "workq"


# PALS


def test_pals_is_there_only_when_configured(pbs):
    for is_there in (True, False):
        pbs.configure(pals=is_there)
        assert pbs.run("test $(command -v mpiexec) -ef $(command -v qsub)").state == ("DONE" if is_there else "EXIT")


@pytest.mark.parametrize("pmi", [False, True])
def test_pals_gives_every_rank_the_callers_environment(pbs, pmi):
    pbs.configure(pals=True, pals_pmi=pmi)
    task = f"{SHOW} $PALS_RANKID $PALS_LOCAL_RANKID $PALS_LOCAL_SIZE $PALS_NODEID $A$B ${{PWD##*/}} ${{PMI_SIZE-none}}"
    body = script(f"A=a mpiexec -n 3 --ppn 2 --depth=2 --cpu-bind list:0-1:2,3 --env B=b --envall -- sh -c '{task}'")
    finished, gpus = pbs.run(body, *TWO_HOSTS), first_two(pbs, "n1")
    ranks = [("n1", "0 0 2 0"), ("n1", "1 1 2 0"), ("n2", "2 0 1 1")]
    assert lines(finished) == [f"{host} {gpus} {numbers} ab work {3 if pmi else 'none'}" for host, numbers in ranks]
    assert pbs.pals_launches(finished.id) == [{"-n": "3", "--ppn": "2", "--depth": "2", "--cpu-bind": "list:0-1:2,3"}]


def test_pals_takes_hosts_and_a_folder(pbs):
    pbs.configure(pals=True)
    body = script("mpiexec --hosts n2 --wdir / sh -c 'uname -n; pwd'", "tail -1 $PBS_NODEFILE >$TMPDIR/last")
    assert pbs.run(f"{body}mpiexec --hostfile $TMPDIR/last uname -n", *TWO_HOSTS).log == "n2\n/\nn2\n"


@pytest.mark.parametrize(
    "options", ["--bind-to none", "--cpu-bind cores", "-n 5 --ppn 2", "--hosts n3", "--ppn 2 --cpu-bind list:0"]
)
def test_pals_refusals(pbs, options):
    pbs.configure(pals=True)
    finished = pbs.run(f"mpiexec {options} true", *TWO_HOSTS)
    assert (finished.status, finished.log[:9]) == (1, "mpiexec: ")


def test_pals_stops_the_other_ranks_when_one_fails(pbs, sleeper):
    pbs.configure(pals=True)
    finished = pbs.run(f"mpiexec -n 2 sh -c '[ $PALS_RANKID = 1 ] && exit 3; {sleeper}'", *TWO_HOSTS)
    assert (finished.status, finished.log) == (3, f"{N2}: rank 1 exited with code 3\n")


def test_pals_forwards_signals(pbs):
    pbs.configure(pals=True)
    pbs.program("task", script("trap 'uname -n; exit 0' USR1; touch $PALS_RANKID", "while :; do sleep 1 & wait; done"))
    body = script("mpiexec -n 2 task &", "until [ -e 0 -a -e 1 ]; do sleep 0.02; done", "kill -USR1 $!; wait $!")
    finished = pbs.run(body, *TWO_HOSTS)
    assert (finished.status, [line for line in lines(finished) if len(line) == 2]) == (0, ["n1", "n2"])
