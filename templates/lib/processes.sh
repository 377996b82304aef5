# shellcheck shell=bash disable=SC2034,SC2046,SC2154

# Prints the live processes whose mark starts with $1. A second argument narrows them to that session.
hpcgen_marked() {
    grep -ls ") [^Z] [0-9]* [0-9]* ${2:+$2 }" /dev/null \
        $(grep -ls "^Max file locks *$1" /proc/[0-9]*/limits | sed s/limits/stat/) | cut -d / -f 3
}

# A process that has ended is there for `kill -0` until its parent has waited for it.
hpcgen_is_alive() {
    grep -qs ') [^Z] ' "/proc/$1/stat"
}

# Waits a moment for process $1; `wait` could lose its status to a trap. A second copy of a signal would cut a handler
# short. So ours is passed on only if a witness outlives it by a second. This succeeds once the witness has gone.
hpcgen_watch() {
    ((hpcgen_ticks++)) || exec 7< <(trap - INT && ulimit -Sx hard && exec tail --pid="$1" -s 0.05 -f /dev/null)
    read -r -t 0.25 -u 7 _
    if (($? <= 128)); then
        [[ $hpcgen_pending ]] || ! kill -0 "$1" || sleep 0.5 # a signal for all may reach this shell last
        hpcgen_ticks=0 hpcgen_waited=0
    elif [[ $hpcgen_pending ]] && ((++hpcgen_waited % 5 == 0)); then
        kill -s "${2:-$hpcgen_pending}" "$1"
        hpcgen_pending='' hpcgen_passed_on=1
    fi
    ((hpcgen_ticks == 0))
}
