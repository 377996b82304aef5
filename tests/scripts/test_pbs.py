"""Scripts for PBS and for Torque: what `check` lets pass, and the keys that they become."""

import json

import pytest

from hpcgen.errors import HpcgenError
from tests.labs.clusters import LABS
from tests.scripts.helpers import codes, findings, import_notes, imported, keys, qsub
from tests.support import cli, header, render, write_profile

CASES = [json.loads(line) for line in (LABS / "pbs/recorded/qsub-cases.jsonl").read_text().splitlines()]
SCATTER = "-l place=scatter"
TOTALS_SITE = """
extends: pbs
pbs: {request: totals, account_option: P, arrays: false}
node_types: {gpu: {cpus: 48, gpus: 4}}
node: gpu
"""
# Queues, their limits and the resources that a site adds; or what is not in the script at all.
ONLY_THE_SERVER_KNOWS = ("Unknown queue", "not enabled", "violates queue", "Unknown resource", "script file:")
# The submitter's environment or command line may make these right.
OPEN = ("-v NOPE", 'Cannot have "place"', "mail option 'j'")
# qsub takes these, and the job goes wrong.
FAULTY = ("\n#PBS -N late", "#pbs", "\ufeff", "$", "~", "walltime=0\n", "mem=64\n", "ppn=8\n#PBS -l ngpus")


def errors(script, profile=None):
    return [found.code for found in findings(script, profile) if found.severity == "error"]


def test_check_and_qsub_refuse_the_same_scripts():
    judged = 0
    for case in CASES:
        script, answer = case["script"], case["stderr"]
        if "#PBS" not in script or any(text in script + answer for text in (*ONLY_THE_SERVER_KNOWS, *OPEN)):
            continue
        # The profile's limit is on the index, and PBS's on the number of elements.
        found = errors(script, None if "-J 20000" in script else "pbs")
        assert bool(found) == bool(case["status"] or any(text in script for text in FAULTY)), script
        judged += 1
    assert judged > 195


def test_an_import_asks_for_what_qsub_stored(pbs):
    """A script that qsub takes gives a job that it takes too, with the same totals."""
    compared = 0
    for case in (case for case in CASES if not case["status"] and case["args"] == ["-h"]):
        if "#PBS -l" not in case["script"] or errors(case["script"]):
            continue
        stored = pbs.request(pbs.submit(render(imported(case["script"]), "pbs"), "-h")).stored
        for name in {f"Resource_List.{name}" for name in ("ncpus", "ngpus", "nodect", "walltime")} & {*case["stored"]}:
            assert stored[name] == case["stored"][name], case["script"]
        compared += 1
    assert compared > 40


@pytest.mark.parametrize(
    "script",
    [
        qsub("-N a \\\n -A b", "-q @server", "-l filesystems=home:eagle", "-o a.log", "-k doe", "-l wd", body="./a"),
        qsub("-l select=2:ncpus=4:mem=1gb", SCATTER, body="cd $PBS_O_WORKDIR\nmpiexec -n 8 --ppn 4 ./a"),
        qsub("-l select=16:ncpus=1:mem=1gb", body="module load openmpi\nmpirun --hostfile $PBS_NODEFILE /a"),
        qsub("-J 1-3", "-o a.^array_index^", "-W depend=afterok:7.head", "-W group_list=a", "-W umask=027"),
        qsub("-N a", body='pbs_tmrsh n2 bash -c "eval $(printf %q "$(declare -f f)")"\ntrap save TERM EXIT URG'),
        qsub("-N a", body="cat <<END | qsub\n#PBS -N b\nEND\n#PBS_JOBID is set by now"),
    ],
)
def test_a_sound_script_has_no_finding(script):
    assert findings(script) == []


@pytest.mark.parametrize(
    "directive",
    ["-l nodes=1:ppn=2:gpus=1 # a GPU", "-t 1,5-7%2", "-d /tmp", "-w /tmp", "-n", "-l procs=4", "-o $PBS_JOBID.log"],
)
def test_torque_is_an_error_only_at_a_pbs_site(directive):
    script = qsub(directive)
    assert [(found.code, found.severity) for found in findings(script)] == [("site-syntax", "note")]
    assert errors(script, "pbs") == ["site-syntax"]
    assert all(render(imported(script), profile) for profile in ("pbs", "slurm", "lsf"))


