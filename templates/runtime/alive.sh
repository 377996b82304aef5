# shellcheck shell=bash

# A process that has ended is there for `kill -0` until its parent has waited for it.
hpcgen_is_alive() {
    local hpcgen_state=''
    read -r hpcgen_state <"/proc/$1/stat"
    kill -0 "$1" && [[ $hpcgen_state != *") Z "* ]]
} 2>/dev/null
