# shellcheck shell=bash

# LSF quotes this script in the log, and the job's file is private. So close the log to the same people.
hpcgen_close_log() {
    [[ ${LSB_JOBID-} ]] || return 0
    [[ -e $2 ]] || touch -- "$2"
    [[ ! -f $2 ]] || chmod "$1-rwx" -- "$2"
}
