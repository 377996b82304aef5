#!/bin/bash
#PBS -N job
#PBS -l walltime=00:10:00
#PBS -l select=1:ncpus=1:mpiprocs=1:ompthreads=1
#PBS -j oe
#PBS -k doe
#PBS -W umask=0022

# Written by hpcgen VERSION for the profile pbs. Start it with: qsub FILE
# shellcheck disable=1090,1091,2001,2013,2015,2016,2028,2030,2031,2034,2046,2064,2086,2094,2154,2155,2206,2317,2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_log "line $LINENO ended with status $?: $BASH_COMMAND"' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    export OMP_NUM_THREADS=1
    export HPCGEN_RANK=0 HPCGEN_SIZE=1 HPCGEN_LOCAL_RANK=0 HPCGEN_LOCAL_SIZE=1
    hpcgen_cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status) || :
    hpcgen_log "rank 0 of 1: GPU none, cores $hpcgen_cpus"
    printf -v _node %s "${hpcgen_root-}"/sys/devices/system/cpu/cpu${hpcgen_cpus%%[-,]*}/node*/cpu${hpcgen_cpus##*[-,]}
    [[ $_node =~ /node([0-9]+)/|$ ]] && export HPCGEN_NUMA=${BASH_REMATCH[1]-}
    wc -l numbers.txt
}

hpcgen_log() { printf 'hpcgen on %s: %s\n' "$HOSTNAME" "$*" >&2; }

hpcgen_die() {
    hpcgen_log "error: $1"
    exit 1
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

read -r HOSTNAME </proc/sys/kernel/hostname # the submitter's variables come along: drop a login's and an outer job's
unset HPCGEN_{INDEX,RESTART,STATUS,ENDING,GPU,{,LOCAL_}{RANK,SIZE}} PMI_{RANK,SIZE,FD,PORT} ${!MPI_LOCAL*} PMIX_MCA_preg
[[ -v PMIX_RANK ]] && unset $(compgen -e | grep -E '(PMIX|OMPI)_(.*(RANK|SIZE)|NAME|SERV|MCA_(ess|orte|pmi|.*policy))')
[[ ! -v LOCAL_RANK && ! (-v RANK && -v WORLD_SIZE) ]] || # unless they are the user's
    unset {,LOCAL_,NODE_,GROUP_}RANK {,LOCAL_}WORLD_SIZE MASTER_{ADDR,PORT} ${!TORCHELASTIC_*}
for hpcgen_name in XDG_RUNTIME_DIR TMPDIR TMP TEMP; do
    [[ ${!hpcgen_name-} != /* || -w ${!hpcgen_name} ]] || mkdir -m 700 "${!hpcgen_name}" 2>&- || unset "$hpcgen_name"
done
HPCGEN_HOSTS=$(awk '!seen[$0]++' "${PBS_NODEFILE:-/dev/null}" | xargs) hpcgen_id=${PBS_JOBID:-$$} # like 205[3].server
export HPCGEN_HOSTS=${HPCGEN_HOSTS:-$HOSTNAME} HPCGEN_JOB_ID=${hpcgen_id%%[.[]*}
export HPCGEN_SUBMIT_DIR=${PBS_O_WORKDIR:-$PWD}
export HPCGEN_JOB_NAME=job HPCGEN_NODES=1 HPCGEN_CPUS_PER_TASK=1 HPCGEN_NPROC=1 PET_NPROC_PER_NODE=1 HPCGEN_TASKS=1
hpcgen_text=$(timeout 20 qstat -f "$hpcgen_id" 2>&1 | awk -F '[=:]' '/t.walltime =/ { print $2*3600 + $3*60 + $4 }')
export HPCGEN_END_TIME=$(($(date +%s) - SECONDS + ${hpcgen_text:-600})) # qsub's command line may have set the limit
ulimit -Sx $((hpcgen_mark = 10**7 + BASHPID * 10)) || : # marks what we start: it is inherited, and not enforced
for hpcgen_name in HUP INT TERM USR2; do # a trap waits behind the program, which so has time to save
    trap "hpcgen_killed='killed by SIG$hpcgen_name; ' && exit $((128 + $(kill -l "$hpcgen_name")))" "$hpcgen_name"
done
trap 'hpcgen_finish $? || :' EXIT
hpcgen_job "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
