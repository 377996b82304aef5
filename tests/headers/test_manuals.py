"""Raw directives and hand-written headers are held to the schedulers' manuals, and to the site's release."""

import re

import pytest

from tests.labs.clusters import Refused
from tests.scripts.helpers import bsub, findings, imported, sbatch
from tests.support import header, notes, refusal, render, write_profile

WRITE = {"lsf": bsub, "slurm": sbatch}


def found(scheduler, *directives, profile=None):
    return [f"{one.severity} {one.code}" for one in findings(WRITE[scheduler](*directives), profile)]


def raw(scheduler, *directives):
    return {"script": "x", scheduler: {"directives": list(directives)}}


@pytest.mark.parametrize(
    ("scheduler", "directive"),
    [
        *(("lsf", text) for text in ("-ptl 720", "-Zs", "-datachk", "-smt 4", "-b 12:31:8:0", "-v 1PB", "-mig 0")),
        *(("slurm", text) for text in ("--resv-ports", "--mem-update=20@10", "--resources=a:1", "--requeue=expedite")),
    ],
)
def test_a_real_option_passes(scheduler, directive):
    assert found(scheduler, directive) == []
    assert directive in header(raw(scheduler, directive), scheduler)


@pytest.mark.parametrize(
    ("scheduler", "directive", "finding"),
    [
        *(("lsf", text, "error bad-directive") for text in ("-V", "-h", "-help", "-pack jobs", f"-L /{'x' * 58}")),
        *(("lsf", text, "note bad-directive") for text in ("-K", "-I", "-Is", "-XF")),
        *(("lsf", text, "error bad-value") for text in ("-p gpu", "-t 90", "-b 25:00", "-We 1h", "-jsm x", "-L bash")),
        *(("slurm", text, "error bad-directive") for text in ("--test-only", "--gres=help", "--external")),
        *(("slurm", text, "note bad-directive") for text in ("-W", "-V", "--help", "--usage", "--wrap=x")),
        *(("slurm", text, "error bad-value") for text in ("--time-min=1h", "--exclusive=yes", "--segment=x")),
    ],
    ids=lambda value: value[:20],
)
def test_an_option_that_does_not_just_queue_the_job(scheduler, directive, finding):
    assert found(scheduler, directive) == [finding]
    assert "error: directives.0: " in refusal(raw(scheduler, directive), scheduler).replace(f"{scheduler}.", "")


@pytest.mark.parametrize(
    ("scheduler", "first", "second", "severity"),
    [
        ("lsf", "-nnodes 1", "-n 1", "error"),
        ("lsf", "-csm y", "-ln_slots 1", "error"),
        ("lsf", "-hostfile hosts", "-m a", "error"),
        ("lsf", "-clusters all", "-m a", "error"),
        ("lsf", "-json a", "-yaml b", "error"),
        ("lsf", "-N", "-Ne", "note"),
        ("slurm", "--exclusive", "-s", "error"),
        ("slurm", "-S 1", "--thread-spec=1", "error"),
        ("slurm", "--gres=gpu:1", "--gpus-per-node=1", "note"),
        ("slurm", "--hint=nomultithread", "--threads-per-core=1", "note"),
    ],
)
def test_options_that_exclude_each_other(scheduler, first, second, severity):
    assert found(scheduler, first) == found(scheduler, second) == []
    assert found(scheduler, first, second) == [f"{severity} conflict"]


def test_a_raw_directive_that_excludes_a_generated_one_needs_it_omitted():
    job = raw("lsf", "-hostfile hosts")
    assert "`omit`" in refusal(job, "lsf")
    job["lsf"]["omit"] = ["-n", "-R"]
    assert "-hostfile hosts" in header(job, "lsf")


def test_a_sites_own_directive_is_refused_in_its_file(tmp_path):
    profile = write_profile(tmp_path, "extends: lsf\nlsf:\n  directives: [-V]")
    assert "site.yaml:3: error: lsf.directives.0: `-V`" in refusal({"command": "x"}, profile)


