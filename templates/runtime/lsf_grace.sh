# shellcheck shell=bash

# Prints the seconds from the signal $1 to SIGKILL, if that is how LSF ends a job. bkill sends INT, TERM and KILL.
hpcgen_find_grace() {
    set -- "$1" "$(timeout 2 bparams -a 2>/dev/null | sed -n 's/^\s*JOB_TERMINATE_INTERVAL *= *\([0-9]*\).*/\1/p')"
    case $1 in
    INT) echo $((${2:-10} * 2)) ;;
    TERM) echo "${2:-10}" ;;
    USR2) echo 600 ;; # at the run limit
    esac
}
