# shellcheck shell=bash disable=SC2154

# A launcher that is killed leaves its workers running, and DeepSpeed's parent then reports success. So each worker
# writes to this pipe when it starts and when it has succeeded.
hpcgen_open_roll() {
    exec {hpcgen_roll_descriptor}<> <(:)
    hpcgen_roll=/proc/$BASHPID/fd/$hpcgen_roll_descriptor
}

hpcgen_sign_roll() {
    echo "$1" >"$hpcgen_roll"
} 2>/dev/null

# hpcgen_run_workers COUNT LAUNCHER ARG..., where COUNT workers must succeed, whatever the launcher reports.
hpcgen_run_workers() {
    local hpcgen_status hpcgen_entry hpcgen_started=() hpcgen_succeeded=0
    hpcgen_outlast_signals
    (hpcgen_exec "${@:2}")
    hpcgen_status=$?
    while read -r -t 0 -u "$hpcgen_roll_descriptor" && read -r -u "$hpcgen_roll_descriptor" hpcgen_entry; do
        if [[ $hpcgen_entry == succeeded ]]; then ((hpcgen_succeeded++)); else hpcgen_started+=("$hpcgen_entry"); fi
    done
    if ((hpcgen_status == 0)); then
        ((hpcgen_succeeded < $1)) || return 0
        hpcgen_log "error: $2 reports success, but its workers have not finished"
        hpcgen_status=1
    fi
    hpcgen_record_exit "$hpcgen_status" "${2##*/}"
    for hpcgen_entry in "${hpcgen_started[@]}"; do
        if [[ -z $hpcgen_heard ]] && grep -qs hpcgen_arrive "/proc/$hpcgen_entry/cmdline"; then
            kill "$hpcgen_entry"
            hpcgen_stop_descendants "$hpcgen_entry"
        fi
    done
    return "$hpcgen_status"
}
