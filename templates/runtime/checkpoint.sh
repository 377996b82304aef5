# shellcheck shell=bash disable=SC2034,SC2046,SC2154

# hpcgen_listen_for_warning SIGNAL, with which the scheduler warns of the time limit.
hpcgen_listen_for_warning() {
    hpcgen_crier='' hpcgen_warning=$1 hpcgen_pass_as=TERM
    # Flags that subshells share. Each is a pipe, set once it holds a line: a job may well empty its TMPDIR.
    exec {hpcgen_warned}<> <(:) {hpcgen_stopped}<> <(:) {hpcgen_over}<> <(:)
    exec {hpcgen_launches}< <(:)
    trap hpcgen_spread_warning URG "$1"
}

hpcgen_is_set() {
    read -r -t 0 -u "$1"
}

# Launchers die of USR1 or swallow it. Everything ignores URG, so that goes to all, and each rank's wrapper acts on it.
hpcgen_spread_warning() {
    hpcgen_is_set "$hpcgen_warned" && return
    echo >"/dev/fd/$hpcgen_warned"
    hpcgen_log "the time limit is near; sending SIG$hpcgen_signal to the ranks"
    # It is repeated, ever more rarely, for ranks that were still starting.
    for ((hpcgen_pause = 2; ; hpcgen_pause *= 2)); do
        hpcgen_find_descendants $$
        kill -URG "${hpcgen_tree[@]}" $(hpcgen_list_marked 1) 2>/dev/null
        hpcgen_warn_steps
        read -r -t "$hpcgen_pause" -u "$hpcgen_over" && break
    done &
    hpcgen_crier=$!
}

# Around a launch: after the warning no launch starts, and one that it has stopped ends this run.
hpcgen_unless_warned() (
    hpcgen_status=0
    if [[ ${HPCGEN_ENDING-} ]]; then # in cleanup
        "$@" || exit
        exit 0
    fi
    exec {hpcgen_this_launch}>|"/dev/fd/$hpcgen_launches"
    hpcgen_is_set "$hpcgen_warned" || (exec {hpcgen_this_launch}>&- && "$@") || hpcgen_status=$?
    hpcgen_reset_shell
    hpcgen_is_set "$hpcgen_warned" && echo warned >"/dev/fd/$hpcgen_stopped"
    hpcgen_is_set "$hpcgen_stopped" || exit "$hpcgen_status"
    hpcgen_end_shells_above
    exit 75
)

# An exit would end only this subshell. So end those around it, outermost first; their EXIT traps still run.
# The job's own shell gets ALRM, since it may have a trap for TERM.
hpcgen_end_shells_above() {
    local hpcgen_above=$BASHPID hpcgen_shells=() hpcgen_marked
    hpcgen_marked=$(hpcgen_list_marked 1)
    while hpcgen_above=$(sed -n 's/^PPid:.//p' "/proc/$hpcgen_above/status") &&
        grep -qx "$hpcgen_above" <<<"$hpcgen_marked"; do
        hpcgen_shells=("$hpcgen_above" "${hpcgen_shells[@]}")
    done
    kill -ALRM "$hpcgen_job_shell"
    for hpcgen_above in "${hpcgen_shells[@]}"; do
        [[ $hpcgen_above == "$hpcgen_job_shell" ]] || kill "$hpcgen_above"
    done
} 2>/dev/null

# hpcgen_settle_checkpoint REQUEUES sets hpcgen_ending to requeued, if a launch was stopped and the job may come back.
hpcgen_settle_checkpoint() {
    hpcgen_stopped_by=''
    # Launches in the background may still be saving. Each holds this pipe open.
    while hpcgen_is_set "$hpcgen_warned" || hpcgen_is_set "$hpcgen_stopped"; do
        read -r -t 0.2 -u "$hpcgen_launches" _
        (($? > 128)) || break
        hpcgen_has_time
        [[ -z $hpcgen_killed ]] || break
    done
    hpcgen_await_killed_program
    trap '' URG "$hpcgen_warning"
    echo >"/dev/fd/$hpcgen_over"
    while [[ $hpcgen_crier ]] && hpcgen_is_alive "$hpcgen_crier"; do
        sleep 0.05
    done
    [[ -z $hpcgen_killed ]] || return 0
    hpcgen_is_set "$hpcgen_stopped" || return 0
    read -r -u "$hpcgen_stopped" hpcgen_stopped_by
    hpcgen_status=75 hpcgen_ending=failed
    if [[ $hpcgen_stopped_by == preempted ]] || ((hpcgen_requeues < $1)); then
        hpcgen_ending=requeued
    fi
}

# hpcgen_end_run REQUEUES
hpcgen_end_run() {
    local hpcgen_why="stopped ahead of the time limit"
    [[ $hpcgen_stopped_by != terminated ]] || hpcgen_why="stopped from outside"
    if [[ -z $hpcgen_stopped_by || $hpcgen_running == cleanup ]]; then
        ((hpcgen_status == 99 && $1)) && hpcgen_log "status 99 would ask for a requeue, so the job ends with 1 instead"
        hpcgen_name_cause
        ((hpcgen_status == 99 && $1)) && hpcgen_status=1
    elif [[ $hpcgen_ending != requeued ]]; then
        hpcgen_log "$hpcgen_why, unfinished and with no requeue left"
    else
        if [[ $hpcgen_stopped_by == preempted ]]; then
            hpcgen_log "preempted; this requeue does not count"
        else
            hpcgen_log "$hpcgen_why; requeue $((++hpcgen_requeues)) of $1"
        fi
        hpcgen_requeue
        hpcgen_log "error: the job could not be requeued"
    fi
}
