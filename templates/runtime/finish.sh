# shellcheck shell=bash disable=SC2034,SC2064

# A trap waits behind the program, which so has time to save.
hpcgen_begin() {
    local hpcgen_name
    hpcgen_killed=''
    for hpcgen_name in HUP INT TERM USR2; do
        trap "hpcgen_killed=$hpcgen_name; exit $((128 + $(kill -l "$hpcgen_name")))" "$hpcgen_name"
    done
    trap 'hpcgen_finish $?' EXIT
    hpcgen_mark 0
}

hpcgen_finish() {
    hpcgen_status=$1
    hpcgen_reset_shell
    ulimit -S -x hard
    for _ in {1..200}; do
        [[ $hpcgen_killed && $(jobs -pr) ]] || break
        sleep 0.1
    done
    hpcgen_stop_leftovers
    hpcgen_name_cause
}
