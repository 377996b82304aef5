"""hpcgen's own scripts are sound, and any text at all gets findings or a job that renders."""

import contextlib
import re

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from hpcgen.codes import CODES
from hpcgen.errors import HpcgenError
from hpcgen.files import PROFILES
from tests.scripts.helpers import codes, findings, imported
from tests.support import EXAMPLES, header, planned, render
from tests.timing import cpu_seconds

LAUNCHERS = ["mpi", "openmpi", "mpich", "intelmpi", "torch", "torchrun", "deepspeed", "accelerate"]
NATIVE = {"slurm": ["srun"], "lsf": ["blaunch", "jsrun"], "pbs": ["pals"]}


@st.composite
def jobs(draw):
    profile = draw(st.sampled_from(["slurm", "lsf", "lsf-legacy", "pbs"]))
    launcher = draw(st.sampled_from(["none", *LAUNCHERS, *NATIVE[profile.partition("-")[0]]]))
    optional = {
        "name": st.text("ab 1_-.'\u00e9", min_size=1, max_size=6).filter(str.strip),
        "queue": st.sampled_from(["gpu", "a,b"]),
        "account": st.just("p 1"),
        "constraint": st.sampled_from(["a", "a&b", "a|b"]),
        "walltime": st.integers(10, 10_000).map("{}m".format),
        "gpus_per_node": st.integers(1, 8),
        "cpus_per_task": st.integers(1, 16),
        "memory": st.sampled_from(["64GB", "1500MB", "4GB/cpu", "2GB/task"]),
        "exclusive": st.booleans(),
        "array": st.sampled_from(["0-9", "1,4,7%2"]),
        "after": st.sampled_from([{"ok": [1, 2]}, {"failed": 3, "any": 4}]),
        "mail": st.sampled_from([{"to": "me@example.org"}, {"when": "begin"}]),
        "error": st.just("%x-%j.err"),
        "checkpoint": st.just({"requeue": 2}),
    }
    if launcher != "none":
        optional["nodes"] = st.integers(1, 4)
    job = draw(
        st.fixed_dictionaries({"launcher": st.just(launcher), "command": st.just("python a.py")}, optional=optional)
    )
    if "gpus_per_node" in job:
        job["gpu"] = draw(
            st.sampled_from([{}, {"mode": "exclusive_process"}, {"dedicated": False}, {"mps": True}, {"model": "a100"}])
        )
    try:
        planned(job, profile)
    except HpcgenError:
        assume(False)
    return job, profile


def terms(directives):
    return sorted(sorted(re.split(r"[ ,\[\]]", line)) for line in directives)


@settings(max_examples=60, phases=[Phase.generate])
@given(jobs())
def test_render_import_render_gives_the_same_request(drawn):
    job, profile = drawn
    script = render(job, profile)
    assert findings(script, profile) == []
    again = imported(script, profile)
    assert terms(header(again, profile)) == terms(header(job, profile))
    before, after = (planned(text, profile).plan.request for text in (job, again))
    assert after[:4] == before[:4] or profile == "lsf-legacy"
    assert (after.walltime, after.gpu_model) == (before.walltime, before.gpu_model)


@pytest.mark.parametrize("profile", ["slurm", "lsf", "pbs"])
def test_the_example_jobs_lint_clean(profile):
    found = {path.name: set(codes(render(path.read_bytes(), profile))) for path in EXAMPLES.glob("*.yaml")}
    assert len(found) > 5
    assert {name: listed for name, listed in found.items() if listed - {"log-folder"}} == {}


@pytest.mark.parametrize("site", sorted({path.stem for path in PROFILES.glob("*.yaml")} - {"local"}))
def test_a_script_for_a_site_is_sound_there_and_imports_unchanged(site):
    base = {"account": "acc_1", "walltime": "20m", "command": "./program"}
    shapes = [
        {"gpus": 1, "memory": "8GB"},
        {"gpus": 4, "launcher": "mpi"},
        {"nodes": 2, "gpus": 8, "launcher": "torchrun"},
    ]
    scripts = {}
    for number, shape in enumerate(shapes):
        with contextlib.suppress(HpcgenError):
            scripts[number] = render(base | shape, site)
    assert scripts
    for number, script in scripts.items():
        assert findings(script, site) == []
        assert terms(header(imported(script, site), site)) == terms(header(base | shapes[number], site))