def test_an_option_without_its_partner():
    assert found("lsf", "-ti") == ["note conflict"]
    assert found("lsf", "-w done(1)", "-ti") == []


def test_import_leaves_out_what_sbatch_ignores():
    assert "directives" not in imported(sbatch("-V"))


@pytest.mark.parametrize("value", ["gpu=2", "gpu:a100=2", "gpu:2,"])
def test_newer_spellings_of_gres(value):
    assert found("slurm", f"--gres={value}") == ["note bad-value"]
    assert "gpus_per_node: 2" in imported(sbatch(f"--gres={value}"))


# Every release from 22.05 on agrees on these.
VERDICTS = """--test-only | --gres=list | --help | -V | --hint=fast | --hint=nomultithread,compute_bound | --nice
    --gres-flags=near | --gres-flags=enforce-binding | -m block:cyclic,Pack | -m plane=2 | -m round | --profile=cpu
    --switches=1@10 | --switches=x | --mincpus=0 | --tmp=1.5G | -b soon | -b now+2hours | -b 4:00pm | -b 2040-01-31
    --bb=x --bbf=/dev/null | -S1 --thread-spec=1 | -G2 --ntasks-per-gpu=1 --ntasks-per-node=2 | -B 2:x | -B 1:*:1
    --open-mode=new | --open-mode=a | --kill-on-invalid-dep=1 | --wait-all-nodes=2 | -koff | --exclusive=user"""


def test_check_has_an_error_exactly_where_sbatch_queues_no_job(slurm):
    queued, passed = set(), set()
    for directive in re.split(r" \| |\n +", VERDICTS):
        if "Submitted" in slurm.command("sbatch", "--hold", input=sbatch(directive)).stdout:
            queued.add(directive)
        if not any(finding.startswith("error") for finding in found("slurm", directive)):
            passed.add(directive)
    assert passed == queued
    assert len(queued) > 10


def old_lsf(folder, version, more=", memory_unit: MB, limit_scope: host, select_memory: true"):
    return write_profile(folder, f"extends: lsf\nlsf: {{version: {version}{more}}}")


@pytest.mark.parametrize("version", ["9.1.2", "9.1.3", "10.1.0.1", "10.1.0.2", "10.1.0.3"])
def test_an_old_lsf_takes_the_whole_header(lsf, tmp_path, version):
    lsf.configure(version=version, memory_unit="MB")
    first = lsf.submit(bsub(), "-H")
    job = {"nodes": 2, "gpus": 2, "memory": "4GB", "launcher": "mpi", "command": "x"}
    job |= {"mail": {"when": "fail"}, "after": {"ok": first}}
    request = lsf.request(lsf.submit(render(job, old_lsf(tmp_path, version)), "-H"))
    assert (request.memory_mb["n1"], request.limit_mb, request.gpus["n2"]) == (4096, 4096, 1)
    if version == "9.1.2":
        told = notes(job, old_lsf(tmp_path, version))
        assert all(f"note: {key}: this LSF" in told for key in ("mail.when", "after", "gpus_per_node"))
        with pytest.raises(Refused):
            lsf.submit(render(job, old_lsf(tmp_path, "10.1.0.2")), "-H")


def test_a_bare_amount_is_not_written_in_a_guessed_unit(tmp_path):
    assert "`lsf.memory_unit`" in refusal({"memory": "4GB", "command": "x"}, old_lsf(tmp_path, "10.1.0.1", ""))


@pytest.mark.parametrize("directive", ["-R rusage[mem=4GB]", "-R rusage[mem=4/host]", "-env none", "-S 1G"])
def test_a_directive_that_is_too_new_for_the_site(tmp_path, directive):
    profile = old_lsf(tmp_path, "9.1.2")
    assert "but the profile is for 9.1.2" in refusal(raw("lsf", directive), profile)
    assert found("lsf", directive, profile=profile) == ["error site-syntax"]
    assert found("lsf", directive, profile="lsf") == []
