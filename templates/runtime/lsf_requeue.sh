# shellcheck shell=bash disable=SC2154

# LSF does not count restarts, so each run leaves a file for the next: all restarts, and those that the job asked for.
hpcgen_count_restarts() {
    hpcgen_count_file=$HPCGEN_SUBMIT_DIR/.hpcgen-restarts-$HPCGEN_JOB_ID-${LSB_JOBINDEX:-0}
    export HPCGEN_RESTART=0
    hpcgen_requeues=0
    [[ ! -s $hpcgen_count_file ]] || read -r HPCGEN_RESTART hpcgen_requeues <"$hpcgen_count_file"
    hpcgen_write_counts || :
    # A run that is killed may come back too, after brequeue or preemption.
    trap '[[ ${hpcgen_ending-killed} == @(killed|requeued) ]] || rm -f "$hpcgen_count_file"' EXIT
}

hpcgen_write_counts() {
    echo "$((HPCGEN_RESTART + 1)) $hpcgen_requeues" >"$hpcgen_count_file"
}

# LSF drops the output of a run that it requeues, so the script writes its logs itself.
hpcgen_append_to() {
    exec >>"$1" 2>>"$2" || hpcgen_log "warning: only the last run's output will be kept"
}

hpcgen_warn_steps() {
    local job=$HPCGEN_JOB_ID
    ((${LSB_JOBINDEX:-0} == 0)) || job+="[$LSB_JOBINDEX]"
    ((hpcgen_nodes == 1)) || bkill -s URG "$job" &>/dev/null
}

# The header's -Q names this status. Without a count, LSF would requeue for ever.
hpcgen_requeue() {
    hpcgen_write_counts && exit 99
}
