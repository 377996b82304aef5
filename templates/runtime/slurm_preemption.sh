# shellcheck shell=bash disable=SC2154

# A job that ended now would count as completed or failed. So leave it to Slurm to requeue or cancel it.
hpcgen_await_preemption() {
    hpcgen_is_preempted || return 0
    hpcgen_log "preempted; waiting for Slurm to requeue or cancel the job"
    while [[ -z $hpcgen_heard ]] && hpcgen_is_preempted; do
        sleep 30
    done
}