def test_torques_variables_are_missed_at_a_pbs_site():
    script = qsub("-l nodes=1", body="echo $PBS_ARRAYID")
    assert (codes(script), codes(script, "pbs")) == ([], ["foreign-variable"])
    assert "PBS_ARRAYID=${HPCGEN_INDEX:-${PBS_ARRAY_INDEX-}}" in keys(script)["init"]


def shape(job):
    return tuple(job.get(key) for key in ("nodes", "tasks_per_node", "cpus_per_task", "gpus_per_node", "memory"))


@pytest.mark.parametrize(
    ("directives", "expected", "is_raw"),
    [
        (("-l select=2:ncpus=8:mpiprocs=4:ngpus=4:mem=16gb", SCATTER), (2, 4, 2, 4, "16GB"), False),
        (("-l select=2:ncpus=8:mpiprocs=4",), (2, 4, 2, None, None), True),
        (("-l select=2:ncpus=2:mpiprocs=2:mem=1gb", "-l place=pack"), (None, 4, 1, None, "2GB"), True),
        (("-l select=1:ncpus=2+2:ncpus=4:ngpus=1", SCATTER), (3, None, 4, 1, None), True),
        (("-l select=1:ncpus=4:model=bro",), (None, None, 4, None, None), True),
        (("-l nodes=2:ppn=8:gpus=2,mem=16gb",), (2, 8, 1, 2, "8GB"), False),
        (("-l nodes=2:ppn=8", "-l pmem=2gb"), (2, 8, 1, None, "16GB"), False),
        (("-l nodes=1:ppn=2", "-l nodes=2:ppn=4"), (2, 4, 1, None, None), False),
        (("-l procs=6,pmem=1gb",), (None, 6, 1, None, "6GB"), True),
    ],
)
def test_the_request_becomes_counts_for_each_node(directives, expected, is_raw):
    job = keys(qsub(*directives, body="mpiexec --own-option 1 /a"))
    assert (shape(job), "select" in str(job["pbs"].get("directives"))) == (expected, is_raw)


def test_a_nodes_properties_become_a_constraint():
    assert keys(qsub("-l nodes=1:bigmem:gpus=1:exclusive_process", "-l feature=ib"))["constraint"] == "bigmem&ib"


def test_the_launch_gives_the_tasks_that_a_chunk_leaves_out():
    job = imported(qsub("-l select=1:ncpus=8", body="mpirun -np 4 /a"))
    assert {"--ntasks-per-node=4", "--cpus-per-task=2"} <= {*header(job)}
    assert "-l select=1:ncpus=8" in header(job, "pbs")


def test_what_a_site_gives_unasked_is_asked_for_elsewhere():
    script = qsub("-A a", "-l walltime=1:00:00", "-l select=2:system=polaris", SCATTER, body="mpiexec -n 8 --ppn 4 /a")
    assert shape(keys(script, "polaris")) == (2, 4, 16, 4, None)
    assert "leaves its CPUs, and perhaps GPUs, to the site" in import_notes(script)


def test_totals_are_spread_over_the_sites_nodes(tmp_path):
    site = write_profile(tmp_path, TOTALS_SITE)
    script = qsub("-P a1", "-l ncpus=96,ngpus=8,mem=200gb,jobfs=1gb,wd", body="mpirun -np 8 --map-by numa ./a")
    job = keys(script, site)
    assert (shape(job), job["account"], "workdir" in job) == ((2, 4, 12, 4, "100GB"), "a1", False)
    assert {"-P a1", "-l ncpus=96", "-l ngpus=8", "-l mem=200gb", "-l wd"} <= {*header(imported(script, site), site)}
    assert "without -p SITE" in import_notes(script)
    assert errors(qsub("-l select=1", "-J 1-2"), site) == ["site-syntax", "site-limit"]


