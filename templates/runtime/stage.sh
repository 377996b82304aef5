# shellcheck shell=bash disable=SC2016,SC2034,SC2154

# Other hosts cannot see this file, so its functions and settings travel in a variable. These words run one there.
hpcgen_enter=(bash --norc -c 'eval "${hpcgen_stage:?did not reach this host}"; hpcgen_arrive "$@"' hpcgen)

hpcgen_pack() {
    unset hpcgen_stage
    hpcgen_folder=$PWD
    hpcgen_stage=$(
        unset hpcgen_hosts hpcgen_arguments
        unset -f hpcgen_job hpcgen_cleanup hpcgen_own_cleanup
        declare -p "${!hpcgen_@}"
        # shellcheck disable=SC2046
        declare -f $(compgen -A function hpcgen_)
        umask -p
        for limit in c l n s u v; do
            echo "ulimit -S -$limit $(ulimit -S "-$limit") 2>/dev/null || ulimit -S -$limit hard"
        done
    )
    ((${#hpcgen_stage} < 131000)) ||
        hpcgen_die "the arguments are past Linux's 128 kB; let the ranks expand them: launch bash -c './program *.h5'"
    export hpcgen_stage
}

hpcgen_arrive() {
    read -r HOSTNAME </proc/sys/kernel/hostname
    unset hpcgen_stage
    [[ $PWD == "$hpcgen_folder" ]] || cd -- "$hpcgen_folder" || hpcgen_die "cannot enter the folder $hpcgen_folder"
    "$@"
}
