"""The schedulers judge: what they make of a script, and of the one rendered from its import."""

import re
from dataclasses import replace

import pytest

from tests.labs.clusters import Refused
from tests.scripts.helpers import bsub, findings, imported, qsub, sbatch
from tests.support import EXAMPLES, printed, render

STEPS = "srun ./first\nsrun ./second"
FIELDS = """JobName Partition Account TimeLimit NumNodes NumCPUs NumTasks CPUs/Task MinMemoryNode MinMemoryCPU
    MemPerTres TresPerNode TresPerTask TresPerJob CpusPerTres OverSubscribe StdOut StdErr MailUser MailType ArrayTaskId
    ArrayTaskThrottle Comment WorkDir ExcNodeList ReqNodeList Requeue Nice"""

SAME = [
    ("-J 'a b' -p gpu -A proj42", "-t 1-2:3", "--mem=20Gb", "-c4", "--gres=gpu:a100:2", "--out=o%j.txt", "-e e.txt"),
    ("-N 2", "--tasks-per-node 4", "-c 2", "--mem-per-cpu=500", "--gres=gpu:4", "--exclusive", "-t 90:30"),
    ("-n 8", "--ntasks-per-node=4", "--gpus-per-task=1", "--gpu-bind=none", "-t 30 # half an hour"),
    ("-n 6", '--comment="it\'s #1"', "--no-requeue", "--nice=5", "-x n2", "-D /tmp"),
    ("-N 1-2", "-G 3", "--mem-per-gpu=1G"),
    ("-N 2", "-n 5", "--mem=0"),
    ("-n 4", "-c 2", "--gpus-per-task=1", "--mem-per-gpu=1G"),
    ("--gpus=2", "--ntasks-per-gpu=2", "--cpus-per-gpu=4"),
    ("-a 1-9:2%2", "-o %A_%a.out", "--mail-type=ALL", "--mail-user=me@example.org"),
    ("--mail-type=end", "--mail-type=begin", "-t 10", "-t 20", "-w n[1-2]"),
    ("--gres=gpu:1", "--signal=B:URG@60", "--time-min=5", "--open-mode=append"),
]
UNLAUNCHED = [("-n 4", "-c 2"), ("--gpus=2",), ("--gres=gpu:1", "--cpus-per-gpu=4"), ("-N 1", "--ntasks-per-node=4")]


def held(slurm, script):
    job = slurm.submit(script, "--hold")
    shown = slurm.command("scontrol", "show", "job", job).stdout
    fields = {name: re.search(rf"(?<!\S){name}=(.*?)(?= \S+=|\s*$)", shown, re.MULTILINE) for name in FIELDS.split()}
    values = {
        name: found and re.sub(rf"(?<![\d-]){job}(?=[._])|(?<=slurm-){job}", "ID", found[1])
        for name, found in fields.items()
    }
    # Newer Slurms write gres/gpu:4 for gres:gpu:4, and repeat CPUs/Task as cpu=N.
    for name in ("TresPerNode", "TresPerTask", "TresPerJob", "CpusPerTres", "MemPerTres"):
        values[name] = [item.replace("gres/", "gres:") for item in (values[name] or "").split(",") if "gres" in item]
    return values | {"NumNodes": re.sub(r"^(\d+)-\1$", r"\1", values["NumNodes"])}


@pytest.mark.parametrize("directives", SAME, ids=range(len(SAME)))
def test_slurm_sees_the_same_request(slurm, directives):
    script = sbatch("-J job", *directives, body=STEPS)
    assert held(slurm, render(imported(script))) == held(slurm, script)


@pytest.mark.parametrize("directives", UNLAUNCHED, ids=range(len(UNLAUNCHED)))
def test_slurm_sees_the_same_request_where_nothing_is_launched(slurm, directives):
    script = sbatch("-J job", *directives)
    assert held(slurm, render(imported(script))) == held(slurm, script)


# Only those on which Slurm's releases agree.
VERDICTS = """-t 2- | -t 1:90:90 | -t 2h | -t=5 | --time = 5 | -t 60:00:00:00 | --mem=4GiB | --mem=1.5G | --mem=2000K
    --mem=1G --mem-per-cpu=1G | -c 0 | -c 4.0 | -J a b | -J it's | -J "a#b" | --gpu=1
    --mail-type=START | --mail-type=END,ABORT | --exclusive user | --hold=1 | --workdir=/tmp | -a 5-1 | -a [1-5] | -o
    -d afterok:name | -d singleton | --signal=B:2@300 | --signal=USR1@99999 | -mem=4G | --cpu-per-task=2 | -N two"""


def test_lint_and_sbatch_refuse_the_same_directives(slurm):
    by_sbatch, by_lint = set(), set()
    for directive in re.split(r" \| |\n +", VERDICTS):
        script = sbatch(directive)
        try:
            slurm.submit(script, "--hold")
        except Refused:
            by_sbatch.add(directive)
        if any(found.severity == "error" and found.code != "untrapped-signal" for found in findings(script)):
            by_lint.add(directive)
    assert by_lint == by_sbatch
    assert len(by_sbatch) > 20


@pytest.mark.parametrize("line", ["#SLURM settings", "#SBATCH -t 5 \\", "#SBATCH-t 5", "#SBATCH: -t 5", "#SBATCH"])
def test_lint_and_sbatch_agree_on_what_a_directive_is(slurm, line):
    script = sbatch("-c 1", body=f"{line}\n./program")
    assert bool(findings(script)) == bool(slurm.command("sbatch", "--test-only", input=script).returncode)


