# shellcheck shell=bash

# Prints the seconds from the signal $1 to SIGKILL, if that is how Slurm ends a job.
hpcgen_find_grace() {
    [[ $1 == TERM ]] || return 0
    set -- "$(timeout 2 scontrol show config 2>/dev/null | sed -n 's/^KillWait *= *\([0-9]*\).*/\1/p')"
    echo "${1:-30}"
}
