# shellcheck shell=bash

# One element's SLURM_JOB_ID is also the id of the whole array, so elements go by their index.
hpcgen_own_id() {
    echo "$HPCGEN_JOB_ID${HPCGEN_INDEX:+_$HPCGEN_INDEX}"
}

# Where a preempted job has a grace time, its steps get TERM and this shell does not.
hpcgen_is_preempted() {
    [[ ${SLURM_JOB_ID-} ]] || return
    [[ $(SLURM_TIME_FORMAT=standard timeout 20 scontrol show job "$(hpcgen_own_id)" 2>&1) == *\ PreemptTime=[0-9]* ]]
}
