# shellcheck shell=bash disable=SC2034,SC2154

# Runs the program, and turns the warning into the signal that it expects.
hpcgen_relay() {
    local hpcgen_status hpcgen_relayed='' hpcgen_line=() hpcgen_member
    exec {hpcgen_alive}< <(:)
    hpcgen_spawn TERM hpcgen_exec_program "$@"
    trap hpcgen_warn_program URG
    trap 'hpcgen_heard=other' HUP INT USR1 USR2
    while hpcgen_is_running; do
        ((${#hpcgen_line[@]})) || wait "$hpcgen_reporter"
        for hpcgen_member in "${hpcgen_line[@]}"; do
            hpcgen_see_off "$hpcgen_member"
        done
    done
    if [[ -z $hpcgen_relayed ]]; then
        hpcgen_see_to_orphans
        return "$hpcgen_status"
    fi
    hpcgen_heard='' hpcgen_see_to_orphans
    read -r -t 5 -u "$hpcgen_alive" _ # for a tee or a gzip at the end of a pipe
    # Report success, or the launcher would kill the ranks that are still saving.
    hpcgen_log "rank $HPCGEN_RANK ended after the warning"
}

hpcgen_warn_program() {
    [[ $hpcgen_relayed ]] && return
    hpcgen_relayed=1 hpcgen_handlers=() hpcgen_halted=()
    hpcgen_find_descendants "$hpcgen_pid"
    hpcgen_find_handlers "$hpcgen_pid" 2>/dev/null
    if ((${#hpcgen_handlers[@]} == 0)); then
        hpcgen_log "warning: rank $HPCGEN_RANK has no handler for SIG$hpcgen_signal, so it ends without saving"
        hpcgen_handlers=("$hpcgen_pid" "${hpcgen_tree[@]}")
    fi
    # Or the rest of `train && evaluate` would run on unfinished work.
    ((${#hpcgen_halted[@]} == 0)) || kill -STOP "${!hpcgen_halted[@]}" 2>/dev/null
    kill -s "$hpcgen_signal" "${hpcgen_handlers[@]}" 2>/dev/null
}

# Finds the topmost processes that handle the signal: it would kill a shell above them, and their workers must not save.
# A shell counts only if nothing below it does. hpcgen_line gets them and all above them, children first, and
# hpcgen_halted those of the latter that run the job's own text. A script in a file is a program, and runs to its end.
hpcgen_find_handlers() {
    local child found=${#hpcgen_handlers[@]} handles=0 is_shell=0
    [[ $(<"/proc/$1/status") =~ SigCgt:.([0-9a-f]+) ]] &&
        handles=$((0x${BASH_REMATCH[1]} >> ($(kill -l "$hpcgen_signal") - 1) & 1))
    [[ $(readlink "/proc/$1/exe") == *sh ]] && is_shell=1
    if ((!handles || is_shell)); then
        for child in ${hpcgen_children[$1]}; do
            hpcgen_find_handlers "$child"
        done
    fi
    if ((found < ${#hpcgen_handlers[@]})); then
        ((is_shell)) && hpcgen_runs_text <"/proc/$1/cmdline" && hpcgen_halted[$1]=1
    elif ((handles)); then
        hpcgen_handlers+=("$1")
    else
        return
    fi
    hpcgen_line+=("$1")
}

# Whether the command line on standard input is that of `sh -c`.
hpcgen_runs_text() {
    local word
    read -rd '' word
    while read -rd '' word && [[ $word == @([-+]*|pipefail) ]]; do
        [[ $word =~ ^-[a-z]*c$ ]] && return 0 # in a trap, a bare return has the status from before it
    done
    return 1
}

# Waits for a process to end. A halted shell is ended first, by a signal that lets its EXIT trap run.
hpcgen_see_off() {
    [[ -z ${hpcgen_halted[$1]} ]] || { kill -ALRM "$1" && kill -CONT "$1"; }
    while hpcgen_is_alive "$1"; do
        sleep 0.05
    done
} 2>/dev/null
