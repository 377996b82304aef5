# shellcheck shell=bash

# What follows is not written for the options that a job may set.
hpcgen_reset_shell() {
    set +aCEefTux +o pipefail
    trap - ERR DEBUG
    unset IFS
    read -r HOSTNAME </proc/sys/kernel/hostname
}
