"""Each finding, on a script that has the fault and on its nearest neighbour that has not."""

import re

import pytest

from hpcgen.codes import CODES
from tests.scripts.helpers import bsub, codes, findings, qsub, sbatch
from tests.support import ROOT, write_profile

ONE_HOST = '-R "span[hosts=1]"'
TWO_NODES = ("-N 2", "--ntasks-per-node=1", "--gres=gpu:4")
FOUR_RANKS = ("-N 1", "--ntasks-per-node=4", "--gres=gpu:4")
GPU_EACH = ("-N 1", "--ntasks-per-node=4", "--gpus-per-task=1")
TWO_HOSTS = ("-n 2", "-R span[ptile=1]")
C10D = "--rdzv_backend c10d --rdzv_endpoint $head:29500"
CHUNK = "-l select=1:mem=1gb"
TWO_CHUNKS = ("-l select=2:ncpus=4:mpiprocs=4:ompthreads=1:ngpus=4:mem=1gb", "-l place=scatter")

# The code, the severity, the line and the script.
FAULTS = [
    ("dead-directive", "error", 4, qsub("-N a", body="true\n#PBS -q gpu")),
    ("spaced-directive", "note", 3, qsub("-N a", body="# PBS -q gpu\ntrue")),
    ("misspelt-directive", "error", 3, qsub("-N a", body="#pbs -q gpu\ntrue")),
    ("no-shebang", "note", 1, "#PBS -N a\ntrue\n"),
    ("trailing-comment", "error", 2, qsub("-N a # the name")),
    ("bad-directive", "error", 3, qsub("-N a", body="#PBS_O_WORKDIR is where we start\ntrue")),
    ("bad-directive", "error", 2, qsub("-I")),
    ("bad-directive", "error", 2, qsub("-l walltime")),
    ("bad-directive", "note", 2, qsub("-W block=true")),
    ("bad-directive", "error", 3, qsub(CHUNK, "-t 1-3")),
    ("unknown-option", "note", 2, qsub("-l waltime=1:00:00")),
    ("unknown-option", "note", 2, qsub(f"{CHUNK}:gpus=1")),
    ("unexpanded", "error", 3, qsub(CHUNK, "-o $PBS_JOBID.log")),
    ("repeated", "note", 3, qsub("-l walltime=1:00:00", "-l walltime=2:00:00")),
    ("repeated", "note", 2, qsub("-v A=1", "-v B=2")),
    ("conflict", "error", 3, qsub(CHUNK, "-l mem=4gb")),
    ("conflict", "note", 2, qsub("-o a.log", "-k oe")),
    ("gpu-options", "error", 3, qsub("-l nodes=1:ppn=2", "-l ngpus=2")),
    ("foreign-variable", "note", 4, qsub(CHUNK, "-J 1-3", body="echo $PBS_ARRAYID")),
    ("cut-argument", "error", 3, qsub(CHUNK, body="pbs_tmrsh n2 bash -c 'cd /a\nmake'")),
    ("cut-argument", "error", 5, qsub(CHUNK, body="text='cd /a\nmake'\npbs_tmrsh n2 bash -c \"$text\"")),
    ("one-host", "note", 2, qsub("-l select=2:ncpus=4:mem=1gb", body="mpiexec hostname")),
    ("lost-status", "note", 4, qsub(*TWO_CHUNKS, body="pbsdsh -- /bin/work")),
    ("task-count", "note", 3, qsub("-l nodes=2:ppn=4", body="pbsdsh mkdir /tmp/a")),
    ("idle-nodes", "note", 5, qsub(*TWO_CHUNKS, body="module load openmpi\nmpirun -n 8 /bin/select_gpu")),
    ("unassigned-gpus", "note", 4, qsub(*TWO_CHUNKS, body="ssh n2 /bin/work")),
    ("forwarded-gpus", "note", 3, qsub(f"{CHUNK}:ngpus=1", "-V")),
    ("fixed-gpus", "note", 3, qsub(CHUNK, body="work --on ${CUDA_VISIBLE_DEVICES:-0}")),
    ("gpu-uuid", "note", 3, qsub(CHUNK, body="work --device cuda:$CUDA_VISIBLE_DEVICES")),
    ("gpu-from-rank", "error", 3, qsub(CHUNK, body="export CUDA_VISIBLE_DEVICES=$PALS_LOCAL_RANKID")),
    ("early-rank", "error", 4, qsub(*TWO_CHUNKS, body="mpiexec -n 2 --ppn 1 /bin/work $PALS_RANKID")),
    ("start-folder", "note", 3, qsub(CHUNK, body="python train.py\ncd $PBS_O_WORKDIR")),
    ("start-folder", "note", 4, qsub(CHUNK, body="cd $PBS_O_WORKDIR\npbs_tmrsh n2 ./work")),
    ("private-files", "note", 2, qsub("-W group_list=lab")),
    ("thread-count", "note", 2, qsub(f"{CHUNK}:ncpus=8:mpiprocs=4", body="mpiexec /bin/work")),
    ("short-time", "note", 2, qsub("-l walltime=90")),
    ("bad-value", "error", 2, qsub("-l walltime=0")),
    ("unreserved-memory", "error", 2, qsub("-l select=1:mem=64")),
    ("unreserved-memory", "note", 2, qsub("-l select=1:ncpus=2")),
    ("shared-log", "note", 2, qsub("-o a.log")),
    ("shared-log", "note", 2, qsub("-o a.log", "-J 1-3")),
    ("shared-log", "error", 3, qsub("-o a.log", "-e a.log")),
    ("log-folder", "note", 2, qsub("-o nowhere/")),
    ("array-dependency", "note", 2, qsub("-W depend=afterok:7[].head")),
    ("array-dependency", "note", 3, qsub("-J 1-3", body="qsub -W depend=afterok:$PBS_ARRAY_ID /a/next")),
    ("untrapped-signal", "note", 3, qsub(CHUNK, body="trap save USR1")),
    ("untrapped-signal", "error", 4, qsub(CHUNK, body="trap save USR1\nqsig -s USR1 $PBS_JOBID")),
    ("untrapped-signal", "note", 3, qsub(CHUNK, body="trap save TERM")),
    ("untrapped-signal", "note", 4, qsub(*TWO_CHUNKS, body="trap save TERM EXIT\nmpiexec hostname")),
    ("not-a-script", "error", None, b"\x7fELF\x02\x01\x00\x00"),
    ("not-a-script", "error", None, " \n"),
    ("not-a-script", "error", None, sbatch("-t 5").encode("utf-16")),
    ("no-directives", "note", None, "#!/bin/bash\necho hello\n"),
    ("no-directives", "note", None, "#!/bin/bash\n#COBALT -n 1\n./program\n"),
    ("no-directives", "note", None, "#!/bin/bash\nbsub <<END\n#BSUB -n $1\n./program\nEND\n"),
    ("template", "error", 2, sbatch("--time={{walltime}}")),
    ("template", "error", 2, sbatch("--account=<your project>")),
    ("template", "error", 2, bsub("-nnodes @NODES@")),
    ("template", "note", 2, bsub("-J {name}")),
    ("heterogeneous", "note", None, sbatch("-N 1", "hetjob", "-N 3")),
    ("encoding", "error", 1, sbatch("-t 5").replace("\n", "\r\n")),
    ("encoding", "error", 1, "\ufeff" + bsub("-W 5")),
    ("no-shebang", "error", 1, "\n" + sbatch("-t 5")),
    ("no-shebang", "note", 1, "#BSUB -W 5\n./program\n"),
    ("dead-directive", "error", 3, "#!/bin/bash\nset -e\n#SBATCH -t 5\n./program\n"),
    ("dead-directive", "error", 3, sbatch("-t 5", body="./program").replace("./", "  #SBATCH -c 2\n./")),
    ("misspelt-directive", "error", 3, bsub("-W 5", body="#BUSB -gpu num=1\n./program")),
    ("misspelt-directive", "error", 3, sbatch("-t 5", body="#sbatch --mem=4G\n./program")),
    ("misspelt-directive", "error", 3, sbatch("-t 5", body="#SBTCH --mem=4G\n./program")),
    ("misspelt-directive", "error", 3, sbatch("-t 5", body="SBATCH --mem=4G\n./program")),
    ("spaced-directive", "note", 3, sbatch("-t 5", body="# SBATCH --mem=4G\n./program")),
    ("spaced-directive", "note", 3, bsub("-W 5", body="# BSUB -q long\n./program")),
    ("nested-directive", "error", 4, bsub("-W 5", body="cat > next <<END\n#BSUB -q long\nEND")),
    ("foreign-directive", "note", 4, sbatch("-t 5", "-c 1", body="#BSUB -J other\n./program")),
    ("bad-directive", "error", 2, sbatch("--job-name=my job")),
    ("bad-directive", "error", 2, sbatch("-output=log")),
    ("bad-directive", "error", 2, sbatch("\u2013time=5")),
    ("bad-directive", "error", 2, sbatch("--time\u00a05")),
    ("bad-directive", "error", 2, bsub("-R \u201cspan[hosts=1]\u201d")),
    ("bad-directive", "error", 2, sbatch("--gpu=1")),
    ("bad-directive", "error", 2, bsub("-J my job")),
    ("bad-directive", "error", 2, bsub("-P " + "p" * 512)),
    ("unknown-option", "error", 2, sbatch("--cpu-per-task=4")),
    ("unknown-option", "error", 2, sbatch("--job_name=x")),
    ("unknown-option", "note", 2, sbatch("--image=pytorch")),
    ("unknown-option", "error", 2, bsub("-gpus num=1")),
    ("unexpanded", "error", 2, sbatch("--output=$HOME/log")),
    ("unexpanded", "error", 2, sbatch("--nodes=${N}")),
    ("unexpanded", "error", 2, bsub("-o ~/log")),
    ("bad-value", "error", 2, bsub("-W 01:00:00")),
    ("bad-value", "error", 2, bsub("-W 01:abc:00")),
    ("bad-value", "error", 2, bsub('-J "a[0-3]"')),
    ("bad-value", "error", 2, bsub("-gpu num=1,mode=shared")),
    ("bad-value", "error", 2, bsub("-gpu num=1:mig=4/3")),
    ("bad-value", "error", 2, bsub('-R "rusage[mem=4GiB]"')),
    ("bad-value", "error", 2, bsub('-R "rusag[mem=4GB]"')),
    ("bad-value", "error", 2, sbatch("--mem=1.5G")),
    ("bad-value", "error", 2, sbatch("--dependency=afterok:prepare")),
    ("conflict", "error", 3, sbatch("--mem=4G", "--mem-per-cpu=1G")),
    ("conflict", "error", 4, sbatch("--gres=gpu:1", "-c 4", "--cpus-per-gpu=4")),
    ("conflict", "note", 2, bsub("-wa URG")),
    ("repeated", "note", 2, sbatch("--nodes=4", "-N 1")),
    ("repeated", "note", 3, bsub("-W 5", "-W 10")),
    ("short-time", "note", 2, sbatch("--time=02:00")),
    ("job-group", "error", 2, bsub("-g 1")),
    ("gpu-options", "error", 2, bsub("-gpu num=1:mode=exclusive_process:j_exclusive=no")),
    ("gpu-options", "error", 2, bsub("-gpu gvendor=amd:mps=per_gpu")),
    ("gpu-options", "error", 2, bsub("-gpu gvendor=amd:mode=exclusive_process")),
    ("gpu-options", "error", 2, bsub("-gpu glink=yes:nvlink=yes")),
    ("gpu-options", "error", 2, bsub("-gpu gpack=yes:mode=exclusive_process")),
    ("gpu-options", "error", 2, bsub("-gpu block=yes:aff=yes")),
    ("gpu-options", "error", 3, bsub("-gpu num=1", "-R rusage[ngpus_excl_p=1]")),
    ("no-span", "error", 2, bsub("-n 8")),
    ("no-span", "note", 2, bsub("-n 8", body="mpirun ./program")),
    ("unreserved-memory", "note", 2, bsub("-M 64GB")),
    ("task-count", "error", 3, sbatch("-N 2", "-n 6", "--ntasks-per-node=4", body="srun ./program")),
    ("task-count", "error", 3, sbatch("-N 2", "-n 1", body="srun ./program")),
    ("task-count", "error", 4, bsub("-n 4", ONE_HOST, body="mpirun -np 8 ./program")),
    ("task-count", "error", 5, sbatch("-N 1", "-n 4", body="n=8\nsrun -n $n ./program")),
    ("task-count", "note", 3, bsub("-n 6", "-R span[ptile=4]", body="mpirun ./program")),
    ("idle-nodes", "note", 2, sbatch(*TWO_NODES, body="python train.py")),
    ("idle-nodes", "note", 2, sbatch(*TWO_NODES, body="echo $SLURM_NODELIST\naccelerate launch --config_file c a.py")),
    *(
        ("rendezvous", "error", 5, sbatch(*TWO_NODES, body=body))
        for body in (
            f"torchrun --nnodes 2 {C10D} a.py",
            "time python -u -m torch.distributed.launch --nnodes=$SLURM_NNODES a.py | tee log",
            "apptainer exec --nv a.sif accelerate launch --num_machines 2 a.py",
            "srun hostname; A='--nnodes 2:4'; RUN=\"torchrun $A\"; $RUN a.py",
            'A=(--num_nodes 2); deepspeed "${A[@]}" a.py',
            "f() { torchrun --nnodes 2 a.py; }; f",
            f"srun -n 1 torchrun --nnodes $SLURM_NNODES {C10D} a.py",
            f"srun torchrun --nnodes 4 {C10D} a.py",
            f"srun --ntasks-per-node 1 -n 2 torchrun --nnodes 3 {C10D} a.py",
            "srun torchrun --nnodes 2 --master_addr $head a.py",
            "srun accelerate launch --num_machines 2 --machine_rank 0 a.py",
            "H=localhost; srun torchrun --nnodes 2 --rdzv-backend=c10d --rdzv-endpoint=$H:1 a.py",
        )
    ),
    ("rendezvous", "error", 4, bsub(*TWO_HOSTS, body=f"torchrun --nnodes=2 {C10D} a.py")),
    ("rendezvous", "error", 3, bsub("-nnodes 2", body=f"jsrun -n 1 torchrun --nnodes=2 {C10D} a.py")),
    ("rendezvous", "note", 3, sbatch("-N 4", body="srun torchrun --standalone --nproc_per_node 4 a.py")),
    ("rendezvous", "note", 3, sbatch("-N 4", body=f"srun torchrun {C10D} a.py")),
    ("rendezvous", "error", 4, sbatch("-N 4", body="srun --overlap nvidia-smi dmon &\ntorchrun --nnodes 4 a.py")),
    ("idle-nodes", "note", 2, sbatch("-N 2", body="source ~/env/bin/activate\npython train.py --num_nodes 2")),
    ("idle-nodes", "note", 2, sbatch("-N 2", body="source /opt/etc/profile.d/conda.sh\npython train.py")),
    ("rendezvous", "note", 3, sbatch("-N 1", body="torchrun --nnodes 2 --node_rank $1 a.py")),
    ("rendezvous", "note", 5, sbatch(*TWO_NODES, body="export MASTER_ADDR=127.0.0.1\nsrun python a.py")),
    ("hidden-gpus", "note", 5, sbatch(*GPU_EACH, body="srun python a.py --distributed")),
    ("hidden-gpus", "note", 5, sbatch(*GPU_EACH, body="srun bash -c 'LOCAL_RANK=$SLURM_LOCALID python a.py'")),
    ("hidden-gpus", "note", 5, sbatch(*FOUR_RANKS, body="srun --gpu-bind=single:1 python a.py --trainer.devices=4")),
    *(
        ("hidden-gpus", "note", 5, sbatch(*GPU_EACH, body=body))
        for body in (
            "srun bash -c 'python fit.py --device cuda:$SLURM_LOCALID'",
            "srun bash -c 'python fit.py --gpu $SLURM_LOCALID'",
            "export SLURM_GPU_BIND=none; srun --gpu-bind=single:1 python a.py --distributed",
            "export SLURM_GPU_BIND=none; unset SLURM_GPU_BIND; srun python a.py --distributed",
            "SLURM_GPU_BIND=none srun hostname; srun python a.py --distributed",
        )
    ),
    ("hidden-gpus", "note", 5, sbatch(*FOUR_RANKS, body="export SLURM_GPU_BIND=single:1; srun ./a --distributed")),
    ("gpu-from-rank", "error", 5, sbatch(*GPU_EACH, body="srun sh -c 'CUDA_VISIBLE_DEVICES=$SLURM_LOCALID ./a'")),
    ("hidden-gpus", "error", 5, sbatch(*TWO_NODES, body="srun --gpus-per-task=1 torchrun --nproc_per_node 4 a.py")),
    *(
        ("no-wait", "error", 3, sbatch("-n 2", body=body))
        for body in (
            "srun -n 1 ./a $(date) | tee log &",
            "for i in 1 2; do srun -n 1 ./a $i &\n  sleep 1\ndone\necho started",
            "run() { srun -n 1 ./a &\n}\nrun\nwait\nrun",
            "run() { srun -n 1 ./a; }; run &\nrun_too() { wait; }",
            "(cd a; srun ./a; echo done) >log &\nexit 0",
            "for i in 1 2; do wait; srun ./a & done",
            "(srun a &); (srun b &); wait",
            "run() { srun a & }; (cd b; run); wait",
            "srun a & srun b & wait | tee log",
            "srun a & srun b & (wait)",
            "srun a & srun b & exit 0; wait",
            "srun a & disown; wait",
            "finish() { wait; }; trap finish USR1; srun a &",
            "tidy() { rsync a b; }; trap tidy EXIT; srun a &",
            "mkfifo p; srun ./a >p & cat other",
            "ls | while read -r name; do srun -n 1 ./a & done\nwait",
        )
    ),
    *(("no-wait", "error", 3, bsub("-nnodes 1", body=f"{name} ./a &")) for name in ("mpirun", "jsrun", "blaunch h")),
    ("no-wait", "error", 3, bsub("-nnodes 1", body="jsrun --immediate -n 1 ./a")),
    ("no-wait", "error", 3, bsub("-nnodes 1", body="jsrun -n 1 -i ./a\nwait")),
    ("no-wait", "note", 3, sbatch("-n 2", body="(srun ./a 1 &); (srun ./a 2 &); wait; python merge.py")),
    ("no-wait", "note", 3, sbatch("-t 5", body="nohup python a.py >log &")),
    ("no-wait", "note", 3, sbatch("-n 2", body="srun -n 1 ./a 1 &\nsrun -n 1 ./a 2")),
    ("no-wait", "note", 3, sbatch("-n 2", body="srun -n 1 ./a 1 &\nsrun -n 1 ./a 2 &\nwait $!")),
    ("no-wait", "note", 3, sbatch("-n 2", body="for i in 1 2; do srun -n 1 ./a & sleep 1; done\npython merge.py")),
    ("exclusive-gpu", "error", 5, bsub("-n 4", ONE_HOST, "-gpu mode=exclusive_process", body="mpirun ./program")),
    ("shared-gpu", "note", 5, bsub("-n 16", "-R span[ptile=8]", "-gpu num=1", body="mpirun ./program")),
    ("unassigned-gpus", "note", 5, sbatch(*FOUR_RANKS, body="time srun ./program")),
    ("fixed-gpus", "error", 3, sbatch("--gres=gpu:2", body='export CUDA_VISIBLE_DEVICES="0,1"\n./program')),
    ("fixed-gpus", "error", 3, bsub("-gpu num=1", body="setenv CUDA_VISIBLE_DEVICES 2", shebang="#!/bin/csh")),
    ("fixed-gpus", "note", 3, sbatch("--exclusive", body="CUDA_VISIBLE_DEVICES=3 ./program")),
    ("gpu-from-rank", "error", 5, sbatch(*FOUR_RANKS, body="srun sh -c 'CUDA_VISIBLE_DEVICES=$SLURM_LOCALID ./a'")),
    (
        "gpu-from-rank",
        "error",
        6,
        sbatch(*FOUR_RANKS, body="cat >w <<E\nexport ROCR_VISIBLE_DEVICES=\\$((3 - SLURM_LOCALID))\nE\nsrun ./w"),
    ),
    ("forwarded-gpus", "error", 5, sbatch(*TWO_NODES, body="mpirun -x PATH -x CUDA_VISIBLE_DEVICES ./program")),
    ("early-rank", "error", 5, sbatch(*TWO_NODES, body="srun ./program --rank $SLURM_PROCID")),
    ("early-rank", "error", 5, sbatch(*TWO_NODES, body='srun bash -c "./program ${SLURM_NODEID}"')),
    ("early-rank", "error", 5, sbatch(*TWO_NODES, body='A="--rank $SLURM_PROCID"\nB="./a $A"\nsrun $B')),
    ("early-rank", "error", 5, sbatch(*TWO_NODES, body="export RANK=$SLURM_PROCID\nsrun ./program")),
    ("early-rank", "error", 6, sbatch(*TWO_NODES, body="cat >w <<E\n./a $SLURM_PROCID\nE\nsrun sh w")),
    ("nproc", "error", 3, sbatch("--gres=gpu:2", body="torchrun --nproc_per_node=4 train.py")),
    ("nproc", "error", 5, sbatch(*FOUR_RANKS, body="srun torchrun --nproc-per-node 4 train.py")),
    ("nproc", "note", 4, bsub("-gpu num=4", body="N=2\ntorchrun --nproc_per_node $N train.py")),
    ("nproc", "error", 3, sbatch("--gres=gpu:2", body="torchrun --nproc 4 train.py")),
    ("nproc", "error", 3, sbatch("--gres=gpu:2", body="deepspeed --num_gpus=4 train.py")),
    ("fixed-gpus", "error", 4, sbatch("--gres=gpu:2", body="G=2,3\nexport CUDA_VISIBLE_DEVICES=$G")),
    ("fixed-gpus", "error", 3, sbatch("--gres=gpu:2", body="for g in 0 1; do CUDA_VISIBLE_DEVICES=$g a & done; wait")),
    ("fixed-gpus", "error", 3, sbatch("--gres=gpu:2", body="export APPTAINERENV_CUDA_VISIBLE_DEVICES=$(seq -s, 0 1)")),
    ("fixed-gpus", "error", 3, sbatch("--gres=gpu:2", body="echo CUDA_VISIBLE_DEVICES=1 ./a >job")),
    ("fixed-gpus", "error", 2, sbatch("--export=ALL,CUDA_VISIBLE_DEVICES=2,A=1")),
    ("gpu-from-rank", "error", 5, sbatch(*FOUR_RANKS, body="srun sh -c 'r=$SLURM_LOCALID; HIP_VISIBLE_DEVICES=$r a'")),
    ("forwarded-gpus", "error", 5, sbatch(*TWO_NODES, body='X="-x CUDA_VISIBLE_DEVICES"\nmpirun $X ./program')),
    ("early-rank", "error", 6, sbatch(*TWO_NODES, body='A=(\n$SLURM_PROCID\n)\nA+=(b)\nsrun ./a "${A[@]}"')),
    ("task-count", "error", 5, sbatch(*TWO_NODES, body='RUN=(srun -N 3)\n"${RUN[@]}" ./a')),
    ("early-rank", "error", 5, sbatch(*TWO_NODES, body='A=(--rank $SLURM_PROCID)\nsrun ./program "${A[@]}"')),
    ("task-count", "error", 5, sbatch(*TWO_NODES, body="srun -N 3 ./program")),
    ("task-count", "note", 3, sbatch("-N 2", body="srun -n 8 ./program")),
    ("task-count", "note", 3, sbatch("-N 1", "-n 1", "--ntasks-per-node=4")),
    ("no-span", "note", 2, bsub("-n 8", "-m host1")),
    ("gpu-options", "note", 3, bsub("-gpu num=1", "-R rusage[ngpus_physical=1]")),
    ("bad-directive", "note", 2, bsub("-B me@example.org")),
    ("unexpanded", "note", 2, sbatch("--comment=$5")),
    ("untrapped-signal", "note", 2, sbatch("--signal=B:TERM@60", body="trap tidy EXIT\n./program &\nwait")),
    ("nccl-timeout", "note", 3, sbatch("-t 5", body="export NCCL_TIMEOUT=3600")),
    ("foreign-variable", "note", 3, sbatch("-t 5", body="./program $LSB_JOBINDEX")),
    ("log-folder", "note", 2, sbatch("-o no-such-logs/x.out")),
    ("log-folder", "note", 2, bsub("-o %J/x.out")),
    ("log-name", "error", 3, sbatch(f"-J {'n' * 250}", "-o %x-%j.out")),
    ("shared-log", "note", 3, bsub('-J "a[1-5]"', "-o a.%J")),
    ("shared-log", "note", 3, sbatch("-a 1-5", "-o a.%A")),
    ("untrapped-signal", "error", 2, sbatch("--signal=B:USR1@60")),
    ("untrapped-signal", "error", 2, bsub("-wa SIGUSR1", "-wt 5", body="trap save USR2\n./program")),
    ("untrapped-signal", "note", 2, sbatch("--signal=USR1@60")),
    ("untrapped-signal", "note", 2, sbatch("--signal=B:10@60", body="trap save USR1\n./program")),
]