@pytest.mark.parametrize(
    "script",
    [
        bsub(
            "-J a",
            "-n 8",
            '-R "span[ptile=4]"',
            "-W 1:30",
            "-gpu num=2:mode=exclusive_process",
            "-o x",
            body="blaunch a",
        ),
        bsub("-J a[1-3]%2", "-n 4", "-R span[hosts=1]", "-R rusage[mem=400]", "-gpu num=1", "-oo x", "-P p", "-x"),
    ],
    ids=range(2),
)
def test_the_lsf_stand_in_sees_the_same_request(lsf, script):
    before, after = (lsf.request(lsf.submit(text, "-H")) for text in (script, render(imported(script), "lsf")))
    assert (after.gpu.get("mode", "shared"), after.shares_gpus) == (
        before.gpu.get("mode", "shared"),
        before.shares_gpus,
    )
    assert replace(after, options={}, gpu={}) == replace(before, options={}, gpu={})


@pytest.mark.parametrize(
    "directives",
    [
        ("-l select=2:ncpus=8:mpiprocs=4:ompthreads=2:mem=16gb:ngpus=4", "-l place=scatter:exclhost", "-A a", "-m abe"),
        ("-l select=2:ncpus=3:mpiprocs=2", "-l place=pack:excl", "-P p", "-M me@example.org", "-l walltime=90:00"),
        ("-l select=1:ncpus=2+2:ncpus=4:ngpus=1", "-o a.log", "-e b.log", "-W umask=027", "-r n"),
        ("-l ncpus=4,mem=4gb,ngpus=1", "-J 1-9:2%2", "-o a.^array_index^", "-j oe", "-k doe", "-v A=1"),
        ("-l select=3", "-j eo", "-e logs/", "-m e", "-S /bin/sh", "-k oe"),
        ("-q workq",),
    ],
    ids=range(6),
)
def test_the_pbs_stand_in_sees_the_same_request(pbs, directives):
    script = qsub("-N job", *directives, body="pbsdsh hostname")
    before, after = (pbs.request(pbs.submit(text, "-h")) for text in (script, render(imported(script), "pbs")))
    for request in (before, after):
        request.resources["select"] = sorted(request.resources["select"].split(":"))
    assert replace(after, script="") == replace(before, script="")


@pytest.mark.parametrize("scheduler", ["slurm", "lsf", "pbs"])
def test_a_torque_array_runs_on_every_scheduler(request, scheduler):
    cluster = request.getfixturevalue(scheduler)
    (cluster.folder / "in").mkdir()
    body = "echo got $PBS_ARRAYID $(printenv PBS_ARRAYID) $PBS_NP $PBS_NUM_NODES ${PWD##*/} $A ${PBS_JOBID#*[}"
    script = qsub("-l nodes=1:ppn=2:gpus=1,mem=1gb", "-t 2,5-6", "-d in", "-o $PBS_JOBID.out", "-v A=b", body=body)
    finished = cluster.run(render(imported(script.replace("}\n", "} | cut -d ] -f 1\n")), cluster.profile))
    # PBS counts the elements of a list from 0.
    in_id = "012" if scheduler == "pbs" else "256"
    expected = [[index, index, "2", "1", "in", "b", own] for index, own in zip("256", in_id, strict=True)]
    logs = "".join(path.read_text() for path in cluster.folder.glob("*.out-*"))
    assert (finished.status, printed(logs, "got")) == (0, expected)


def test_a_pbs_mpirun_starts_one_world_on_slurm(slurm, mpi_hello):
    slurm.program("module", "#!/bin/sh\n")
    body = (
        f"cd $PBS_O_WORKDIR\nmodule load openmpi\nmpirun -np $PBS_NP -machinefile $PBS_NODEFILE {mpi_hello('openmpi')}"
    )
    finished = slurm.run(render(imported(qsub("-l nodes=2:ppn=2", body=body))))
    ranks = printed(finished.log, "hello")
    assert [words[:2] for words in ranks] == [[f"rank={rank}", "size=4"] for rank in range(4)], finished.log
    assert len({words[3] for words in ranks}) == 2


def test_an_lsf_array_runs_on_either_scheduler(cluster):
    script = bsub(
        "-J a[2-3]",
        "-n 2",
        "-R span[hosts=1]",
        "-gpu num=1",
        "-o %J.%I.out",
        body="cd $LS_SUBCWD\necho got $LSB_JOBINDEX",
    )
    finished = cluster.run(render(imported(script), cluster.profile))
    assert (finished.status, printed(finished.log, "got")) == (0, [["2"], ["3"]])


def test_an_lsf_mpirun_starts_one_world_on_slurm(slurm, mpi_hello):
    slurm.program("module", "#!/bin/sh\n")
    body = f"module load openmpi\nmpirun -np 4 {mpi_hello('openmpi')}"
    job = imported(bsub("-n 8", "-R span[ptile=4]", "-gpu num=2:mode=exclusive_process", body=body))
    finished = slurm.run(render(job))
    assert finished.status == 0, finished.log
    ranks = printed(finished.log, "hello")
    assert [words[:2] for words in ranks] == [[f"rank={rank}", "size=4"] for rank in range(4)]
    assert len({words[3] for words in ranks}) == 2


def test_a_script_of_hpcgens_own_still_runs_once_imported(slurm):
    script = render({"tasks_per_node": 2, "launcher": "srun", "command": "echo rank $HPCGEN_RANK"})
    assert printed(slurm.run(render(imported(script))).log, "rank") == [["0"], ["1"]]


def test_slurm_takes_each_example(slurm):
    for path in sorted((EXAMPLES / "scripts").iterdir()):
        assert slurm.submit(render(imported(path.read_bytes())), "--hold").isdigit()
