# shellcheck shell=bash disable=SC2154

# hpcgen_record_exit STATUS WHO tells the launch of a failure. It fails if there is none, or it follows from a signal.
hpcgen_record_exit() {
    [[ $1 != 0 && $hpcgen_heard != TERM && (-z $hpcgen_heard || $1 -le 128) ]] || return 1
    hpcgen_write_record "$@"
    return 0
}

hpcgen_write_record() {
    (set -C && echo "$1 $2 on $HOSTNAME" >"$hpcgen_record") 2>/dev/null
}

# A rank's EXIT trap.
hpcgen_end_rank() {
    set -- "$1" "rank ${HPCGEN_RANK:-unknown}"
    hpcgen_record_exit "$@" && hpcgen_log "error: $2 ended with status $1"
    if [[ $hpcgen_heard == TERM && ${hpcgen_on_failure-} ]]; then
        # Slurm may end the ranks alone. The record says so, since after a status srun would kill those that still save.
        hpcgen_write_record terminated "$2"
        [[ ! -e $hpcgen_record ]] || exit 0
    fi
    return "$1"
}
