"""Jobs that would run wrongly are refused, and what has no effect earns a note."""

import pytest

from tests.support import notes, planned, refusal, write_profile


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({"nodes": 2}, "needs a `launcher`"),
        ({"tasks": 4}, "`launcher: torchrun` for PyTorch"),
        ({"nodes": 2, "gpus": 3, "launcher": "mpi"}, "Write 2 or 4"),
        ({"gpus": 8, "gpus_per_node": 4}, "Add `nodes: 2`"),
        ({"tasks": 4, "cpus_per_task": 4, "cpus_per_node": 8, "launcher": "mpi"}, "do not fit in 8"),
        ({"memory": "4GB/gpu"}, "asks for none"),
        ({"gpu": {"model": "a100"}}, "asks for no GPU"),
        ({"script": "y"}, "both `command` and `script`"),
        ({"gpus": 1, "env": {"CUDA_VISIBLE_DEVICES": "0"}}, "another job's GPUs"),
        ({"gpus": 1, "tasks": 2, "launcher": "mpi", "gpu": {"mode": "exclusive_process"}}, "Add `gpu.mps: true`"),
        ({"launcher": "blaunch"}, "Slurm has no blaunch"),
        ({"launcher_args": "-v"}, "no launcher to take them"),
        ({"launcher": "srun", "launcher_args": "-n8"}, "no longer match the header"),
        ({"launcher": "srun", "launcher_args": "--gpus-per-task=1"}, "no longer match the header"),
        ({"launcher": "openmpi", "launcher_args": "-x CUDA_VISIBLE_DEVICES"}, "first host's GPUs"),
        ({"launcher": "mpi", "command": "mpirun ./a"}, "every rank would start its own `mpirun`"),
        ({"env": {"LOG": "rank-$HPCGEN_RANK.log"}}, "before there are ranks"),
        ({"setup": "for a in b; do"}, "bash cannot read this"),
        ({"setup": "}\nevil() {"}, "bash cannot read this"),
        ({"setup": "cat <<END\nnever closed"}, "bash cannot read this"),
        ({"command": None, "strict": False, "script": "jsrun -n 6 ./a\ndate"}, "Slurm has no jsrun"),
        ({"command": ["/opt/lsf/bin/blaunch", "./a"]}, "Slurm has no blaunch"),
        ({"cleanup": "for a in b; do timeout 5 blaunch $a true; done"}, "Slurm has no blaunch"),
        ({"after": "west:12"}, "on the cluster west"),
        ({"after": "12_3"}, "one element of an array"),
        ({"command": None, "script": "launch ./a < input"}, "no standard input"),
        ({"env": {"CACHE": "/tmp/$SLURM_PROCID"}}, "before there are ranks"),
        ({"launcher": "mpi", "setup": 'OUT="out.$HPCGEN_RANK"'}, "before there are ranks"),
        ({"command": None, "script": 'launch ./a "out.${HPCGEN_RANK}"'}, "expands $HPCGEN_RANK once"),
        ({"command": None, "script": "launch --nodes 1 -n 2 ./a"}, "`launch` has no option -n"),
        ({"cleanup": "launch rm -r /scratch/a"}, "`launch` exists only in a job with a `script`"),
        ({"command": 'python train.py --out $(date +%F) "it\'s"\n  --lr 1'}, "`--lr` starts a line"),
        ({"setup": 'nodes="$(jsrun hostname)"'}, "Slurm has no jsrun"),
        ({"command": None, "script": "launch ./a $((HPCGEN_RANK + 1))"}, "expands $HPCGEN_RANK once"),
        ({"command": None, "script": "launch ./a >out.$HPCGEN_RANK"}, "expands $HPCGEN_RANK once"),
        ({"command": None, "script": "cat a |\n  launch ./b"}, "no standard input"),
        ({"launcher": "mpi", "setup": "export A=1 B=$HPCGEN_RANK"}, "before there are ranks"),
        ({"command": "python train.py\n  --lr 1"}, "`--lr` starts a line"),
        ({"command": ["cd a", "python b.py"]}, "taken for one program's name"),
        ({"command": "# nothing"}, "only a comment"),
        ({"launcher": "openmpi", "launcher_args": ["--bind-to core"]}, "passed as one word"),
        ({"modules": "module load cuda"}, "names, not a command"),
        ({"venv": ".venv/bin/activate"}, "the environment's folder"),
        ({"conda": "conda activate a"}, "not a command"),
        ({"container": {"runtime": "docker", "image": "a.sif"}}, "cannot run a SIF"),
        ({"gpus": 2, "setup": "export CUDA_VISIBLE_DEVICES=0,1"}, "another job's GPUs"),
        ({"launcher": "mpi", "command": "cd a && srun ./b"}, "its own `srun`"),
        ({"launcher": "torchrun", "command": "python -m torch.distributed.run a.py"}, "every rank would start"),
        ({"launcher": "mpi", "command": None, "script": "launch --nodes 1 mpirun ./a"}, "its own `mpirun`"),
        ({"launcher": "srun", "launcher_args": "--gres=gpu:1"}, "no longer match the header"),
        ({"nodes": 2, "launcher": "torch", "env": {"MASTER_ADDR": "localhost"}}, "wait for itself"),
        ({"after": ""}, "would not wait"),
        ({"output": "/usr"}, "Write `/usr/`"),
        ({"slurm": {"profile": "a"}}, "belongs at the top"),
        ({"output": "$HOME/log"}, "would not expand `$HOME`"),
    ],
)
def test_refused(job, expected):
    assert expected in refusal({"command": "x"} | job)


