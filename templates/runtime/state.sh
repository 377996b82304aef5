# shellcheck shell=bash

# Prints the names of the variables that have the attributes $1, a pattern, less those that bash sets by itself.
hpcgen_list_names() {
    declare -p | sed -En "s/^declare -$1 ([A-Za-z_][A-Za-z_0-9]*)(=.*)?$/\2/p" |
        grep -Evx -e 'BASH(_[A-Z_0-9]+|OPTS|PID)?|_|DIRSTACK|EPOCH(SECONDS|REALTIME)|E?UID|FUNCNAME|GROUPS|HISTCMD' \
            -e 'HOSTNAME|LINENO|OPTIND|PIPESTATUS|PPID|PWD|S?RANDOM|SECONDS|SHELLOPTS|SHLVL'
}

# hpcgen_describe_options SHELLOPTS prints the commands that set this shell's options in another.
hpcgen_describe_options() {
    echo "shopt -u extglob; shopt -s ${BASHOPTS//:/ } 2>/dev/null; set -o ${1//:/ -o }"
}
