# shellcheck shell=bash disable=SC2154

# hpcgen_run_each NOUN FUNCTION ITEM... runs FUNCTION ITEM for all items at once. The first to fail ends the others.
# Each reports its status on a pipe, since bash 4.2 has no `wait -n`. Without -t, a login's TMOUT would end the wait.
hpcgen_run_each() {
    local hpcgen_item hpcgen_status hpcgen_worst=0
    hpcgen_outlast_signals
    exec 9>&1
    for _ in "${@:3}"; do
        while read -r -t 99999999 hpcgen_status hpcgen_item; (($? > 128)); do :; done
        [[ $hpcgen_item ]] || hpcgen_status=1 hpcgen_item=unknown
        ((hpcgen_status)) || continue
        hpcgen_worst=$hpcgen_status
        [[ $hpcgen_heard == @(INT|TERM|USR2) ]] && continue # the others have had it too, and may be saving
        hpcgen_log "error: $1 $hpcgen_item ended with status $hpcgen_status"
        hpcgen_stop_descendants "$BASHPID"
        break
    done < <(
        hpcgen_outlast_signals
        for hpcgen_item in "${@:3}"; do
            {
                trap - INT QUIT
                hpcgen_outlast_signals
                ("$2" "$hpcgen_item") >&9 9>&-
                echo "$? $hpcgen_item"
            } &
        done
        until wait; do :; done
    )
    return "$hpcgen_worst"
}
