#!/bin/bash
#PBS -N job
#PBS -l walltime=01:00:00
#PBS -l select=1:ncpus=1:mpiprocs=1:ompthreads=1
#PBS -o /dev/null
#PBS -j oe
#PBS -v hpcgen_output=job-%A.out,hpcgen_continues=none
#PBS -W umask=0022

# Written by hpcgen VERSION for the profile pbs. Start it with: qsub FILE
# shellcheck disable=1090,1091,2001,2013,2015,2016,2028,2030,2031,2034,2046,2064,2086,2094,2154,2155,2206,2317,2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_log "line $LINENO ended with status $?"' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    export OMP_NUM_THREADS=1
    echo 'the launch' >"/dev/fd/$hpcgen_news"
    ulimit -Sx $((hpcgen_mark * 10 + 1)) || : # what starts from here on may have work to save
    hpcgen_unless_warned hpcgen_launch bash --norc -eo pipefail -c 'python3 count.py "${1:-10000}"' command "$@"
}

# Runs a program as the ranks. They get no standard input, which a launcher would take from a surrounding loop.
hpcgen_launch() (
    set -B +aCefu +o pipefail
    trap hpcgen_heard=1 HUP INT TERM USR1 USR2 # these reach every process, and the program may be saving
    hpcgen_program=("$@") hpcgen_who="the launch on $HOSTNAME"
    hpcgen_record=$PWD/.hpcgen-failure-$HOSTNAME-$BASHPID$RANDOM hpcgen_stage=''
    (hpcgen_rank)
    hpcgen_status=$?
    [[ ! -s $hpcgen_record ]] || read -r hpcgen_status hpcgen_who <"$hpcgen_record" # from the first rank to fail
    rm -f "$hpcgen_record"
    ((hpcgen_status)) || return 0
    echo "$hpcgen_status $hpcgen_who" >"/dev/fd/$hpcgen_causes"
    return "$hpcgen_status"
) </dev/null

hpcgen_rank() { # the wrapper: gives one rank its numbers, and runs the program
    ulimit -Sx $((hpcgen_mark = $(ulimit -Sx) % 10**8 * 10**7 + 10**6 + BASHPID)) # extends any that is inherited
    trap 'hpcgen_end_stage $? "rank ${HPCGEN_RANK:-unknown}"' EXIT
    export HPCGEN_RANK=0 HPCGEN_SIZE=1 HPCGEN_LOCAL_RANK=0 HPCGEN_LOCAL_SIZE=1
    hpcgen_cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)
    hpcgen_log "rank $HPCGEN_RANK of $HPCGEN_SIZE: GPU none, cores $hpcgen_cpus"
    printf -v _node %s "${hpcgen_root-}"/sys/devices/system/cpu/cpu${hpcgen_cpus%%[-,]*}/node*/cpu${hpcgen_cpus##*[-,]}
    [[ $_node =~ /node([0-9]+)/|$ ]] && export HPCGEN_NUMA=${BASH_REMATCH[1]-}
    hpcgen_relay "${hpcgen_program[@]}"
}

# Around a launch: after the warning no launch starts, and one that it has stopped ends this run.
hpcgen_unless_warned() (
    hpcgen_status=0
    read -r -t 0 -u "$hpcgen_warned" || "$@" || hpcgen_status=$?
    set -B +aCefu +o pipefail
    read -r -t 0 -u "$hpcgen_warned" && echo warned >"/dev/fd/$hpcgen_stopped"
    read -r -t 0 -u "$hpcgen_stopped" || exit "$hpcgen_status"
    kill -ALRM "$hpcgen_job_shell" # which may have a trap for TERM
    exit 75
)

