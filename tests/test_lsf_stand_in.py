"""The LSF stand-in reproduces LSF's traps, and both clusters behave alike through `Cluster`."""

import json
import os
import re
import shutil
import sys
import uuid

import pytest

from tests.labs.clusters import Refused, need, wait_until
from tests.labs.lsf import Host, Queue

TWO_HOSTS = ("-n", "4", "-R", "span[ptile=2]", "-gpu", "num=2")
SHOW = "echo $(uname -n) ${CUDA_VISIBLE_DEVICES-unset}"


def script(*lines):
    return "\n".join(["#!/bin/bash", *lines, ""])


def read(lsf, *directives):
    return lsf.request(lsf.submit(script(*(f"#BSUB {line}" for line in directives), "true"), "-H"))


def lines(finished):
    return sorted(finished.log.splitlines())


def bjobs(lsf, fields, *arguments):
    return json.loads(lsf.command("bjobs", "-o", fields, "-json", *arguments).stdout)["RECORDS"]


def start(cluster, text, *options):
    """Submit a script and wait until it has made the file `ready`."""
    job = cluster.submit(text, *options)
    wait_until((cluster.folder / "ready").exists)
    return job


@pytest.fixture
def sleeper():
    """A long command that no other process on the machine has."""
    return f"sleep 100.{uuid.uuid4().int}"


# Both clusters


@pytest.mark.parametrize("cluster", ["slurm", "lsf"], indirect=True)
def test_a_cluster_reports_status_and_logs(cluster):
    cluster.program("greet", '#!/bin/sh\necho "$GREETING"\n')
    cluster.env["GREETING"] = "hello"
    array = {"slurm": ["-J", "a", "-a", "1-2", "-o", "%x.%%.%A.%3a"], "lsf": ["-J", "a[1-2]", "-o", "%J.%I.out"]}
    body = script("greet", "[ ${SLURM_ARRAY_TASK_ID-$LSB_JOBINDEX} = 1 ] || kill -TERM $$")
    finished = cluster.run(body, *array[cluster.profile])
    assert (finished.status, finished.log) == (143, "hello\nhello\n")
    with pytest.raises(Refused, match=r"nosuch"):
        cluster.submit(script("true"), {"slurm": "-p", "lsf": "-q"}[cluster.profile], "nosuch")


@pytest.mark.parametrize("cluster", ["slurm", "lsf"], indirect=True)
def test_held_gpus_make_the_lists_differ_and_cancel_leaves_nothing(cluster, sleeper):
    cluster.hold_gpus("n1", 2)
    options, each_host, expected = {
        "slurm": (["-N2", "--gres=gpu:2"], "srun sh -c", ["n1 2,3", "n2 0,1"]),
        "lsf": (TWO_HOSTS, "blaunch -z 'n1 n2'", ["n1 0,2", "n2 2,0"]),
    }[cluster.profile]
    job = cluster.submit(script(f"{each_host} '{SHOW}'", sleeper), *options)
    wait_until(lambda: cluster.processes(sleeper))
    cluster.cancel(job)
    finished = cluster.wait(job)
    assert (finished.status > 128, lines(finished)[:2]) == (True, expected)
    assert not cluster.processes(sleeper)


# Reading scripts


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("true\n#BSUB -J late", {"-J": "late"}),
        ("cat <<E\n#BSUB -J inside\nE", {"-J": "inside"}),
        ("  #BSUB -J a\n# BSUB -P b\n##BSUB -u c\n#bsub -G d", {"-J": "a", "-P": "b"}),
        ("""#BSUB -J "it's \\" -P 'a "b"'""", {"-J": "it's \\", "-P": 'a "b"'}),
        ("#BSUB -J two words\n#BSUB -P lost", {"-J": "two"}),
        ('#BSUB -J a#b "#c" -P lost\n#BSUB -u $USER~', {"-J": "a#b", "-u": "$USER~"}),
        ("# a comment \\\n#BSUB -J lost\n#BSUB -P a\\\nb", {"-P": "ab"}),
        ("#BSUB -J a -W 1\n#BSUB -J b -W 2", {"-J": "b", "-W": "1"}),
    ],
)
def test_directives(lsf, text, options):
    assert lsf.request(lsf.submit(script(text, "true"), "-H")).options == options | {"-H": True}


