#!/bin/bash
#BSUB -J job
#BSUB -W 1:00
#BSUB -n 4
#BSUB -R "rusage[mem=16GB/host] span[hosts=1]"
#BSUB -gpu "num=1/host:mode=shared:mps=no:j_exclusive=yes"
#BSUB -o job-%J.out

# Written by hpcgen VERSION for the profile lsf. Start it with: bsub < FILE
# shellcheck disable=SC1090,SC1091,SC2016,SC2034,SC2046,SC2064,SC2153,SC2154,SC2206,SC2317,SC2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_stop $? $LINENO' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    export OMP_NUM_THREADS=4
    export CUDA_DEVICE_ORDER=PCI_BUS_ID # as the scheduler and nvidia-smi number them
    hpcgen_running='rank 0'
    hpcgen_find_gpus
    export HPCGEN_RANK=0 HPCGEN_SIZE=1 HPCGEN_LOCAL_RANK=0 HPCGEN_LOCAL_SIZE=1 HPCGEN_GPU=0
    hpcgen_announce "$CUDA_VISIBLE_DEVICES"
    python train.py "$@"
}

# ---- The rest supports the lines above. The script starts at its end. ----

hpcgen_run() {
    hpcgen_run_id=$BASHPID$RANDOM$RANDOM hpcgen_running=setup
    hpcgen_begin
    hpcgen_job "$@"
}

hpcgen_log() {
    printf 'hpcgen on %s: %s\n' "$HOSTNAME" "$*" >&2
}

hpcgen_die() {
    hpcgen_log "error: $1"
    sleep 0.3 # srun may drop the last line of a task that fails at once
    exit "${2:-1}"
}

hpcgen_read_allocation() {
    export HPCGEN_JOB_ID=${LSB_JOBID:-$$} HPCGEN_SUBMIT_DIR=${LS_SUBCWD:-$PWD}
    # Pairs of host and slots, this host first. LSB_HOSTS is missing in large jobs.
    # shellcheck disable=SC2086
    mapfile -t hpcgen_hosts < <(printf '%s%.0s\n' ${LSB_MCPU_HOSTS:-$HOSTNAME} | awk '!seen[$0]++')
    [[ -z ${LSB_SUB_RES_REQ-} ]] || hpcgen_log "LSB_SUB_RES_REQ=$LSB_SUB_RES_REQ"
    [[ -z ${LSB_EFFECTIVE_RSRCREQ-} ]] || hpcgen_log "LSB_EFFECTIVE_RSRCREQ=$LSB_EFFECTIVE_RSRCREQ"
}

# The ERR trap. `set -e` itself would return from the job before it exits.
hpcgen_stop() {
    set -- "$@" ": ${BASH_COMMAND%%$'\n'*}"
    [[ $- == *e* ]] || return 0
    hpcgen_log "line $2 ended with status $1${3#: return}"
    set +e
    hpcgen_leave "$1"
}

# Exits while what the job has declared is still in place. After a return it would be gone.
hpcgen_leave() {
    "${hpcgen_before_exit:-:}"
    exit "$1"
}