@pytest.mark.parametrize(
    ("job", "profile", "expected"),
    [
        ({"gpus": 1, "gpu": {"mode": "exclusive_process"}}, "slurm", "gpu.mode: ignored"),
        ({"gpus": 2, "gpu": {"nvlink": True}}, "slurm", "gpu.nvlink: ignored"),
        ({"command": "python a.py \u2013epochs 3"}, "lsf", "the en dash is an ordinary letter"),
        ({"command": "python\u00a0a.py"}, "lsf", "the no-break space is an ordinary letter"),
        ({"sweep": {"lr": [1, 2]}, "command": ["./a", "$lr"]}, "slurm", "in a list, $lr stays as typed"),
        ({"sweep": {"lr": [1, 2]}, "command": "./a {{ lr }}"}, "slurm", "The sweep's value is $lr"),
        ({"command": "./a &"}, "slurm", "the job ends at once"),
        ({"gpus": 2, "command": "CUDA_VISIBLE_DEVICES=0,1 ./a"}, "slurm", "another job's GPUs"),
        ({"gpus": 4, "command": "mpirun -np 4 ./a"}, "slurm", "with `launcher: mpi`"),
        ({"launcher": "torchrun", "command": "train.py"}, "slurm", "Write `python train.py`"),
        ({"setup": "set -a; . .env; set +a\nOUT=a"}, "slurm", "no longer reach the program"),
        ({"command": None, "script": "#!/bin/bash\n\n#SBATCH -t 10\n./a"}, "slurm", "only comments here"),
        ({"command": None, "script": "#!/usr/bin/env python\npass"}, "slurm", "Name the interpreter"),
        ({"sweep": {"nodes": [1, 2]}}, "slurm", "--vary nodes="),
        ({"sweep": {"seed": "1-10"}}, "slurm", "not a range"),
        ({"mail": {"to": "$USER@example.org"}}, "slurm", "mail.to: this key expands no variable"),
        ({"cpus_per_task": 8, "lsf": {"directives": ["-R span[ptile=2]"]}}, "lsf", "runs on one host"),
        ({"setup": "nodes=$(jsrun hostname || hostname)"}, "slurm", "Slurm has no jsrun"),
        ({"launcher": "mpi", "setup": '[ -z "$PMI_RANK" ] || A=$PMI_RANK'}, "slurm", "before there are ranks"),
        ({"qos": "high"}, "lsf", "LSF has no QOS"),
        ({"command": "echo $SLURM_JOB_ID"}, "lsf", "$HPCGEN_JOB_ID is set everywhere"),
        ({"setup": "cd ${LS_SUBCWD}"}, "slurm", "$LS_SUBCWD is not set on Slurm"),
        ({"env": {"A": "$(date)"}}, "slurm", "assign the variable in `setup`"),
        ({"output": "no-such-folder/x.out"}, "lsf", "no-such-folder does not exist"),
        ({"gpus": 4, "tasks": 3, "launcher": "mpi"}, "slurm", "leave 1 of each node's 4 GPUs idle"),
        ({"lsf": {"directives": ["-sla ml"]}}, "slurm", "`-sla ml` is left behind on Slurm"),
        ({"command": None, "script": "./a", "launcher": "mpi"}, "slurm", "never calls `launch`"),
        ({"command": None, "script": "launch a &\nlaunch b &\nwait", "gpus": 1}, "slurm", "get the same GPUs"),
    ],
)
def test_noted(job, profile, expected):
    assert expected in notes({"command": "x"} | job, profile)


