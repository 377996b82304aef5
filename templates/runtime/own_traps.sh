# shellcheck shell=bash disable=SC2016,SC2034,SC2064

# The job's own EXIT trap replaces ours. This puts ours back, behind it.
hpcgen_keep_exit_trap() {
    eval "set -- $(trap -p EXIT)"
    [[ $BASHPID == "$hpcgen_job_shell" && ${3-} != *hpcgen_finish* ]] || return 0
    trap 'hpcgen_keep_status $? && :'$'\n'"${3-}"$'\n''hpcgen_finish "$hpcgen_status"' EXIT
}

hpcgen_keep_status() {
    hpcgen_status=$1
    return "$1"
}

# After an `exec`, or an `exit` with such a trap, nothing more runs in the job's shell. So another looks on.
hpcgen_watch_for_exit() {
    hpcgen_job_shell=$BASHPID hpcgen_before_exit=hpcgen_keep_exit_trap
    {
        hpcgen_reset_shell
        exec {hpcgen_idle}<> <(:)
        while hpcgen_is_alive "$hpcgen_job_shell"; do
            read -r -t 0.2 -u "$hpcgen_idle" _
        done
        hpcgen_stop_leftovers
    } >/dev/null &
    disown "$!" # or a plain `wait` in the job would never return
}