# Sets hpcgen_gpus to this host's list, cut to what the job asked for. Entries are opaque: numbers, UUIDs, MIG names.
hpcgen_find_gpus() {
    local IFS=', '
    set -- "$hpcgen_gpu_variable"
    if [[ ${!1+set} ]]; then
        hpcgen_gpus=(${!1})
        [[ ${!1} =~ ^\ *($|,|-|NoDevFiles) ]] && hpcgen_die "$1 is '${!1}': this host gave the job no GPU"
    else
        hpcgen_list_installed_gpus
        ((${#hpcgen_gpus[@]} == hpcgen_gpu_count || (hpcgen_whole_node && ${#hpcgen_gpus[@]}))) ||
            hpcgen_die "$1 is unset and ${#hpcgen_gpus[@]} GPUs are in sight: cannot tell the job's $hpcgen_gpu_count"
    fi
    ((${#hpcgen_gpus[@]} >= hpcgen_gpu_count || ${HPCGEN_LOCAL_RANK:-0})) ||
        hpcgen_log "warning: the job asked for $hpcgen_gpu_count GPUs here, but has only ${hpcgen_gpus[*]}"
    hpcgen_gpus=("${hpcgen_gpus[@]:0:hpcgen_gpu_count}")
    export "$1=${hpcgen_gpus[*]}"
}

hpcgen_list_installed_gpus() {
    hpcgen_ask_nvidia_smi
    mapfile -t hpcgen_gpus < <(grep -o '^[0-9]\+' <<<"$hpcgen_smi")
}

# Sets hpcgen_reply to what nvidia-smi prints. A wedged driver leaves it unkillable, so read with a deadline.
# It is long, since a large node without persistence mode takes many seconds to wake its GPUs.
hpcgen_nvidia_smi() {
    IFS= read -rd '' -t 45 hpcgen_reply < <(exec timeout -s KILL 46 nvidia-smi "$@" </dev/null 2>/dev/null) || :
}

# Sets hpcgen_smi to a line "index, UUID, bus id" for each GPU, or to nothing. Asks only once.
hpcgen_ask_nvidia_smi() {
    [[ ${hpcgen_smi+set} ]] && return
    hpcgen_nvidia_smi --query-gpu=index,uuid,pci.bus_id --format=csv,noheader
    hpcgen_smi=$hpcgen_reply
    [[ $hpcgen_smi == [0-9]*,*,* ]] || hpcgen_smi=
}

# hpcgen_announce GPUS [CORES]
hpcgen_announce() {
    set -- "$1" "${2:-$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)}"
    hpcgen_log "rank $HPCGEN_RANK of $HPCGEN_SIZE: GPU $1, cores $2"
}

# What follows is not written for the options that a job may set.
hpcgen_reset_shell() {
    set +aCEefTux +o pipefail
    trap - ERR DEBUG
    unset IFS
    read -r HOSTNAME </proc/sys/kernel/hostname
}

# A process that has ended is there for `kill -0` until its parent has waited for it.
hpcgen_is_alive() {
    local hpcgen_state=''
    read -r hpcgen_state <"/proc/$1/stat"
    kill -0 "$1" && [[ $hpcgen_state != *") Z "* ]]
} 2>/dev/null

# hpcgen_mark DIGIT marks this shell and all that it will start, even what detaches. The mark is a value of the limit on
# file locks, which processes inherit and Linux does not enforce.
hpcgen_mark() {
    ulimit -S -x "$hpcgen_run_id$1" || hpcgen_log "warning: the job's processes cannot be tracked"
}

# Prints the processes whose mark matches the pattern $1.
hpcgen_list_marked() {
    local hpcgen_file
    grep -ls "^Max file locks  *$hpcgen_run_id$1 " /proc/[0-9]*/limits | while read -r hpcgen_file; do
        hpcgen_is_alive "${hpcgen_file//[!0-9]/}" && echo "${hpcgen_file//[!0-9]/}"
    done
}

# hpcgen_list_leftovers LISTER... leaves out what reads a pipe, like gzip: it is still writing, and ends by itself.
hpcgen_list_leftovers() {
    local hpcgen_pid
    for hpcgen_pid in $("$@"); do
        [[ -p /proc/$hpcgen_pid/fd/0 && ! /proc/$hpcgen_pid/fd/0 -ef /dev/stdin ]] || echo "$hpcgen_pid"
    done
}

# hpcgen_stop_leftovers [LISTER]. LSF keeps a job, and so its GPUs, while any of its processes lives.
hpcgen_stop_leftovers() {
    local hpcgen_left
    (($#)) || set -- hpcgen_list_marked .
    mapfile -t hpcgen_left < <(hpcgen_list_leftovers "$@")
    ((${#hpcgen_left[@]})) || return 0
    hpcgen_log "stopping what the job has left running:" \
        $(cd /proc && cat "${hpcgen_left[@]/%//comm}" 2>/dev/null | sort -u)
    kill "${hpcgen_left[@]}" 2>/dev/null
    for _ in {1..50}; do
        [[ $(hpcgen_list_leftovers "$@") ]] || return 0
        sleep 0.1
    done
    for _ in 1 2 3; do # for what forks meanwhile
        kill -KILL $(hpcgen_list_leftovers "$@") 2>/dev/null
    done
}

# Ends the log of a job that has failed. A launch that failed with the same status has left its cause in a pipe.
hpcgen_name_cause() {
    local hpcgen_noted='' hpcgen_who="$hpcgen_running on $HOSTNAME"
    ((hpcgen_status)) || return 0
    if [[ ${hpcgen_causes-} ]] && read -r -t 0 -u "$hpcgen_causes"; then
        read -r -u "$hpcgen_causes" hpcgen_noted
    fi
    [[ $hpcgen_noted != "$hpcgen_status "* ]] || hpcgen_who=${hpcgen_noted#* }
    hpcgen_log "${hpcgen_killed:+killed by SIG$hpcgen_killed; }first failure: $hpcgen_who, status $hpcgen_status"
}

# A trap waits behind the program, which so has time to save.
hpcgen_begin() {
    local hpcgen_name
    hpcgen_killed=''
    for hpcgen_name in HUP INT TERM USR2; do
        trap "hpcgen_killed=$hpcgen_name; exit $((128 + $(kill -l "$hpcgen_name")))" "$hpcgen_name"
    done
    trap 'hpcgen_finish $?' EXIT
    hpcgen_mark 0
}

hpcgen_finish() {
    hpcgen_status=$1
    hpcgen_reset_shell
    ulimit -S -x hard
    for _ in {1..200}; do
        [[ $hpcgen_killed && $(jobs -pr) ]] || break
        sleep 0.1
    done
    hpcgen_stop_leftovers
    hpcgen_name_cause
}

read -r HOSTNAME </proc/sys/kernel/hostname # not the submitter's
unset HPCGEN_{INDEX,RESTART,STATUS,ENDING,GPU,{,LOCAL_}{RANK,SIZE}} # a job may inherit another's
hpcgen_gpu_variable=CUDA_VISIBLE_DEVICES hpcgen_gpu_count=1 hpcgen_whole_node=0
hpcgen_read_allocation
export HPCGEN_JOB_NAME=job HPCGEN_NODES=1 HPCGEN_HOSTS="${hpcgen_hosts[*]}"
export HPCGEN_CPUS_PER_TASK=4 HPCGEN_NPROC=1 PET_NPROC_PER_NODE=1
hpcgen_run "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
