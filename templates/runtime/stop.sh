# shellcheck shell=bash

# The ERR trap. `set -e` itself would return from the job before it exits.
hpcgen_stop() {
    set -- "$@" ": ${BASH_COMMAND%%$'\n'*}"
    [[ $- == *e* ]] || return 0
    hpcgen_log "line $2 ended with status $1${3#: return}"
    set +e
    hpcgen_leave "$1"
}
