# shellcheck shell=bash disable=SC2154

# Slurm counts all restarts. Those that the job has asked for are counted in a file, if it can write one.
hpcgen_count_restarts() {
    export HPCGEN_RESTART=${SLURM_RESTART_COUNT:-0}
    hpcgen_count_file=$HPCGEN_SUBMIT_DIR/.hpcgen-requeues-$(hpcgen_own_id) hpcgen_requeues=0
    ((HPCGEN_RESTART)) || rm -f "$hpcgen_count_file"
    [[ ! -s $hpcgen_count_file ]] || read -r hpcgen_requeues <"$hpcgen_count_file"
    [[ -w $HPCGEN_SUBMIT_DIR ]] || hpcgen_requeues=$HPCGEN_RESTART
    trap '[[ ${hpcgen_ending-killed} == @(killed|requeued) ]] || rm -f "$hpcgen_count_file"' EXIT
}

# After a launch that has failed: ranks that were ended from outside have not finished.
hpcgen_note_preemption() {
    if hpcgen_is_preempted; then
        echo preempted >"/dev/fd/$hpcgen_stopped"
    elif [[ $hpcgen_first == terminated ]]; then
        echo terminated >"/dev/fd/$hpcgen_stopped"
    fi
}

hpcgen_warn_steps() {
    scancel --quiet --signal=URG "$(hpcgen_own_id)"
}

# Slurm would also bring back a job that has just been cancelled, and whose signal has not arrived yet.
hpcgen_requeue() {
    [[ $(squeue --noheader --states=all --jobs="$(hpcgen_own_id)" --format=%T) != @(COMPLETING|CANCELLED) ]] || return
    # Without a count, the job would come back for ever.
    [[ ! -w $HPCGEN_SUBMIT_DIR ]] || echo "$hpcgen_requeues" >"$hpcgen_count_file" || return
    scontrol requeue "$(hpcgen_own_id)" && exit 99
}
