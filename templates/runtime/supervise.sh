# shellcheck shell=bash disable=SC2034,SC2046,SC2154

# hpcgen_supervise SIGNALS ARG... runs the job in a subshell, so that neither its traps nor a signal can skip what
# follows. It sets hpcgen_status, and hpcgen_ending to done, failed or killed.
hpcgen_supervise() {
    hpcgen_deadline='' hpcgen_killed=''
    exec {hpcgen_set_up}<> <(:)
    wait # while a <(...) of ours lives, a plain `wait` in the job would wait for what the job has disowned
    hpcgen_spawn "$1" hpcgen_marked_job "${@:2}"
    hpcgen_status=0
    while hpcgen_is_running && hpcgen_has_time; do
        if [[ $hpcgen_deadline ]]; then sleep 0.1; else wait "$hpcgen_reporter"; fi
    done
    # A signal for all may reach this shell last.
    for _ in {1..10}; do
        [[ -z $hpcgen_heard && $hpcgen_status == @(130|140|143) ]] || break
        sleep 0.05
    done
    hpcgen_has_time
    if [[ -z $hpcgen_killed && $hpcgen_heard && $hpcgen_status -gt 128 ]]; then
        # The signal was no scheduler's, and has ended the shell. The program must follow.
        hpcgen_killed=$hpcgen_heard hpcgen_deadline=$((SECONDS + 24))
        [[ $hpcgen_heard_by_all ]] || kill $(hpcgen_list_marked 1) 2>/dev/null
    fi
    hpcgen_ending='done'
    ((hpcgen_status == 0)) || hpcgen_ending=failed
    read -r -t 0 -u "$hpcgen_set_up" && read -r -u "$hpcgen_set_up" hpcgen_running
    hpcgen_await_killed_program
}

hpcgen_marked_job() {
    hpcgen_job_shell=$BASHPID
    hpcgen_mark 0
    eval "set -o ${hpcgen_options//:/ -o }"
    hpcgen_job "$@"
}

# hpcgen_end_setup WHAT, where WHAT runs from now on. Its processes get a mark of their own.
hpcgen_end_setup() {
    echo "$1" >"/dev/fd/$hpcgen_set_up"
    hpcgen_mark 1
}

# After the scheduler's kill signal, the program has four fifths of the grace. The rest is for what follows.
hpcgen_has_time() {
    local hpcgen_grace='' hpcgen_now=$SECONDS
    if [[ $hpcgen_heard_by_all && $hpcgen_heard_by_all != "$hpcgen_killed" ]]; then
        hpcgen_grace=$(hpcgen_find_grace "$hpcgen_heard_by_all")
    fi
    if [[ $hpcgen_grace ]]; then
        hpcgen_killed=$hpcgen_heard_by_all hpcgen_grace=$((hpcgen_now + hpcgen_grace * 4 / 5))
        ((${hpcgen_deadline:-hpcgen_grace} < hpcgen_grace)) || hpcgen_deadline=$hpcgen_grace
    fi
    [[ -z $hpcgen_deadline ]] || ((SECONDS < hpcgen_deadline))
}

hpcgen_await_killed_program() {
    hpcgen_has_time
    [[ $hpcgen_killed ]] || return 0
    # A program that saves and exits with 0 has not finished.
    ((hpcgen_status)) || hpcgen_status=$((128 + $(kill -l "$hpcgen_killed")))
    hpcgen_ending=killed
    while [[ $(hpcgen_list_marked 1) ]]; do
        if ! hpcgen_has_time; then
            hpcgen_log "warning: the program is still running, but the scheduler's grace is nearly over"
            break
        fi
        sleep 0.1
    done
}