@pytest.mark.parametrize(
    ("directive", "body", "workdir"),
    [
        ("-N a", "./a", "$HOME"),
        ("-N a", "module load a\ncd $PBS_O_WORKDIR || exit\n./a", None),
        ("-N a", "echo started >log\ncd $PBS_O_WORKDIR", "$HOME"),
        ("-N a", "[ -d a ] && cd $PBS_O_WORKDIR", "$HOME"),
        ("-d .", "./a", None),
        ("-d /data", "./a", "/data"),
        ("-w /data", "cd $PBS_O_WORKDIR", "$HOME"),
    ],
)
def test_the_job_starts_where_the_script_did(directive, body, workdir):
    assert keys(qsub(directive, body=body)).get("workdir") == workdir


def test_an_environment_in_the_home_folder_is_not_looked_for_elsewhere():
    assert "venv" not in keys(qsub("-N a", body="source env/bin/activate\n./a"))
    assert keys(qsub("-N a", body="cd $PBS_O_WORKDIR\nsource env/bin/activate\n./a"))["venv"] == "env"


def test_variables_are_renamed_only_where_the_value_is_the_same():
    script = qsub("-l select=1:ncpus=4", "-J 1-2", body="work $PBS_JOBID $PBS_ARRAY_INDEX $NCPUS $PBS_NODEFILE")
    job = keys(script)
    assert job["script"] == "work $PBS_JOBID $HPCGEN_INDEX $NCPUS $PBS_NODEFILE\n"
    assert ("PBS_JOBID=" in job["init"], "NCPUS=4" in job["init"]) == (True, True)
    assert all(name in import_notes(script) for name in ("$NCPUS", "`PBS_NODEFILE` stays"))
    notes = cli("render", "-", "-p", "slurm", input=imported(script)).stderr
    assert ("$PBS_NODEFILE is not set" in notes, "$PBS_JOBID" in notes) == (True, False)
    assert "PBS_O_WORKDIR=/data" in keys(qsub("-w /data", body="cd $PBS_O_WORKDIR"))["init"].replace('"', "")


@pytest.mark.parametrize(
    ("directives", "logs"),
    [
        (("-N a",), ("%x.o%j", "%x.e%j")),
        (("-J 1-2", "-j oe"), ("%x.o%A.%a", None)),
        (("-o head:/a/100%.log", "-j oe"), ("/a/100%%.log", None)),
        (("-e b", "-j eo"), ("b", None)),
        (("-o ${PBS_JOBID}.log",), ("%j.log", "%x.e%j")),
        (("-t 1-2", "-o a", "-e b"), ("a-%a", "b-%a")),
    ],
)
def test_the_logs_keep_their_names(directives, logs):
    job = keys(qsub(*directives))
    assert (job["output"], job.get("error")) == logs


def test_with_no_shebang_the_shell_is_that_of_the_directive():
    assert keys("#PBS -S /bin/tcsh\nsetenv A 1\n")["shell"] == "/bin/tcsh"


def test_what_no_job_can_do_is_refused():
    with pytest.raises(HpcgenError, match="Torque's"):
        imported(qsub("-F 'a b'"))
    with pytest.raises(HpcgenError, match="Slurm has no pbsdsh"):
        render(imported(qsub("-l nodes=2", body="pbsdsh hostname")))


@pytest.mark.parametrize("raw", ["-l mem=4gb", "-I", "-W block=true", "-t 1-3", "-l walltime=2h", "-l nodes=1:gpus=1"])
def test_a_raw_directive_is_held_to_the_manual(raw):
    with pytest.raises(HpcgenError) as refusal:
        render({"command": "true", "pbs": {"directives": [raw]}}, "pbs")
    assert any(raw in found.message for found in refusal.value.diagnostics)


def test_a_job_that_keeps_its_memory_raw_is_not_told_that_it_has_none():
    job = imported(qsub("-l select=2:ncpus=2:mem=1gb"))
    assert "no memory" not in cli("render", "-", "-p", "pbs", input=job).stderr
    assert codes(render(job, "pbs")).count("unreserved-memory") == 0