# hpcgen_end_stage STATUS WHO. Few launchers say which rank failed first, or pass on its status, so it makes a file.
hpcgen_end_stage() {
    read -r _ _ _ _ _ _session _ </proc/self/stat # a daemon has a session of its own, and other ranks may need it
    if [[ $1 != 0 && $hpcgen_heard != TERM && (-z $hpcgen_heard || $1 -le 128) ]]; then
        (set -C && echo "$1 $2 on $HOSTNAME" >"$hpcgen_record") 2>/dev/null
        hpcgen_log "error: $2 ended with status $1"
    fi
    hpcgen_stop_leftovers "$_session" $((${#hpcgen_heard} && $1 > 128 ? 10**9 : 0)) # the program may still be saving
    for _ in {1..50}; do # for a tee or a gzip at the end of a pipe
        [[ $(hpcgen_marked "$hpcgen_mark" "$_session") ]] || break
        sleep 0.1
    done
}

hpcgen_log() { printf 'hpcgen on %s: %s\n' "$HOSTNAME" "$*" >&2; }

# hpcgen_stop_leftovers [SESSION [TENTHS]] waits, then ends all with our mark but pipes' readers: TERM, later KILL.
hpcgen_stop_leftovers() {
    ulimit -Sx hard
    for ((_round = -${2:-0}; _round < 53; _round++)); do
        _left=() _alive="\) [^Z] [0-9]+ [0-9]+ ${1:+$1 }" # no zombie, and in that session
        for _file in $(LC_ALL=C grep -ls "^Max file locks *${hpcgen_mark:?}" /proc/[0-9]*/limits); do
            [[ $_round -ge 0 && -p ${_file%/*}/fd/0 && ! ${_file%/*}/fd/0 -ef /dev/stdin ]] && continue # it will end
            read -r _row <"${_file%/*}/stat" && [[ $_row =~ $_alive ]] && _left+=("${_file//[^0-9]/}")
        done 2>/dev/null
        ((${#_left[@]})) || break
        ((_round)) || hpcgen_log "stopping what the job has left running:" $(cd /proc && sort -u "${_left[@]/%//comm}")
        kill -$((_round == 0 ? 15 : _round < 50 ? 0 : 9)) "${_left[@]}" 2>/dev/null && sleep 0.1
    done
}

# Prints the live processes whose mark starts with $1. A second argument narrows them to that session.
hpcgen_marked() {
    grep -ls ") [^Z] [0-9]* [0-9]* ${2:+$2 }" /dev/null \
        $(grep -ls "^Max file locks *$1" /proc/[0-9]*/limits | sed s/limits/stat/) | cut -d / -f 3
}

# Runs the program, and turns the warning into the signal that it expects.
hpcgen_relay() {
    hpcgen_relayed='' hpcgen_pending='' hpcgen_ticks=0 hpcgen_handlers=() hpcgen_halted=() hpcgen_line=() hpcgen_tree=()
    trap hpcgen_relayed=1 URG
    trap hpcgen_heard=other HUP INT USR1 USR2
    trap 'hpcgen_heard=TERM hpcgen_pending=TERM' TERM
    (trap - INT QUIT && exec -- "$@") <&0 &
    hpcgen_pid=$!
    while [[ -z $hpcgen_relayed ]] && kill -0 "$hpcgen_pid"; do
        hpcgen_watch "$hpcgen_pid" && hpcgen_pending=''
    done 2>/dev/null
    if [[ -z $hpcgen_relayed ]]; then
        wait "$hpcgen_pid"
        return
    fi
    # The warning is repeated, and bash 5.2 can exit if a trap falls due as it reads a $(...).
    { trap - URG && hpcgen_find_handlers "$hpcgen_pid"; } 2>/dev/null
    if ((${#hpcgen_handlers[@]} == 0)); then
        hpcgen_log "warning: rank $HPCGEN_RANK has no handler for SIGUSR1, so it ends without saving"
        hpcgen_handlers=("${hpcgen_tree[@]}") hpcgen_line=("$hpcgen_pid")
    fi
    kill -STOP "${!hpcgen_halted[@]}" 2>/dev/null # or the rest of `train && evaluate` would run on unfinished work
    kill -USR1 "${hpcgen_handlers[@]}" 2>/dev/null
    for _member in "${hpcgen_line[@]}"; do # a halted shell is ended by a signal that lets its EXIT trap run
        [[ ${hpcgen_halted[_member]} ]] && kill -ALRM "$_member" && kill -CONT "$_member"
        while hpcgen_is_alive "$_member"; do
            hpcgen_watch "$hpcgen_pid" && hpcgen_pending=''
        done
    done 2>/dev/null
    # Report success, or the launcher would kill the ranks that are still saving.
    hpcgen_log "rank $HPCGEN_RANK ended after the warning"
}

# Waits a moment for process $1; `wait` could lose its status to a trap. A second copy of a signal would cut a handler
# short. So ours is passed on only if a witness outlives it by a second. This succeeds once the witness has gone.
hpcgen_watch() {
    ((hpcgen_ticks++)) || exec 7< <(trap - INT && ulimit -Sx hard && exec tail --pid="$1" -s 0.05 -f /dev/null)
    read -r -t 0.25 -u 7 _
    if (($? <= 128)); then
        [[ $hpcgen_pending ]] || ! kill -0 "$1" || sleep 0.5 # a signal for all may reach this shell last
        hpcgen_ticks=0 hpcgen_waited=0
    elif [[ $hpcgen_pending ]] && ((++hpcgen_waited % 5 == 0)); then
        kill -s "${2:-$hpcgen_pending}" "$1"
        hpcgen_pending='' hpcgen_passed_on=1
    fi
    ((hpcgen_ticks == 0))
}

# Finds the topmost processes that handle the signal: it would kill a shell above them, and their workers must not save.
# A shell counts only if nothing below it does. hpcgen_line gets them and all above them, children first, and
# hpcgen_halted those of the latter that are `sh -c`. A script in a file is a program, and runs to its end.
hpcgen_find_handlers() {
    local _child _found=${#hpcgen_handlers[@]} _handles=0 _is_shell=0
    hpcgen_tree+=("$1")
    [[ $(<"/proc/$1/status") =~ SigCgt:.([0-9a-f]+) ]] && _handles=$((0x${BASH_REMATCH[1]} >> $(kill -l USR1) - 1 & 1))
    [[ $(readlink "/proc/$1/exe") == *sh ]] && _is_shell=1
    if ((!_handles || _is_shell)); then
        for _child in $(grep -lsx "PPid:.$1" /proc/[0-9]*/status | cut -d / -f 3); do
            hpcgen_find_handlers "$_child"
        done
    fi
    if ((_found < ${#hpcgen_handlers[@]})); then
        ((_is_shell)) && [[ $(tr ' \0' '_ ' <"/proc/$1/cmdline") =~ ^[^\ ]+(\ [-+][^\ ]*|\ pipefail)*\ -[a-z]*c\  ]] &&
            hpcgen_halted[$1]=1
    elif ((_handles)); then
        hpcgen_handlers+=("$1")
    else
        return
    fi
    hpcgen_line+=("$1")
}

# A process that has ended is there for `kill -0` until its parent has waited for it.
hpcgen_is_alive() {
    grep -qs ') [^Z] ' "/proc/$1/stat"
}

hpcgen_die() {
    hpcgen_log "error: $1"
    exit "${2:-1}"
}

# Runs the job in a subshell, so that neither its traps nor a signal can skip what follows.
hpcgen_supervise() {
    set -B +aCefu +o pipefail
    hpcgen_mark=$((10**6 + BASHPID)) hpcgen_deadline=$((1 << 62)) hpcgen_running=setup hpcgen_ending='done'
    # Flags that subshells share. Each is a pipe, set once it holds a line: a job may well empty its TMPDIR.
    exec {hpcgen_warned}<> <(:) {hpcgen_stopped}<> <(:) {hpcgen_launches}< <(:)
    trap hpcgen_warning=1 URG
    exec {hpcgen_news}<> <(:) {hpcgen_causes}<> <(:) && wait # by which the job tells how far it has come
    for hpcgen_name in HUP INT TERM USR1 USR2; do
        trap "hpcgen_heard=$hpcgen_name hpcgen_pending=$hpcgen_name" "$hpcgen_name"
    done
    (
        trap - INT QUIT
        ulimit -Sx $((hpcgen_mark * 10)) # marks what the job starts: it is inherited, and not enforced
        hpcgen_job_shell=$BASHPID
        hpcgen_job "$@"
    ) <&0 &
    hpcgen_await_job $! 9>&2 2>/dev/null
    ((SECONDS < hpcgen_deadline)) || hpcgen_log "warning: the program is still running, but the grace is nearly over"
    read -r -t 0 -u "$hpcgen_news" && read -r -u "$hpcgen_news" hpcgen_running
    hpcgen_settle_checkpoint
    hpcgen_stop_leftovers
    if [[ -z $hpcgen_stopped_by || $hpcgen_running == cleanup ]]; then
        ((hpcgen_status != 99)) || hpcgen_log "status 99 would ask for a requeue, so the job ends with 1 instead"
        hpcgen_name_cause
        ((hpcgen_status != 99)) || hpcgen_status=1
    else
        hpcgen_requeue
    fi
    return $((hpcgen_status))
}

# Sets hpcgen_status and hpcgen_ending. If a signal ends the job, its program is given time to save.
hpcgen_await_job() {
    while kill -0 "$1" && ((SECONDS < hpcgen_deadline)); do
        hpcgen_watch "$1" TERM && hpcgen_heed
        hpcgen_spread_warning
    done
    kill -0 "$1" || wait "$1" || hpcgen_status=$? hpcgen_ending=failed
    [[ $hpcgen_killed ]] || ((hpcgen_status <= 128)) || sleep 0.5 # a signal for all may reach this shell last
    hpcgen_heed
    if [[ -z $hpcgen_killed && $hpcgen_heard && $hpcgen_status -gt 128 ]]; then # not the scheduler's, yet fatal
        hpcgen_killed=$hpcgen_heard hpcgen_deadline=$((SECONDS + 24))
        [[ -z $hpcgen_passed_on ]] || kill $(hpcgen_marked "${hpcgen_mark}1")
    fi
    while [[ $hpcgen_killed && $SECONDS -lt $hpcgen_deadline && $(hpcgen_marked "${hpcgen_mark}1") ]]; do
        sleep 0.1
        hpcgen_heed
    done
    # A program that saves and exits with 0 has not finished.
    [[ $hpcgen_killed ]] && hpcgen_ending=killed hpcgen_status=${hpcgen_status:-$((128 + $(kill -l "$hpcgen_killed")))}
}

# After the scheduler's kill signal, the program has four fifths of the grace. The rest is for what follows.
hpcgen_heed() {
    local _signal=$hpcgen_pending _grace
    hpcgen_pending=''
    [[ $_signal == TERM ]] || return 0
    _grace=$(timeout 2 qstat -Qf "$PBS_QUEUE" | awk '$1 == "kill_delay" { n = $3 } END { print n ? n : 10 }')
    hpcgen_killed=$_signal _grace=$((SECONDS + _grace * 4 / 5))
    ((hpcgen_deadline < _grace)) || hpcgen_deadline=$_grace
}

# Launchers die of USR1 or swallow it. Everything ignores URG, so that goes to all, and each rank's wrapper acts on it.
hpcgen_spread_warning() {
    ((hpcgen_warning && SECONDS >= hpcgen_next_warning)) || return 0
    trap - URG # once is enough, and bash 5.2 can exit if a trap falls due as it reads a $(...)
    if ! read -r -t 0 -u "$hpcgen_warned"; then
        echo >"/dev/fd/$hpcgen_warned"
        hpcgen_log "the time limit is near; sending SIGUSR1 to the ranks" 2>&9
    fi
    hpcgen_next_warning=$((SECONDS + (2 << hpcgen_warnings++))) # ever more rarely, for ranks that were still starting
    kill -URG $(hpcgen_marked "${hpcgen_mark}1") 2>/dev/null
}

# Sets hpcgen_ending to requeued, if a launch was stopped and the job may come back.
hpcgen_settle_checkpoint() {
    trap '' URG
    [[ -z $hpcgen_killed ]] && read -r -t 0 -u "$hpcgen_stopped" || return 0
    read -r -u "$hpcgen_stopped" hpcgen_stopped_by
    hpcgen_status=75 hpcgen_ending=failed
    [[ $hpcgen_stopped_by != preempted && $hpcgen_requeues -ge 3 ]] || hpcgen_ending=requeued
}

hpcgen_name_cause() {
    read -r -t 0 -u "$hpcgen_causes" && read -r -u "$hpcgen_causes" hpcgen_noted hpcgen_who
    [[ ${hpcgen_noted-} == "$hpcgen_status" ]] || hpcgen_who="$hpcgen_running on $HOSTNAME"
    ((hpcgen_status == 0)) ||
        hpcgen_log "${hpcgen_killed:+killed by SIG$hpcgen_killed; }first failure: $hpcgen_who, status $hpcgen_status"
}

hpcgen_requeue() {
    local _why="stopped ahead of the time limit"
    [[ $hpcgen_stopped_by != terminated ]] || _why="stopped from outside"
    if [[ $hpcgen_ending != requeued ]]; then
        hpcgen_log "$_why, unfinished and with no requeue left"
        return
    elif [[ $hpcgen_stopped_by == preempted ]]; then
        hpcgen_log "preempted; this requeue does not count"
    else
        hpcgen_log "$_why; requeue $((++hpcgen_requeues)) of 3"
    fi
    local _told="hpcgen_continues=$HPCGEN_JOB_ID:$((HPCGEN_RESTART + 1)):$hpcgen_requeues"
    hpcgen_next=$(cd "$HPCGEN_SUBMIT_DIR" && sed -E -e '/^$/,$b' -e '/^#PBS -W depend=/d' \
        -e "/^#PBS -v /s/hpcgen_continues=[^,]*/$_told/" "$hpcgen_script" | qsub) &&
        hpcgen_log "it goes on as job $hpcgen_next" && hpcgen_hand_over
    hpcgen_log "error: the job could not be requeued"
}

# Has the jobs that wait for this one wait for the next. PBS still deletes those that need a success unless it sees one.
hpcgen_hand_over() {
    local _waiting _job _list _status=99
    _waiting=$(hpcgen_dependencies "$hpcgen_id" before)
    # The name tells any job that comes to wait for this one later that its success is none.
    timeout 60 qalter -N "$PBS_JOBNAME.goes-on-as-${hpcgen_next%%.*}" "$hpcgen_id" && [[ $_waiting == *beforeok:* ]] &&
        _status=0
    for _job in $(grep -Eo ':[0-9][^:,]*' <<<"$_waiting" | tr -d :); do
        _list=$(hpcgen_dependencies "$_job" after),
        [[ $_list == *":$hpcgen_id"[:,]* ]] || continue
        _list=${_list//":$hpcgen_id"/:$hpcgen_next}
        timeout 60 qalter -W "depend=${_list%,}" "$_job" && continue
        hpcgen_log "error: job $_job cannot be made to wait for $hpcgen_next"
        _status=99
    done
    exit "$_status"
}

hpcgen_dependencies() { # prints those of the job $1 whose kind starts with $2
    timeout 60 qstat -fw "$1" | sed -n 's/^    depend = //p' | sed 's/@[^:,]*//g' | grep -o "$2[^,]*" | paste -sd ,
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
hpcgen_text=$(timeout 20 qstat -fw "$hpcgen_id" 2>/dev/null) || :
hpcgen_runs=$(sed -n 's/^    run_count = //p' <<<"$hpcgen_text")
# Only an operator may requeue a job, so this one submits itself again, and tells the new job how far it has come.
[[ ${hpcgen_continues-} == *:* ]] || hpcgen_continues=$HPCGEN_JOB_ID:0:0
IFS=: read -r HPCGEN_JOB_ID HPCGEN_RESTART hpcgen_requeues <<<"$hpcgen_continues"
export HPCGEN_RESTART=$((HPCGEN_RESTART + ${hpcgen_runs:-1} - 1))
hpcgen_script=$(realpath -- "$0")
cd "$HPCGEN_SUBMIT_DIR" 2>/dev/null || : # PBS starts a job in the home folder
# PBS cannot put the job's number into a log's name, so the script opens the log itself.
exec >>"job-${HPCGEN_JOB_ID-}.out" 2>&1 ||
    { exec &>>"$HOME/hpcgen-$hpcgen_id.out" && hpcgen_die "cannot write to the job's log"; }
# PBS gives no warning of the time limit, so the script times itself.
hpcgen_limit=$(awk -F '[=:]' '/^    Resource_List.walltime =/ { print $2 * 3600 + $3 * 60 + $4 }' <<<"$hpcgen_text")
if (((hpcgen_limit = ${hpcgen_limit:-3600} - 300) > SECONDS)); then
    ( (timeout $((hpcgen_limit - SECONDS)) tail --pid=$$ -f /dev/null || (($? != 124)) || kill -URG $$) &>/dev/null &)
else
    hpcgen_log "warning: the job has no time limit above 300 s, so the program will not be warned"
fi
export HPCGEN_JOB_NAME=job HPCGEN_NODES=1 HPCGEN_CPUS_PER_TASK=1 HPCGEN_NPROC=1 PET_NPROC_PER_NODE=1 HPCGEN_TASKS=1
hpcgen_text=$(timeout 20 qstat -f "$hpcgen_id" 2>&1 | awk -F '[=:]' '/t.walltime =/ { print $2*3600 + $3*60 + $4 }')
export HPCGEN_END_TIME=$(($(date +%s) - SECONDS + ${hpcgen_text:-3600})) # qsub's command line may have set the limit
hpcgen_supervise "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