@pytest.mark.parametrize(
    "job",
    [
        {"command": "echo $SLURM_JOB_ID", "gpus": 4},
        {"lsf": {"directives": ["-sla ml"]}, "slurm": {"directives": []}},
        {"command": None, "script": "launch a 2>&1 && launch b &>log", "gpus": 1},
        {"command": None, "script": "cat <<-'END'\nlaunch a < b\nexec c\n\tEND", "shell": "sh", "cleanup": "d"},
        {"command": None, "script": "a=$((1 << b))\nlaunch a", "launcher": "mpi"},
        {"command": None, "script": "retry launch ./a", "launcher": "mpi"},
        {"command": None, "script": "launch --tasks=1 -- bash -c './a -n $HPCGEN_RANK'"},
        {"command": None, "script": 'for RANK in 4 8; do launch ./lora "$RANK"; done'},
        {"sweep": {"RANK": [4, 8]}, "env": {"OUT": "lora-$RANK"}, "command": "./a ${RANK}"},
        {"launcher": "mpi", "setup": "readonly DATA=a\nlog() {\n  A=$HPCGEN_RANK\n}"},
        {"command": "ARGS=(\n  --lr 1\n)\n./a \\\n  --b", "setup": "set -a; . .env; set +a"},
        {"command": "torchrun train.py", "gpus": 2},
        {"command": None, "script": "2>/dev/null launch ./a", "launcher": "mpi"},
        {"setup": 'echo "Inputs ready.\nlaunch follows." # not $LSB_JOBID'},
        {"setup": "case $1 in\n-h) a ;;\njsrun) b ;;\nesac\nfor launch in a b; do c; done"},
        {"command": "./a $(mpirun --version)", "launcher": "mpi"},
        {"command": None, "script": "(cd a; exec ./b)\n$(which apptainer) exec c ./d", "cleanup": "e"},
        {"command": None, "script": "$(which accelerate) launch a.py < b"},
        {"command": None, "script": "a=$(launch ./b $(<cfg) $((1 << 4)))", "launcher": "mpi"},
        {"launcher": "mpi", "gpus": 2, "slurm": {"directives": ["--gpu-bind=none"]}},
        {"command": None, "script": "[[ -f a &&\n  -f b ]] && ./c"},
        {"command": None, "script": "cat <<A <<'B-2'\na\nA\n--b\nB-2"},
        {"command": None, "script": "launch bash -c '\nout=$HPCGEN_RANK\n./a < b\n'", "launcher": "mpi"},
        {"command": None, "script": 'launch bash -c "./a < $(ls)" --rank ${RANK:-8}', "launcher": "mpi"},
        {"command": None, "script": "while read -r x; do launch a $x; done <list"},
    ],
)
def test_a_sound_job_earns_no_note(job):
    assert notes({"command": "x"} | job) == ""


@pytest.mark.parametrize(
    ("job", "ranks", "cpus_per_rank", "cpus_per_node"),
    [
        ({"gpus": 4}, 1, 1, 1),
        ({"gpus": 4, "launcher": "mpi"}, 4, 1, 4),
        ({"gpus": 4, "launcher": "mpi", "cpus_per_node": 30}, 4, 7, 30),
        ({"gpus": 4, "launcher": "mpi", "tasks": 8, "cpus_per_task": 2}, 8, 2, 16),
        ({"launcher": "mpi", "cpus_per_node": 16, "cpus_per_task": 4}, 4, 4, 16),
        ({"cpus_per_node": 16}, 1, 16, 16),
    ],
)
def test_counts_that_are_left_out(job, ranks, cpus_per_rank, cpus_per_node):
    plan = planned({"command": "x"} | job).plan
    assert (plan.ranks_per_node, plan.cpus_per_rank, plan.request.cpus_per_node) == (
        ranks,
        cpus_per_rank,
        cpus_per_node,
    )


def test_a_sites_default_gives_way_to_the_jobs_shape(tmp_path):
    profile = write_profile(tmp_path, "extends: slurm\ndefaults: {memory: 4GB/gpu, cpus_per_task: 16}")
    request = planned({"cpus_per_node": 8, "command": "x"}, profile).plan.request
    assert (request.cpus_per_node, request.memory) == (8, None)


def test_force_overrules_a_suspicion():
    job = {"gpus": 1, "setup": "CUDA_VISIBLE_DEVICES=0", "command": "x"}
    assert "use --force" in refusal(job)
    assert "(forced)" in notes(job, force=True)


@pytest.mark.parametrize(
    "script", ["if command -v jsrun; then jsrun ./a; else ./a; fi", 'jsrun() { "$@"; }; jsrun ./a', "echo jsrun ./a"]
)
def test_another_schedulers_launcher_may_be_named_where_it_is_not_needed(script):
    assert planned({"script": script}).plan.job.script == script
