# shellcheck shell=bash disable=SC2154

# hpcgen_run_pack SIZE TOTAL runs this element's combinations in turn. One that fails does not stop the others.
hpcgen_run_pack() {
    local hpcgen_status hpcgen_first_failure=0 hpcgen_failed=''
    local hpcgen_end=$(((HPCGEN_INDEX + 1) * $1 < $2 ? (HPCGEN_INDEX + 1) * $1 : $2))
    [[ $HPCGEN_INDEX =~ ^[0-9]+$ ]] || hpcgen_die "a sweep must run as an array job"
    ((HPCGEN_INDEX * $1 < $2)) || hpcgen_die "the sweep has no element $HPCGEN_INDEX"
    # A trap waits behind the running combination, which so has time for its cleanup.
    trap 'exit 143' HUP INT TERM USR2
    set +e
    for ((hpcgen_combination = HPCGEN_INDEX * $1; hpcgen_combination < hpcgen_end; hpcgen_combination++)); do
        (hpcgen_run "${@:3}")
        hpcgen_status=$?
        if ((hpcgen_status)); then
            hpcgen_log "combination $hpcgen_combination failed with status $hpcgen_status"
            ((hpcgen_first_failure)) || hpcgen_first_failure=$hpcgen_status hpcgen_failed=$hpcgen_combination
        fi
    done
    [[ -z $hpcgen_failed ]] ||
        hpcgen_log "first failure: combination $hpcgen_failed on $HOSTNAME, status $hpcgen_first_failure"
    return "$hpcgen_first_failure"
}
