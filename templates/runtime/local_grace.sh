# shellcheck shell=bash

# Prints the seconds from the signal $1 to SIGKILL, if that is how `hpcgen run` ends a job.
hpcgen_find_grace() {
    case $1 in
    INT) echo 40 ;;
    TERM) echo 30 ;;
    esac
}
