# shellcheck shell=bash disable=SC2034,SC2064,SC2154

# Runs a program as the ranks. They get no standard input, which srun and mpirun would take from a surrounding loop.
hpcgen_launch() (
    hpcgen_reset_shell
    hpcgen_outlast_signals
    hpcgen_program=("$@")
    # The first rank to fail makes this file. Few launchers say which that was, or pass on its status.
    hpcgen_record=$HPCGEN_SUBMIT_DIR
    [[ -w $hpcgen_record && -z ${hpcgen_in_image-} ]] || hpcgen_record=$PWD
    hpcgen_record+=/.hpcgen-failure-$hpcgen_run_id-$BASHPID
    (hpcgen_start) </dev/null
    hpcgen_settle_launch $?
)

hpcgen_settle_launch() {
    local hpcgen_status=$1 hpcgen_who="the launch on $HOSTNAME" hpcgen_first='' hpcgen_first_who
    if [[ -e $hpcgen_record ]]; then
        read -r hpcgen_first hpcgen_first_who <"$hpcgen_record"
        rm -f "$hpcgen_record"
    fi
    if [[ $hpcgen_first == terminated ]]; then
        hpcgen_status=143 hpcgen_who="SIGTERM to $hpcgen_first_who"
    elif [[ $hpcgen_first ]] && ((hpcgen_status)); then # if not, the launcher has started the rank again
        hpcgen_status=$hpcgen_first hpcgen_who=$hpcgen_first_who
    fi
    ((hpcgen_status)) || return 0
    [[ $hpcgen_heard ]] || "${hpcgen_on_failure:-:}"
    read -r -t 0 -u "$hpcgen_causes" && read -r -t 1 -u "$hpcgen_causes" _
    echo "$hpcgen_status $hpcgen_who" >"/dev/fd/$hpcgen_causes"
    return "$hpcgen_status"
}

# These reach every process. A shell that died of one would leave its program to be killed in the middle of a save.
hpcgen_outlast_signals() {
    local hpcgen_name
    hpcgen_heard=''
    for hpcgen_name in HUP INT TERM USR1 USR2; do
        trap "hpcgen_heard=$hpcgen_name" "$hpcgen_name"
    done
}

hpcgen_require() {
    type -P -- "$1" >/dev/null ||
        hpcgen_die "the program $1 is missing or not executable; check modules, conda or venv" 127
}

hpcgen_exec() {
    hpcgen_require "$1"
    exec -- "$@"
}