SOUND = [
    sbatch("-t 5", body="##SBATCH --mem=4G\n# SBATCH lines are above\n#sbatch --array=1-3 job.sh\n./program"),
    sbatch("-t 5", body="cat > next <<'END'\n#SBATCH -t 10\nEND"),
    sbatch("-t 5", "--ignore-pbs", body="#PBS -N other\n./program"),
    sbatch('--job-name="my job"  # $NAME, ~ and {braces} in a comment', "--mail-user=me@example.org"),
    sbatch("--mail-type=END", "--mail-type=FAIL,ABORT", "-t 2-", "--mem=20Gb", "-a [1-5]", "-o a.%j"),
    bsub("-W 5", body="./program\n#BSUB -q long"),
    bsub("-n 4", "-R select[a]", '-R"span[hosts=1] rusage[mem=4,]"', "-gpu num=1::mode=shared", '-env "all, A=$B"'),
    bsub('-R "2*{select[a] span[ptile=1]} + 4*{select[b]}"'),
    bsub("-n 4", ONE_HOST, "-gpu mode=exclusive_process:mps=yes", body="mpirun ./program"),
    bsub("-n 4", ONE_HOST, "-gpu mode=exclusive_process", body="python threads.py"),
    bsub("-n 4", ONE_HOST, body="mpirun --oversubscribe -np 8 ./program"),
    bsub("-wa URG", '-wt "5"# minutes'),
    sbatch("--comment='a \u2013 b'", "-J \u201cx\u201d"),
    sbatch("-N 1", "--ntasks-per-node=4", "--gpus-per-task=1", body="srun ./program"),
    sbatch(*FOUR_RANKS, body="srun --gpu-bind=closest ./program"),
    sbatch(
        *FOUR_RANKS, body="srun bash -c 'g=(${CUDA_VISIBLE_DEVICES//,/ }); CUDA_VISIBLE_DEVICES=${g[SLURM_LOCALID]} a'"
    ),
    sbatch(*TWO_NODES, body="srun bash -c './program $SLURM_PROCID'"),
    sbatch(*TWO_NODES, body='A="--rank \\$SLURM_PROCID"\nsrun bash -c "./program $A"'),
    sbatch(*TWO_NODES, body="f() {\n  ./a $SLURM_PROCID\n}\nexport -f f\necho $SLURM_PROCID\nsrun bash -c f"),
    sbatch(*TWO_NODES, body="srun torchrun --nproc_per_node=4 train.py"),
    sbatch("--gres=gpu:1", body='# CUDA_VISIBLE_DEVICES=0\necho "CUDA_VISIBLE_DEVICES=0"\nCUDA_VISIBLE_DEVICES= ./a'),
    sbatch("-t 5", body="export INSTRUCTLAB_NCCL_TIMEOUT_MS=1\necho ${LSB_JOBID:-$SLURM_JOB_ID}"),
    sbatch("--signal=B:USR1@60", body="trap 'kill $!' SIGUSR1\n./program &\nwait"),
    sbatch("--signal=B:USR1@60", body="exec ./program"),
    sbatch("--signal=B:USR1@60", body="import signal", shebang="#!/usr/bin/env python3"),
    *(
        sbatch("--gres=gpu:1", body=wrapping.format("CUDA_VISIBLE_DEVICES=3 torchrun --nproc_per_node 4 a.py"))
        for wrapping in ("echo {} >&2", ": '\n{}\n'", ": <<X\n{}\nX", "<<X\n{}\nX", "./program\nexit 0\n{}")
    ),
    sbatch("--gres=gpu:1", body='if [ -z "$SLURM_JOB_ID" ]; then\n  export CUDA_VISIBLE_DEVICES=0\nfi'),
    sbatch(*TWO_NODES, body='if [ "$1" ]; then export RANK=$SLURM_PROCID; exec ./a; fi\nsrun bash "$0" rank'),
    sbatch("-N 1", "-n 4", body="srun ./program $SLURM_NODEID"),
    sbatch(*TWO_NODES, body='A=(\n  --fast\n)\nmkdir $SLURM_PROCID\nsrun ./program "${A[@]}"'),
    *(
        bsub("-n 4", ONE_HOST, "-gpu mode=exclusive_process", body=f"mpirun {words}")
        for words in ("--version", "-pernode ./a", "--map-by slot:PE=4 ./a", "--hostfile hosts ./a")
    ),
    *(
        sbatch(*TWO_NODES, body=body)
        for body in (
            f"srun torchrun --nnodes 2 --rdzv_conf is_host=$((($SLURM_JOB_ID)) && echo 0) {C10D} a.py",
            'RUN="torchrun --nnodes 2 --node_rank \\$SLURM_NODEID"\nsrun bash -c "$RUN a.py"',
            "srun torchrun --nnodes=2 $MORE a.py",
            "f() { torchrun --nnodes 2 a.py; }\nexport -f f\nsrun bash -c f",
            "srun -n 1 -w $other torchrun --nnodes 2 --node_rank 1 a.py &\ntorchrun --nnodes 2 --node_rank 0 a.py",
            "for h in $hosts; do ssh $h torchrun --nnodes 2 a.py & done\nwait",
            "deepspeed --hostfile hosts --num_nodes 2 a.py",
            "srun torchrun --standalone --nnodes 1 a.py",
            "srun bash -c 'torchrun --standalone a.py --seed $SLURM_NODEID'",
            f"export PET_NNODES=2; srun torchrun {C10D} a.py",
            "source env/bin/activate; source launch",
            "$LAUNCHER torchrun --nnodes 2 a.py",
            "srun python a.py --launcher torchrun --num_nodes 4",
        )
    ),
    bsub("-nnodes 1", body="jsrun --immediate -n 1 ./a\njswait all"),
    bsub("-nnodes 1", body="jsrun -n 1 ./a -i input"),
    sbatch(*GPU_EACH, body="export SLURM_GPU_BIND=none\nsrun bash -c './a --distributed --gpu $SLURM_LOCALID'"),
    sbatch(*GPU_EACH, body="SLURM_GPU_BIND=none srun bash -c './a --gpu $SLURM_LOCALID'"),
    sbatch("-N 1", body="torchrun --nnodes $SLURM_NNODES a.py"),
    sbatch(*GPU_EACH, body="srun --gpu-bind=none bash -c 'LOCAL_RANK=$SLURM_LOCALID python a.py'"),
    sbatch(*GPU_EACH, body="export LOCAL_RANK=0\nsrun python a.py --distributed"),
    sbatch(*GPU_EACH, body="export MASTER_ADDR=$HOSTNAME\nsrun python distributed.py --ddp=false"),
    *(
        sbatch("-n 2", body=body)
        for body in (
            "run() { srun -n 1 ./a & }\nfinish() { wait; }\nrun\nrun\nfinish",
            "for i in 1 2; do srun -n 1 ./a & pids+=($!); done\nfor pid in ${pids[@]}; do wait $pid; done",
            "ls | while read -r name; do srun -n 1 ./a & wait; done",
            "while read -r name; do srun -n 1 ./a & done < <(ls)\nwait",
            "{\n  srun ./a &\n} 2>&1 | tee log",
            "trap wait EXIT\nsrun ./a &",
            "finish(){ wait; }; trap finish EXIT\nsrun a &",
            "finish(){ wait; }; tidy() { finish; }; trap 'tidy; date' EXIT TERM\nsrun a & exit",
            "mkfifo p; srun ./a >p & cat p >result",
            'mkfifo "$p"; srun ./a >$p & cat <"$p" >result',
            "(srun a & echo ')'; wait) | tee log",
            "(srun a & case $1 in b) date ;; esac; wait)",
            "(srun a) & (srun b) & wait",
            "run() ( srun a & wait ); run",
            "srun a & (nvidia-smi -l 5 &); wait",
            "srun a & ./watch & disown; wait",
            "srun a & disown -h; wait",
            "srun a & test -f b || exit 1; wait",
            "srun ./a &\nuntil [[ -f finished ]]; do sleep 1; done",
            "srun ./a &\nsleep infinity",
            "while true; do srun ./a & sleep 5; done",
            "nvidia-smi -l 5 &\nsrun ./a\necho done &",
            "for h in a b; do srun -n 1 -w $h ray start --block & done\npython a.py",
            'if [ -z "$SLURM_JOB_ID" ]; then\n  ./a &\nfi',
        )
    ),
    bsub("-W 5", body="#bsub -n 4 ./a\n./program\n#bsub -q long program"),
]


