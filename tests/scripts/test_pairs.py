"""A script and its import run one after the other, and their programs must see the same."""

import pytest

from tests.scripts.helpers import bsub, imported, qsub, sbatch
from tests.support import printed, render

# The first rank fails at once, and each of the others later and with a higher status.
RECORD = """#!/bin/bash
rank=${OMPI_COMM_WORLD_RANK:-${JSM_NAMESPACE_RANK:-${SLURM_PROCID:-0}}}
[[ $1 != fail ]] || sleep "0.$((rank * 4))"
names='OMP_|CUDA_|MINE|PMI_PORT|LSB_MCPU|SLURM_(NTASKS|CPUS_PER|GPUS|CPU_BIND)'
echo seen "$rank" "$(hostname)" "$PWD" "$(printf '[%s]' "$@")" $(env | grep -E "^($names)" | sort)
[[ $1 != fail ]] || exit $((rank + 1))
"""
FOUR_RANKS = ("-N 2", "--ntasks-per-node=2")
ON_SLURM = {
    "program in the folder": (("-N 1", "-n 2"), "word='a b'\nsrun record \"$word\" $word\necho end", 2),
    "failing ranks": (("-N 1", "-n 2", "-c 2"), "srun ./record fail", 2),
    "GPUs of the node": ((*FOUR_RANKS, "--gpus-per-node=2"), "mkdir -p in; cd in\nsrun --mpi=pmi2 ../record", 4),
    "one task, several GPUs": (("-n 1", "--gres=gpu:2"), "./record", 1),
    "whole node": (("--exclusive", "--gres=gpu:1"), "./record", 1),
    "launch in another file": (("-n 2",), "./steps", 2),
    "no variables": (("-n 1", "--export=NONE"), "export MINE=1\nsrun ./record", 1),
    "mpirun on some slots": (FOUR_RANKS, "module load openmpi\nmpirun -np 2 record", 2),
}
ON_LSF = {
    "blaunch": (("-n 2", "-R span[ptile=1]", "-gpu num=2"), "blaunch ./record a", 2),
    "jsrun": (("-nnodes 2",), "jsrun -n 4 -r 2 -g 1 ./record 'a b'", 4),
    "no span": (("-n 4", "-gpu num=1"), "./record fail", 1),
}
ON_PBS = {
    "in the home folder": (("-l select=1:ncpus=4",), "$PBS_O_WORKDIR/record $NCPUS $(umask)", 1),
    "in the submission folder": (("-l select=1:ncpus=4:ompthreads=2", "-v MINE=1"), "cd $PBS_O_WORKDIR\n./record", 1),
    "totals": (("-l ncpus=2,mem=1gb", "-j oe", "-o log"), "cd $PBS_O_WORKDIR\n./record fail", 1),
    "chunks anywhere": (("-l select=2:ncpus=2:mpiprocs=2",), "pbsdsh -- $PBS_O_WORKDIR/record a", 4),
    "nodes and ppn": (("-l nodes=2:ppn=2",), "pbsdsh -- $PBS_O_WORKDIR/record $(cat $PBS_NODEFILE)", 4),
    "array": (("-J 1-5:2",), "cd $PBS_O_WORKDIR\n./record $PBS_ARRAY_INDEX ${PBS_JOBID#*[}", 3),
    "mpirun": (
        ("-l select=1:ncpus=4:mpiprocs=2:ompthreads=2",),
        "cd $PBS_O_WORKDIR\nmpirun -np 2 ./record",
        2,
    ),
}


def run(cluster, script):
    """The job's status, and what each rank has seen."""
    cluster.program("module", "#!/bin/sh\n")
    for name, text in {"record": RECORD, "steps": "#!/bin/sh\nsrun ./record\n"}.items():
        (cluster.folder / name).write_text(text)
        (cluster.folder / name).chmod(0o755)
    cluster.env["OMP_NUM_THREADS"] = "3"
    finished = cluster.run(script)
    return finished.status, printed(finished.log, "seen")


@pytest.mark.parametrize("shape", ON_SLURM)
def test_on_slurm(slurm, shape):
    directives, body, ranks = ON_SLURM[shape]
    script = sbatch(*directives, body=body)
    slurm.alone()
    before = run(slurm, script)
    assert len(before[1]) == ranks
    assert run(slurm, render(imported(script))) == before


@pytest.mark.parametrize("shape", ON_LSF)
def test_on_the_lsf_stand_in(lsf, shape):
    directives, body, ranks = ON_LSF[shape]
    script = bsub(*directives, body=body)
    lsf.configure(csm="jsrun" in body)
    before = run(lsf, script)
    assert len(before[1]) == ranks
    assert run(lsf, render(imported(script), "lsf")) == before


@pytest.mark.parametrize("shape", ON_PBS)
def test_on_the_pbs_stand_in(pbs, shape):
    directives, body, ranks = ON_PBS[shape]
    script = qsub(*directives, body=body)
    before = run(pbs, script)
    assert len(before[1]) == ranks
    assert run(pbs, render(imported(script), "pbs")) == before


def test_a_program_in_the_folder_is_found_on_the_other_scheduler_too(slurm):
    script = bsub("-n 2", "-R span[ptile=1]", body="module load openmpi\nmpirun record 'a b'")
    status, ranks = run(slurm, render(imported(script)))
    assert (status, [words[3:5] for words in ranks]) == (0, [["[a", "b]"]] * 2)
