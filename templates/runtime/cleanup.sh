# shellcheck shell=bash disable=SC1090,SC2034,SC2046,SC2154

# The job's shell may be gone when cleanup starts. So it leaves its variables, functions and options in a file.
hpcgen_prepare_cleanup() {
    hpcgen_open_scratch
    hpcgen_saved_shell=$hpcgen_scratch
}

# After setup. An EXIT trap from there is put off until after cleanup, whose files it may remove.
hpcgen_save_setup() {
    eval "set -- $(trap -p EXIT)"
    hpcgen_job_folder=$PWD hpcgen_exit_trap=${3-}
    (hpcgen_write_shell "$SHELLOPTS") || hpcgen_die "cannot write a temporary file"
    trap - EXIT
}

# From here on, what the job assigns is saved too.
hpcgen_save_at_exit() {
    hpcgen_before_exit=hpcgen_save_again
    trap hpcgen_save_again EXIT
}

hpcgen_save_again() {
    [[ $BASHPID != "$hpcgen_job_shell" ]] || (hpcgen_write_shell "$SHELLOPTS") || :
}

hpcgen_write_shell() {
    trap '' HUP INT TERM USR1 USR2
    local hpcgen_limit hpcgen_text
    hpcgen_reset_shell
    hpcgen_text=$(
        echo "shopt -s extglob"
        declare -p $(hpcgen_list_names '([^ ]*)') 2>/dev/null
        declare -f
        umask -p
        for hpcgen_limit in c l n s u v; do
            echo "ulimit -S -$hpcgen_limit $(ulimit -S "-$hpcgen_limit")"
        done
        hpcgen_describe_options "$1"
    )
    echo "$hpcgen_text" >"$hpcgen_saved_shell"
}

# hpcgen_clean_up STRICT ARG...
hpcgen_clean_up() {
    local hpcgen_outcome
    if [[ $hpcgen_running == setup ]]; then
        hpcgen_log "cleanup is skipped, since setup has not finished"
        return
    fi
    trap '' HUP INT TERM USR1 USR2
    export HPCGEN_STATUS=$hpcgen_status HPCGEN_ENDING=$hpcgen_ending
    (hpcgen_in_saved_shell "$@")
    hpcgen_outcome=$?
    ((hpcgen_outcome)) || return 0
    hpcgen_log "cleanup ended with status $hpcgen_outcome"
    if (($1)) && [[ $hpcgen_ending == @(done|requeued) ]]; then
        hpcgen_status=$hpcgen_outcome hpcgen_ending=failed hpcgen_running=cleanup hpcgen_causes=''
    fi
}

hpcgen_in_saved_shell() {
    local hpcgen_strict=$1 hpcgen_failed=0
    shift
    hpcgen_mark 0
    unset $(hpcgen_list_names '([^ ]*x[^ ]*)' | grep -Evx 'HPCGEN_(STATUS|ENDING)') 2>/dev/null
    source "$hpcgen_saved_shell" 2>/dev/null
    set +eu
    cd -- "${hpcgen_job_folder:?}" || return
    hpcgen_cleanups "$@"
    if [[ $hpcgen_exit_trap ]]; then hpcgen_isolate eval "$hpcgen_exit_trap"; fi
    return "$hpcgen_failed"
}

# Runs one cleanup, which starts with the job's status in $?. Its failure is kept for later, and skips no other.
hpcgen_isolate() {
    (
        ((hpcgen_strict == 0)) || set -eo pipefail
        set -T
        trap '{ hpcgen_before_command "$BASH_COMMAND" "$@" "$_"; } 9>&2 2>/dev/null' DEBUG # unseen by `set -x`
        (exit "$HPCGEN_STATUS") && :
        "$@"
    )
    hpcgen_failed=$((hpcgen_failed ? hpcgen_failed : $?))
}