@pytest.mark.parametrize(("code", "severity", "line", "script"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_fault_gets_its_finding_and_no_other(code, severity, line, script):
    assert [(found.code, found.severity, found.origin.line) for found in findings(script)] == [(code, severity, line)]


@pytest.mark.parametrize("script", SOUND, ids=range(len(SOUND)))
def test_a_sound_script_gets_none(script):
    assert findings(script) == []


@pytest.mark.parametrize(
    "level", ['a{0}="$a{1} $a{1}"; srun $a{0} &', "f{0}() {{ f{1}; f{1}; }}; f{0} &"], ids=["variables", "functions"]
)
def test_text_that_doubles_with_every_line_is_still_checked(level):
    body = "a0=x; f0() { ./a; }\n" + "\n".join(level.format(n + 1, n) for n in range(60))
    assert codes(sbatch("-t 5", body=body)) == ["no-wait"]


def test_a_time_with_seconds_gets_the_spelling_that_lsf_takes():
    assert findings(bsub("-W 01:00:01"))[0].remedy == "Write `1:01`."


def test_a_log_folder_may_be_next_to_the_script_or_under_the_working_folder(tmp_path):
    (tmp_path / "logs").mkdir()
    assert codes(sbatch(f"--chdir={tmp_path}", "-o logs/x")) == []
    assert codes(sbatch(f"--chdir={tmp_path}", "-o other/x")) == ["log-folder"]


SITE = """
    extends: {scheduler}
    require: [account]
    max_array_index: 100
    queues:
      gpu: {{max_walltime: 24h, node: quad}}
      long: {{max_walltime: 7d, node: quad}}
    node_types:
      quad: {{cpus: 32, gpus: 4, memory: 256GB}}
    {scheduler}: {settings}
"""


@pytest.mark.parametrize(
    ("script", "line", "words"),
    [
        (sbatch("-A a", "-p gpu", "-t 2-"), 4, "over the limit of 24h"),
        (sbatch("-A a", "-p gpu", "--gres=gpu:8"), 4, "8 GPUs per node is over"),
        (sbatch("-A a", "-p gpu", "-c 64"), 4, "64 CPUs per node is over"),
        (sbatch("-A a", "-p gpu", "-c 32", "--mem-per-cpu=16G"), 5, "512GB per node is over"),
        (sbatch("-A a", "-p gpus"), 3, "no queue named `gpus`"),
        (sbatch("-A a", "-p gpu", "-a 1-200"), 4, "index 200"),
        (sbatch("-p gpu"), None, "no account"),
        (bsub("-P a", "-q gpu", "-n 16", '-R "span[hosts=1] rusage[mem=32]"'), 5, "512GB per node is over"),
    ],
)
def test_a_site_adds_its_limits(tmp_path, script, line, words):
    on_lsf = "#BSUB" in script
    settings = "{memory_unit: GB, memory_scope: slot}" if on_lsf else "{}"
    site = write_profile(tmp_path, SITE.format(scheduler="lsf" if on_lsf else "slurm", settings=settings))
    assert codes(script) == []
    [found] = findings(script, site)
    assert (found.code, found.severity, found.origin.line) == ("site-limit", "error", line)
    assert words in found.message


def test_a_script_may_fit_any_of_its_queues(tmp_path):
    site = write_profile(tmp_path, SITE.format(scheduler="slurm", settings="{}"))
    assert codes(sbatch("-A a", "-p gpu,long", "-t 2-"), site) == []


def test_a_site_has_its_own_way_to_ask_for_gpus(tmp_path):
    site = write_profile(tmp_path, "extends: slurm\nslurm: {gpu_request: gpus-per-node}")
    assert codes(sbatch("--gpus=1"), site) == ["site-syntax"]
    assert codes(sbatch("--gres=gpu:1"), site) == codes(sbatch("--gpus=1"), "slurm") == []
    assert codes(bsub("-gpu num=1"), "lsf-legacy") == codes(bsub("-R rusage[ngpus_shared=1]"), "lsf") == ["site-syntax"]
    assert codes(bsub("-W 5"), "slurm") == ["site-syntax"]


def test_the_codes_the_tests_and_the_docs_agree():
    page = (ROOT / "docs/reference/findings.md").read_text()
    documented = re.findall(r"^\| `([a-z-]+)` \| (?:error|note)", page, re.MULTILINE)
    assert sorted(documented) == sorted(CODES)
    of_scripts = re.findall(r"^\| `([a-z-]+)` \|", page.partition("## Jobs")[0], re.MULTILINE)
    assert {fault[0] for fault in FAULTS} | {"site-limit", "site-syntax"} == {*of_scripts}