@pytest.mark.parametrize(
    ("site", "directive", "complaint"),
    [
        ({}, "-nosuch", "illegal option"),
        ({}, "-q gpu -q cpu", "twice"),
        ({}, '-J "open', "Unmatched quote"),
        ({}, f"-P {'p' * 512}", "longer than 511"),
        ({}, f"-o {'p' * 4095}", "longer than 4094"),
        ({}, "-W 1:30:00", "Bad time"),
        ({}, "-wa URG", "together"),
        ({}, "-J a[0-3]", "Bad job name"),
        ({}, "-J a[b]c", "Bad job name"),
        ({}, "-J a[1001]", "index too large"),
        ({}, "-w done(7)", "No matching job"),
        ({}, "-nnodes 2", "without CSM"),
        ({}, "-n 65", "Too many tasks"),
        ({}, "-M 4GiB", "Bad memory size"),
        ({}, "-R 'span[hosts=1] select[a]'", "Bad resource"),
        ({}, "-R span[hosts=1] -R span[ptile=1]", "Bad resource"),
        ({}, "-R rusage[ngpus_shared=1]", "not allowed"),
        ({}, "-gpu colour=red", "Bad GPU"),
        ({}, "-gpu mig=4/3", "Bad GPU"),
        ({}, "-gpu glink=no", "Bad GPU"),
        ({}, "-gpu nvlink=yes", "obsolete"),
        ({}, "-gpu mode=exclusive_process:j_exclusive=no", "conflicts"),
        ({}, "-gpu gvendor=amd:mps=yes", "conflicts"),
        ({"version": "10.1.0.2"}, "-gpu num=1", "illegal option"),
        ({"version": "10.1.0.5"}, "-gpu gtile=2", "needs 10.1.0.6"),
        ({"version": "10.1.0.8"}, "-R rusage[mem=1GB/host]", "Bad resource"),
        ({"version": "9.1.3"}, "-R rusage[ngpus_excl_t=1] -env all,LSB_START_JOB_MPS=Y", "not supported"),
        ({"version": "10.1.0.1"}, "-R rusage[mem=1GB]", "units need"),
        ({"version": "9.1.2"}, "-env none", "illegal option"),
        ({"queues": {"wide": Queue(min_tasks=8)}}, "-n 4", "Too few tasks"),
        ({"queues": {"short": Queue(max_minutes=60)}}, "-W 1:01", "RUNLIMIT"),
        ({"queues": {"short": Queue(exclusive=False)}}, "-x", "EXCLUSIVE"),
        ({"csm": True}, "-nnodes 1 -csm y", "cannot be used"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_refusals(lsf, site, directive, complaint):
    lsf.configure(**site)
    with pytest.raises(Refused, match=rf"{complaint}.*\. Job not submitted\.$"):
        read(lsf, directive)


def test_how_the_script_is_started(lsf):
    assert lsf.command("bsub").returncode == 255
    assert lsf.run(script("echo one", "_USER_SCRIPT_", "echo two")).log == "one\n"
    assert lsf.run("\n#!/bin/bash\ncat /proc/$$/comm; true\n").log == "sh\n"
    assert lsf.run("#!/bin/bash\r\ntrue\r\n").status == 127
    spooled = lsf.run("#!/usr/bin/env bash\necho ${BASH_SOURCE[0]}\n").log.strip()
    assert spooled.endswith(".shell")
    assert not os.path.exists(spooled)


def test_a_named_file_is_parsed_only_where_the_site_says_so(lsf):
    file = lsf.program("job", script("#BSUB -P file -J file", "true"))
    assert "-P" not in lsf.request(lsf.submit("", "-H", file)).options
    lsf.configure(parse_script=True)
    assert lsf.request(lsf.submit("", "-H", "-J", "line", file)).options == {"-H": True, "-P": "file", "-J": "line"}


# Resources


def test_slots_scatter_without_span(lsf):
    assert read(lsf, "-n 4").slots == {"n1": 1, "n2": 3}
    assert read(lsf, "-n 4 -R span[hosts=1]").slots == {"n1": 4}
    assert read(lsf, "-n 5 -R span[ptile=3]").slots == {"n1": 3, "n2": 2}
    assert read(lsf, "-n 40 -R span[block=10]").slots == {"n1": 30, "n2": 10}
    with pytest.raises(TimeoutError, match="for ever"):
        lsf.run(script("true"), "-n", "4", "-R", "span[hosts=1] affinity[core(9)]")


def test_the_site_decides_what_amounts_mean(lsf):
    shape = "-n 4 -R span[hosts=1] -W 01:30"
    request = read(lsf, shape, "-R rusage[mem=2048] -M 1GB -gpu num=1")
    assert (request.minutes, request.memory_mb, request.gpus) == (90, {"n1": 2}, {"n1": 1})
    lsf.configure(memory_unit="GB", memory_scope="slot", limit_scope="slot")
    request = read(lsf, shape, "-R rusage[mem=2] -M 1025MB -gpu num=1")
    assert (request.memory_mb, request.host_limit_mb, request.gpus) == ({"n1": 8192}, {"n1": 8192}, {"n1": 4})
    request = read(lsf, shape, "-R rusage[mem=2GB/host] -gpu num=1/host")
    assert (request.memory_mb, request.gpus) == ({"n1": 2048}, {"n1": 1})


def test_a_job_waits_for_its_gpus(lsf):
    options = ("-m", "n2", "-gpu", "num=3:j_exclusive=yes")
    first, second = lsf.submit(script("sleep 60"), *options), lsf.submit(script(SHOW), *options)
    assert bjobs(lsf, "stat", first, second) == [{"STAT": "RUN"}, {"STAT": "PEND"}]
    lsf.cancel(first)
    assert lsf.wait(second).log == "n2 2,0,3\n"


# The job's surroundings


def test_variables(lsf):
    lsf.env |= {"CUDA_VISIBLE_DEVICES": "7", "KEPT": "yes"}
    body = script('echo "$LSB_MCPU_HOSTS|${LSB_HOSTS-none}|$CUDA_VISIBLE_DEVICES|$KEPT|$NEW"')
    assert lsf.run(body, *TWO_HOSTS).log == "n1 2 n2 2 |n1 n1 n2 n2|3,1|yes|\n"
    assert lsf.run(body, "-env", "NEW='a,b'").log == "n1 1 |n1|||a,b\n"
    lsf.configure(hosts={"n1": Host(slots=2000)})
    assert lsf.run(body, "-n", "2000", "-env", "all, ~KEPT").log == "n1 2000 |none|7||\n"


@pytest.mark.parametrize(("mode", "seen"), [("list", "MIG-a/1/0"), ("empty", ""), ("NoDevFiles",) * 2, ("unset",) * 2])
def test_what_a_host_puts_in_the_gpu_variable(lsf, mode, seen):
    lsf.configure(hosts={"n1": Host("MIG-a/1/0,MIG-a/2/0", gpu_variable=mode)})
    assert lsf.run(script(SHOW), "-gpu", "-").log == f"n1 {seen}".strip() + "\n"


def test_mps_replaces_the_gpu_variable(lsf):
    body, pipe = script("echo ${!CUDA_*}"), "CUDA_MPS_PIPE_DIRECTORY"
    assert lsf.run(body, "-gpu", "num=2:mps=yes").log == f"{pipe}\n"
    assert lsf.run(body, "-n", "2", "-R", "span[hosts=1]", "-gpu", "num=2:mps=per_gpu").log == f"{pipe}1 {pipe}2\n"
    lsf.configure(version="10.1.0.2")
    assert lsf.run(body, "-R", "rusage[ngpus_excl_p=2]", "-env", "all,LSB_START_JOB_MPS=Y").log == f"{pipe}\n"


def test_logs_appear_at_the_end_or_not_at_all(lsf):
    body, log = (
        script("echo out; echo err >&2; touch ready", "until [ -e go ]; do sleep 0.02; done"),
        lsf.folder / "log",
    )
    job = start(lsf, body, "-o", "log", "-e", "errors")
    assert not log.exists()
    assert "out\n" in lsf.command("bpeek", job).stdout
    (lsf.folder / "go").touch()
    assert lsf.wait(job).log == "out\nerr\n"
    for option, reports in (("-o", 2), ("-oo", 1)):
        lsf.run(body, option, "log")
        assert log.read_text().count("Successfully completed.") == reports
    lost = lsf.run(body, "-o", "missing/log")
    assert (lost.state, lost.log) == ("DONE", "")
    assert lsf.mail(lost.id).endswith("out\nerr\n")


def test_a_missing_folder_means_tmp(lsf):
    assert lsf.run(script("pwd"), "-cwd", "missing").log == "/tmp\n"
    made = lsf.run(script("pwd"), "-cwd", "run%J")
    assert made.log == f"{lsf.folder}/run{made.id}\n"


# Arrays, chains and signals


def test_arrays_keep_to_their_limit(lsf):
    body = script("mkdir only && echo $LSB_JOBINDEX && sleep 0.05 && rmdir only")
    finished = lsf.run(body, "-J", "a[1-5:2,9]%1", "-o", "%J.%I")
    assert (finished.status, finished.log.split()) == (0, ["1", "3", "5", "9"])


def test_dependencies(lsf):
    failed, good = lsf.submit(script("exit 3"), "-J", "bad"), lsf.submit(script("true"))
    stuck = lsf.submit(script("true"), "-w", f"done({failed})")
    assert lsf.run(script("true"), "-w", f'exit("bad") && ended({good})').state == "DONE"
    orphan = lsf.run(script("true"), "-w", f"done({failed}) && done({good})", "-ti")
    assert (orphan.state, orphan.status) == ("EXIT", None)
    assert "never satisfied" in bjobs(lsf, "pend_reason", stuck)[0]["PEND_REASON"]
    assert lsf.command("bsub", "-K", "exit 5").returncode == 5


def test_requeueing(lsf):
    assert lsf.run(script("mkdir a 2>&- && echo one && exit 99", "echo two"), "-Q", "99", "-o", "q").log == "two\n"
    body = script("mkdir b 2>&- && echo one && brequeue $LSB_JOBID >/dev/null && exec sleep 60", "echo two")
    assert lsf.run(body, "-o", "r").log == "one\ntwo\n"


def test_the_warning_reaches_every_host_and_the_limit_follows(lsf):
    lsf.configure(minute=0.5)
    lsf.program("work", script("trap 'echo warned on $(uname -n)' URG", "while :; do sleep 0.02; done"))
    finished = lsf.run(script("blaunch n2 work &", "work"), *TWO_HOSTS, "-W", "4", "-wa", "URG", "-wt", "1")
    assert finished.status == 140
    assert {"warned on n1", "warned on n2"} <= set(lines(finished))
    assert bjobs(lsf, "exit_reason", finished.id)[0]["EXIT_REASON"].startswith("TERM_RUNLIMIT")


def test_a_stubborn_job_is_killed(lsf):
    lsf.configure(kill_interval=0.3, minute=0.05)
    traps = [f"trap 'echo {name}' {name}" for name in ("USR1", "INT", "TERM", "USR2")]
    body = script("exec 2>&-", *traps, "touch ready", "while :; do sleep 0.02; done")
    job = start(lsf, body)
    lsf.command("bkill", "-s", "USR1", job)
    wait_until(lambda: "USR1" in lsf.command("bpeek", job).stdout)
    assert lsf.command("bkill", job).stdout == f"Job <{job}> is being terminated\n"
    finished = lsf.wait(job)
    assert (finished.status, finished.log.split()) == (137, ["USR1", "INT", "TERM"])
    finished = lsf.run(body, "-W", "8")
    assert (finished.status, finished.log) == (137, "USR2\n")


# Launchers


@pytest.mark.parametrize(
    ("mode", "seen"), [("host", "n2 2,0 yes work"), ("forward", "n2 3,1 yes work"), ("clean", "n2 unset bin")]
)
def test_what_blaunch_passes_on(lsf, mode, seen):
    lsf.configure(blaunch_env=mode)
    lsf.env["HOME"] = str(lsf.bin)
    assert lsf.run(script(f"KEPT=yes blaunch n2 '{SHOW} $KEPT ${{PWD##*/}}'"), *TWO_HOSTS).log == f"{seen}\n"


def test_blaunch_tasks(lsf):
    def run(*body):
        return lsf.run(script(*body), *TWO_HOSTS)

    assert lsf.command("blaunch", "n1", "true").returncode == 255
    assert lines(run("blaunch 'echo $LSF_PM_TASKID $(hostname)'")) == ["1 n1", "2 n1", "3 n2", "4 n2"]
    assert run("blaunch n2 echo 'a  b'", "blaunch -no-shell n2 echo 'a  b'").log == "a b\na  b\n"
    assert run("echo x | blaunch -n n2 cat", "echo y | blaunch n2 cat").log == "y\n"
    assert run("ulimit -n 77", "blaunch n2 ulimit -n").log != "77\n"
    assert run("touch /tmp/mine", "blaunch -z 'n1 n2' '! test -e /tmp/mine || uname -n'").log == "n1\n"
    failed = run("blaunch -z 'n1 n2' '[ $LSF_PM_TASKID = 1 ] && exit 3; sleep 0.2; echo survived'")
    assert (failed.status, failed.log) == (3, "survived\n")


def test_tasks_end_with_blaunch_and_with_the_job(lsf, sleeper):
    lsf.env["SLEEPER"] = sleeper
    body = script("blaunch n2 'setsid $SLEEPER & wait' &", "read <step; kill -9 $!", "setsid $SLEEPER & read <last")
    os.mkfifo(lsf.folder / "step")
    os.mkfifo(lsf.folder / "last")
    job = lsf.submit(body, *TWO_HOSTS)
    remote = wait_until(lambda: lsf.processes(sleeper))
    (lsf.folder / "step").write_text("\n")
    wait_until(lambda: lsf.processes(sleeper) and not set(remote) & set(lsf.processes(sleeper)))
    (lsf.folder / "last").write_text("\n")
    lsf.wait(job)
    assert not lsf.processes(sleeper)


def test_jsrun(lsf):
    lsf.configure(csm=True)
    launch = f"jsrun -n4 -r 2 -a1 --cpu_per_rs=4 -g 2 -b rs -E A=a sh -c '{SHOW} $JSM_NAMESPACE_LOCAL_RANK $A'"
    finished = lsf.run(script("echo $(uname -n) $LSB_MCPU_HOSTS", launch), "-nnodes", "2")
    assert lines(finished) == ["batch1 batch1 1 n1 32 n2 32", "n1 0,2 1 a", "n1 3,1 0 a", "n2 2,0 0 a", "n2 3,1 1 a"]
    finished = lsf.run(script("export CUDA_VISIBLE_DEVICES=0", launch), "-nnodes", "2")
    assert {line.split()[1] for line in lines(finished)} == {"0"}
    assert "not enough resources" in lsf.run(script(launch), "-nnodes", "1").log


@pytest.mark.parametrize(
    ("mpi", "launch", "second_list"),
    [
        ("openmpi", "mpirun.openmpi --bind-to none --host n1:2,n2:2", "2,0"),
        ("mpich", "mpiexec.mpich -launcher lsf -hosts n1,n2 -ppn 2 -n 4", "3,1"),  # it forwards the first host's
    ],
)
def test_real_mpi_spans_the_hosts(lsf, mpi_hello, mpi, launch, second_list):
    need(shutil.which(launch.split()[0]), f"{mpi} is not installed")
    lsf.env |= {"OMPI_MCA_plm_rsh_agent": "blaunch", "OMPI_MCA_plm_rsh_no_tree_spawn": "1"}
    finished = lsf.run(script(f"{launch} {mpi_hello(mpi)}"), *TWO_HOSTS, timeout=30)
    places = ["n1 gpus=3,1"] * 2 + [f"n2 gpus={second_list}"] * 2
    assert lines(finished) == [f"hello rank={rank} size=4 sum=6 host={place}" for rank, place in enumerate(places)]
    assert finished.status == 0


def test_hosts_reach_each_other_by_name(lsf):
    lsf.program(
        "meet",
        f"#!{sys.executable}\nimport socket, subprocess\nserver = socket.create_server(('n1', 29500))\n"
        "subprocess.run(['blaunch', '-no-shell', 'n2', 'bash', '-c', 'uname -n >/dev/tcp/n1/29500'], check=True)\n"
        "print(server.accept()[0].recv(9))\n",
    )
    assert lsf.run(script("meet"), *TWO_HOSTS).log == "b'n2\\n'\n"


# Queries


def test_a_forgotten_job_is_only_in_the_history(lsf):
    job = lsf.run(script("exit 3"), "-o", "%J.log").id
    assert bjobs(lsf, "stat exit_code output_file", job) == [
        {"STAT": "EXIT", "EXIT_CODE": "3", "OUTPUT_FILE": f"{job}.log"}
    ]
    assert (len(bjobs(lsf, "jobid")), len(bjobs(lsf, "jobid", "-a"))) == (0, 1)
    lsf.configure(forget_finished=True)
    assert bjobs(lsf, "stat", job) == [{"JOBID": job, "ERROR": f"Job <{job}> is not found"}]
    assert "Exited with exit code 3." in lsf.command("bhist", "-l", job).stdout


def test_bhosts_condenses_groups_and_obeys_the_users_format(lsf):
    lsf.configure(groups={"rack": ("n1", "n2")})
    lsf.env["LSB_BHOSTS_FORMAT"] = "host_name max"
    assert lsf.command("bhosts", "-w").stdout.split() == ["HOST_NAME", "MAX", "rack", "64"]
    assert lsf.command("bhosts", "-X").stdout.split() == ["HOST_NAME", "MAX", "n1", "32", "n2", "32"]


def test_queries_describe_the_site(lsf):
    lsf.configure(version="10.1.0.9", memory_unit="MB", memory_scope="slot", queues={"gpu": Queue(max_minutes=90)})
    lsf.hold_gpus("n2", 1)
    for command, pattern in {
        "lsid": r"^IBM Spectrum LSF Standard 10\.1\.0\.9,",
        "bqueues -l": r"QUEUE: gpu\n(?s:.*) RUNLIMIT\n 90\.0 min",
        "bqueues -o 'queue_name status' -json": r'"QUEUES":1,(?s:.*)"STATUS":"Open:Active"',
        "lshosts -w": r"n2 .* 32 +256G",
        "lshosts -gpu": r"\n +3 +NVIDIAA100_SXM4 .* 1 +Nvidia",
        "bhosts -gpu -w": r"n2 +0 .*\n.*\n +2 +NVIDIAA100_SXM4_80GB 0M +0M +1 ",
        "bparams -a": "RESOURCE_RESERVE_PER_TASK = Y",
        "cat $LSF_ENVDIR/lsf.conf": "LSF_UNIT_FOR_LIMITS=MB\nLSB_GPU_NEW_SYNTAX=extend",
    }.items():
        assert re.search(pattern, lsf.command("sh", "-c", command).stdout), command
    lsf.configure(banner="Welcome")
    assert lsf.command("bsub", "-H", "true").stdout == "Welcome\nJob <101> is submitted to default queue <gpu>.\n"
