# shellcheck shell=bash disable=SC2016

# hpcgen_launch_shell CODE ARG... has each rank run the code in a shell like this one.
hpcgen_launch_shell() (
    hpcgen_shell=$SHELLOPTS
    set +x # or the log would get every variable
    hpcgen_shell=$(hpcgen_describe_for_ranks "$hpcgen_shell" "$1")
    ((${#hpcgen_shell} < 100000)) || hpcgen_die "the arrays that the command names are too large for Linux's 128 kB"
    export hpcgen_shell
    hpcgen_outlast_signals
    hpcgen_launch bash --norc -c $'eval "$hpcgen_shell"\n'"$1" command "${@:2}" || exit
)

# What the environment cannot carry: arrays, what is not exported, traps and options.
hpcgen_describe_for_ranks() {
    local hpcgen_fields hpcgen_names hpcgen_functions hpcgen_text
    printf -v hpcgen_fields 'IFS=%q' "${IFS-$' \t\n'}"
    hpcgen_reset_shell
    hpcgen_names=$(hpcgen_list_names '(x?[^x ][^ ]*)' | grep -v ^hpcgen_)
    hpcgen_functions=$(declare -F | sed -n 's/^declare -f[^x ]* //p' | grep -v ^hpcgen_)
    hpcgen_text=$(hpcgen_declare)
    if ((${#hpcgen_text} > 30000)); then
        hpcgen_log "too much is not exported, so ranks get only those arrays and the like that the command names"
        hpcgen_functions=$(grep -owF "$hpcgen_functions" <<<"$2")
        hpcgen_names=$(grep -owF "$hpcgen_names" <<<"$2 $(declare -fx; hpcgen_names='' hpcgen_declare)" | sort -u)
        hpcgen_text=$(hpcgen_declare)
    fi
    printf '%s\n' "unset hpcgen_shell; shopt -s extglob" "$hpcgen_text" "$hpcgen_fields"
    grep -v hpcgen_ <<<"${hpcgen_traps-}"
    grep "^trap -- '' " <<<"${hpcgen_kill_traps-}" # the others run once, in the batch shell
    hpcgen_describe_options "$1"
}

# shellcheck disable=SC2086
hpcgen_declare() {
    [[ -z $hpcgen_names ]] || declare -p $hpcgen_names 2>/dev/null
    [[ -z $hpcgen_functions ]] || declare -f $hpcgen_functions
}
