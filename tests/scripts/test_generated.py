"""In a script that hpcgen wrote, only the user's lines are checked, however the rest is laid out."""

import pytest

from tests.scripts.helpers import bsub, codes, findings, import_notes, keys, sbatch

LAYOUT = """
# Written by hpcgen 0.1.0 for the profile a.

hpcgen_job() {{
    {job}
}}

hpcgen_launch() (
    CUDA_VISIBLE_DEVICES=0 {launcher} "$@"
)

hpcgen_cleanup() {{
    {cleanup}
}}

export HPCGEN_JOB_NAME=a HPCGEN_NODES={nodes} HPCGEN_NPROC=4
hpcgen_job "$@"
"""
RELEASED = """
# Written by hpcgen 0.1.0 for the profile a.

hpcgen_job() {
    hpcgen_launch ./a
}

# ---- The rest supports the lines above. The script starts at its end. ----

CUDA_VISIBLE_DEVICES=0
hpcgen_nodes=2 hpcgen_per_node=4 hpcgen_rank_cpus=2
export HPCGEN_JOB_NAME=a HPCGEN_NODES=2 HPCGEN_HOSTS="${hpcgen_hosts[*]}"
export HPCGEN_CPUS_PER_TASK=2 HPCGEN_NPROC=4 PET_NPROC_PER_NODE=4
hpcgen_run "$@"
"""


def generated(job="hpcgen_launch ./a", cleanup=":", launcher="mpirun", nodes=1):
    return LAYOUT.format(job=job, cleanup=cleanup, launcher=launcher, nodes=nodes)


@pytest.mark.parametrize("place", ["job", "cleanup"])
def test_the_users_lines_are_checked_where_they_stand(place):
    lines = "cat <<END\n}\nEND\n    export CUDA_VISIBLE_DEVICES=1"
    script = sbatch("--gres=gpu:4", body=generated(**{place: lines}))
    line = script.splitlines().index("    export CUDA_VISIBLE_DEVICES=1") + 1
    assert [(found.code, found.origin.line) for found in findings(script)] == [("fixed-gpus", line)]


@pytest.mark.parametrize(
    ("body", "nodes", "ranks"),
    [
        (generated(), 1, 4),
        (generated(nodes=2), 2, 4),
        (generated(nodes=2, launcher="/opt/site/start"), 2, 4),
        (generated(nodes=2, launcher="blaunch torchrun --nproc_per_node=4"), 2, 1),
        (generated(launcher=""), 1, 1),
        (RELEASED, 2, 4),
    ],
)
def test_the_shape_comes_from_the_exports(body, nodes, ranks):
    script = bsub(f"-n {8 * nodes}", "-R span[ptile=8]", body=body)
    job = keys(script)
    assert codes(script) == []
    assert (job.get("nodes", 1), job.get("tasks_per_node", 1), job["cpus_per_task"]) == (nodes, ranks, 8 // ranks)
    assert "hpcgen wrote this script" in import_notes(script)


def test_a_script_that_only_holds_a_generated_one_is_hand_written():
    script = sbatch("--gres=gpu:1", body=f"cat >next.sh <<'END'{generated(launcher='')}END\n./a")
    assert "hpcgen wrote this script" not in import_notes(script)
