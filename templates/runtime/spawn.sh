# shellcheck shell=bash disable=SC2034,SC2064,SC2154

# hpcgen_spawn SIGNALS COMMAND... starts a command in the background, since a trap would wait behind one in the
# foreground, and passes the signals on to it. The command waits until that is in place.
hpcgen_spawn() {
    local hpcgen_name
    hpcgen_heard='' hpcgen_heard_by_all=''
    exec {hpcgen_gate}<> <(:) && wait "$!" 2>/dev/null # before 4.4, bash cannot wait for these, and says so
    exec {hpcgen_report}<> <(:) && wait "$!" 2>/dev/null
    # Bash loses a child's status if a trap interrupts `wait` as it ends. So one that has no traps waits, and reports.
    (
        trap - INT QUIT
        (
            trap - INT QUIT
            read -r -t 60 -u "$hpcgen_gate" _ || exit
            "${@:2}"
        ) <&0 &
        trap '' HUP INT TERM USR1 USR2
        echo "$!" >"/dev/fd/$hpcgen_report"
        wait "$!" 2>/dev/null
        echo "$?" >"/dev/fd/$hpcgen_report"
    ) <&0 &
    hpcgen_reporter=$!
    read -r -t 60 -u "$hpcgen_report" hpcgen_pid || hpcgen_die "cannot start a subshell"
    # A witness, which prints a line for each signal that reaches it too.
    coproc hpcgen_witness {
        trap : HUP INT TERM USR1 USR2
        while ! cat; do
            kill -0 $$ || break
            echo
        done
    } 2>/dev/null
    for hpcgen_name in $1; do
        trap "hpcgen_pass_on $hpcgen_name" "$hpcgen_name"
    done
    echo >"/dev/fd/$hpcgen_gate"
}

# Fails, with hpcgen_status set, once the command has ended. Until then, a `wait` for hpcgen_reporter is safe.
hpcgen_is_running() {
    kill -0 "$hpcgen_reporter" 2>/dev/null && ! read -r -t 0 -u "$hpcgen_report" && return
    hpcgen_status=137 # unless it has reported, it was killed
    read -r -t 0 -u "$hpcgen_report" && read -r -u "$hpcgen_report" hpcgen_status
    return 1
}

# Schedulers send a kill signal to every process, and a second copy would cut the program's handler short.
# It polls, since a `read -t` in a trap would take the timer of one that the signal has interrupted.
hpcgen_pass_on() {
    local hpcgen_before=$hpcgen_heard
    hpcgen_heard=$1
    [[ $1 != TERM || $hpcgen_before != TERM ]] || return 0
    for _ in {1..20}; do
        if read -r -t 0 -u "${hpcgen_witness[0]}" && read -r -u "${hpcgen_witness[0]}" _; then
            hpcgen_heard_by_all=$1
            return
        fi
        sleep 0.05
    done
    kill -s "${hpcgen_pass_as:-$1}" "$hpcgen_pid"
} 2>/dev/null