OPTIONS = {
    "#SBATCH": """-N -n -c -t -J -o -e -a -d -p -G -D -w -C --ntasks-per-node --gres --gpus-per-task --gpus-per-node
        --mem --mem-per-cpu --mem-per-gpu --cpus-per-gpu --ntasks-per-gpu --mail-type --signal --gpu-bind""",
    "#BSUB": "-n -R -R -R -gpu -gpu -M -W -J -o -oo -e -q -P -w -u -cwd -nnodes -wa -wt -env -alloc_flags -g",
    "#PBS": "-l -l -l -l -l -W -N -o -e -j -k -J -t -d -w -m -M -v -q -A -P -S",
}
VALUES = """0 1 1 2 2 4 4 8 2-4 1,3 1:30 4G gpu:2 gpu:a100:1,nvme:1 a100:2 ALL end none B:USR1@60 afterok:1 done(1)
    a[1-3] %J %j%a%x x/ $A ~ - "" a"b' span[hosts=1] span[ptile=2] rusage[mem=4GB] rusage[mem=0]
    rusage[ngpus_excl_p=1] a&&b affinity[core(2)] select[a] select[] rusage[a=1||b=2] 2*{a}
    num=2 num=0 num=1/task:mps=per_gpu gmem=1G:gtile=3 null select=2:ncpus=2:mpiprocs=2 select=1:ngpus=1+2
    :mem=0 :ncpus=0 nodes=2:ppn=2:gpus=1 nodes=a procs=3 mem=1gb ncpus=2 place=pack walltime=1:0:0:0 depend=afterok:1 oe
    $PBS_JOBID A=1"""
SHELL = [
    *["srun ", "mpirun -np 2 ", "./a ", "launch ", "module load a", "export A=b", "conda activate ", "$SLURM_JOB_ID"],
    *["$LSB_JOBINDEX", "\n", "\n", "\n", "\n#BSUB -x\n", "\n#SBATCH --exclusive\n", "cat <<E", "\nE\n", "f() {", "if "],
    *["$(", "$((", "${", "\u00e9", *"'\"`\\(){}#;&|<>= \t\r\x0c\x1b\u2028"],
]


@st.composite
def scripts(draw):
    prefix = draw(st.sampled_from(list(OPTIONS)))
    value = st.sampled_from(VALUES.split())
    values = st.one_of(value, value, value, st.tuples(value, value).map("".join), st.text(max_size=5))
    lines = draw(st.lists(st.tuples(st.sampled_from(OPTIONS[prefix].split()), values), min_size=1, max_size=5))
    shebang = draw(
        st.sampled_from(["#!/bin/bash\n", "#!/bin/bash\n", "#!/bin/sh\n", "#!\n", "#!/usr/bin/env bash -l\n", ""])
    )
    body = "".join(draw(st.lists(st.sampled_from(SHELL), max_size=10)))
    return shebang + "".join(f"{prefix} {option} {text}\n" for option, text in lines) + body


@settings(max_examples=300)
@given(scripts())
def test_any_text_gets_findings_and_a_job_that_renders_or_a_reason(script):
    prefixes = {"slurm": "#SBATCH", "pbs": "#PBS", "lsf": "#BSUB"}
    profile = max(prefixes, key=lambda name: script.count(prefixes[name]))
    assert set(codes(script, {"lsf": "dtu", "slurm": "perlmutter", "pbs": "pbs"}[profile])) <= CODES
    try:
        job = imported(script)
    except HpcgenError as error:
        reasons = error.diagnostics
    else:
        assert render(job.encode(), profile).startswith("#!")
        return
    assert reasons
    assert all(found.origin.file == "old.sh" for found in reasons)


@pytest.mark.parametrize(
    "piece",
    [
        *["$(", "${", '"$(', "`", "((", "a=b ", "'\n' ", "<<a ", "\\\n", " ", "{ ", "#SBATCH -c 1\n", "#BSUB -R a\n"],
        *["#BSUB --x\n", "srun a $SLURM_PROCID\n", "export A=$SLURM_JOB_ID\n", "CUDA_VISIBLE_DEVICES=1 ", "srun -x "],
    ],
)
def test_the_work_grows_in_step_with_the_size(piece):
    """CPU time, with a wide margin: a quadratic step would give 64."""

    def cost(count):
        prefix = "#BSUB -n 1" if "BSUB" in piece else "#SBATCH -N2 --gres=gpu:2"
        script = f"#!/bin/bash\n{prefix}\n{piece * count}\n"
        return cpu_seconds(lambda: findings(script))

    assert min(cost(8000), cost(8000)) < 32 * max(cost(1000), 0.002)
