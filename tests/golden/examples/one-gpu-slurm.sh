#!/bin/bash
#SBATCH --job-name=job
#SBATCH --time=01:00:00
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --gres=gpu:1
#SBATCH --output=job-%j.out
#SBATCH --open-mode=append
#SBATCH --ignore-pbs

# Written by hpcgen VERSION for the profile slurm. Start it with: sbatch FILE
# shellcheck disable=1090,1091,2001,2013,2015,2016,2028,2030,2031,2034,2046,2064,2086,2094,2154,2155,2206,2317,2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_log "line $LINENO ended with status $?: $BASH_COMMAND"' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    export OMP_NUM_THREADS=4 CUDA_DEVICE_ORDER=PCI_BUS_ID # GPUs as the scheduler numbers them
    hpcgen_find_gpus
    export HPCGEN_RANK=0 HPCGEN_SIZE=1 HPCGEN_LOCAL_RANK=0 HPCGEN_LOCAL_SIZE=1 HPCGEN_GPU=0
    hpcgen_cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status) || :
    hpcgen_log "rank 0 of 1: GPU $CUDA_VISIBLE_DEVICES, cores $hpcgen_cpus"
    printf -v _node %s "${hpcgen_root-}"/sys/devices/system/cpu/cpu${hpcgen_cpus%%[-,]*}/node*/cpu${hpcgen_cpus##*[-,]}
    [[ $_node =~ /node([0-9]+)/|$ ]] && export HPCGEN_NUMA=${BASH_REMATCH[1]-}
    python train.py "$@"
}

hpcgen_log() { printf 'hpcgen on %s: %s\n' "$HOSTNAME" "$*" >&2; }

hpcgen_die() {
    hpcgen_log "error: $1"
    exit 1
}

hpcgen_find_gpus() { # takes the job's GPU from the scheduler's list; a wedged driver leaves nvidia-smi unkillable
    [[ -v CUDA_VISIBLE_DEVICES ]] || read -rd '' -t 45 hpcgen_listed < <(exec timeout -s KILL 46 \
        nvidia-smi --query-gpu=index,uuid,pci.bus_id --format=csv,noheader 2>/dev/null) || :
    IFS=$', \n' read -rd '' -a hpcgen_gpus <<<"${CUDA_VISIBLE_DEVICES-$(grep -o '^[0-9]\+' <<<"$hpcgen_listed")}" || :
    [[ -v CUDA_VISIBLE_DEVICES || ${#hpcgen_gpus[@]} == 1 ]] || # or some could be another job's
        hpcgen_die "CUDA_VISIBLE_DEVICES is unset and ${#hpcgen_gpus[@]} GPUs are in sight: cannot tell the job's 1"
    [[ ${hpcgen_gpus-} != ?(-*|NoDevFiles*) ]] || hpcgen_die "this host gave the job no GPU in CUDA_VISIBLE_DEVICES"
    export CUDA_VISIBLE_DEVICES=${hpcgen_gpus[0]}
}

hpcgen_finish() { # a job may keep its GPUs while any of its processes lives: they get TERM, and 5 s later KILL
    set -B +aCefu +o pipefail
    ulimit -Sx hard
    for ((_round = 0; _round < 53; _round++)); do
        _left=() _alive="\) [^Z] " # no zombie
        for _file in $(LC_ALL=C grep -ls "^Max file locks *${hpcgen_mark:?}" /proc/[0-9]*/limits); do
            [[ -p ${_file%/*}/fd/0 && ! ${_file%/*}/fd/0 -ef /dev/stdin ]] && continue # like gzip, it ends by itself
            read -r _row <"${_file%/*}/stat" && [[ $_row =~ $_alive ]] && _left+=("${_file//[^0-9]/}")
        done 2>/dev/null
        ((${#_left[@]})) || break
        ((_round)) || hpcgen_log "stopping what the job has left running:" $(cd /proc && sort -u "${_left[@]/%//comm}")
        kill -$((_round == 0 ? 15 : _round < 50 ? 0 : 9)) "${_left[@]}" 2>/dev/null && sleep 0.1
    done
    (($1 == 0)) || hpcgen_log "${hpcgen_killed-}first failure: rank 0 on $HOSTNAME, status $1"
}

[[ -v SLURMD_NODENAME || ! -v SLURM_JOB_NODELIST ]] || exec srun -N1 -n1 --overlap --whole bash "$0" "$@" # under salloc
read -r HOSTNAME </proc/sys/kernel/hostname # the submitter's variables come along: drop a login's and an outer job's
unset HPCGEN_{INDEX,RESTART,STATUS,ENDING,GPU,{,LOCAL_}{RANK,SIZE}} PMI_{RANK,SIZE,FD,PORT} ${!MPI_LOCAL*} \
    PMIX_MCA_preg JAX_LOCAL_DEVICE_IDS ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ${!SLURM_STEP_*} SLURM_MEM_PER_{CPU,GPU}
[[ -v PMIX_RANK ]] && unset $(compgen -e | grep -E '(PMIX|OMPI)_(.*(RANK|SIZE)|NAME|SERV|MCA_(ess|orte|pmi|.*policy))')
[[ ! -v LOCAL_RANK && ! (-v RANK && -v WORLD_SIZE) || ${SLURM_EXPORT_ENV-} == *RANK=* ]] || # unless they are the user's
    unset {,LOCAL_,NODE_,GROUP_}RANK {,LOCAL_}WORLD_SIZE MASTER_{ADDR,PORT} ${!TORCHELASTIC_*}
for hpcgen_name in XDG_RUNTIME_DIR TMPDIR TMP TEMP; do
    [[ ${!hpcgen_name-} != /* || -w ${!hpcgen_name} ]] || mkdir -m 700 "${!hpcgen_name}" 2>&- || unset "$hpcgen_name"
done
[[ ! -v SLURM_ARRAY_TASK_ID || $(scontrol show job "$SLURM_JOB_ID") == *ArrayTaskId=* ]] || unset ${!SLURM_ARRAY_*}
export HPCGEN_JOB_ID=${SLURM_JOB_ID:-$$} HPCGEN_SUBMIT_DIR=${SLURM_SUBMIT_DIR:-$PWD}
export HPCGEN_HOSTS=${SLURMD_NODENAME:-$HOSTNAME} SLURM_EXPORT_ENV=ALL # after --export=NONE, srun would drop even PATH
export HPCGEN_JOB_NAME=job HPCGEN_NODES=1 HPCGEN_CPUS_PER_TASK=4 HPCGEN_NPROC=1 PET_NPROC_PER_NODE=1 HPCGEN_TASKS=1
export HPCGEN_END_TIME=${SLURM_JOB_END_TIME:-$(SLURM_TIME_FORMAT=%s timeout 20 squeue -h -o %e \
    -j "$HPCGEN_JOB_ID" 2>&1 | grep -Ex '[0-9]+' || date -d '3600 sec' +%s)}
ulimit -Sx $((hpcgen_mark = 10**7 + BASHPID * 10)) || : # marks what we start: it is inherited, and not enforced
for hpcgen_name in HUP INT TERM USR2; do # a trap waits behind the program, which so has time to save
    trap "hpcgen_killed='killed by SIG$hpcgen_name; ' && exit $((128 + $(kill -l "$hpcgen_name")))" "$hpcgen_name"
done
trap 'hpcgen_finish $? || :' EXIT
hpcgen_job "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
