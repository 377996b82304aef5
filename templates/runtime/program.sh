# shellcheck shell=bash disable=SC2154

# Runs a rank's program. All that it starts holds a pipe open, by which this shell can wait for it.
hpcgen_run_program() {
    local hpcgen_status
    hpcgen_outlast_signals
    exec {hpcgen_alive}< <(:)
    (hpcgen_exec_program "$@")
    hpcgen_status=$?
    hpcgen_see_to_orphans
    return "$hpcgen_status"
}

hpcgen_exec_program() {
    eval "exec $hpcgen_alive>/dev/fd/$hpcgen_alive"
    hpcgen_exec "$@"
}

# A signal that has ended a shell above the program leaves the program to save. Anything else that the rank has left
# in the background would keep mpirun waiting.
hpcgen_see_to_orphans() {
    read -r -t 0 -u "$hpcgen_alive" && return
    if [[ $hpcgen_heard ]] && ((hpcgen_status > 128)); then
        cat <&"$hpcgen_alive"
    else
        hpcgen_stop_leftovers hpcgen_list_orphans
    fi
}

# One that has started a session of its own is a daemon, which other ranks may need.
hpcgen_list_orphans() {
    local hpcgen_process hpcgen_session
    hpcgen_session=$(hpcgen_session_of /proc/self)
    for hpcgen_process in /proc/[0-9]*; do
        [[ $hpcgen_process/fd/$hpcgen_alive -ef /dev/fd/$hpcgen_alive ]] || continue
        grep -qs '^flags:.*1$' "$hpcgen_process/fdinfo/$hpcgen_alive" || continue # the end for writing
        [[ $(hpcgen_session_of "$hpcgen_process") == "$hpcgen_session" ]] && echo "${hpcgen_process#/proc/}"
    done
}

hpcgen_session_of() {
    sed -En 's/.*\) . [0-9]+ [0-9]+ ([0-9]+) .*/\1/p' "$1/stat" 2>/dev/null
}
