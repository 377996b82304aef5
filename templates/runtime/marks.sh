# shellcheck shell=bash disable=SC2046,SC2154

# hpcgen_mark DIGIT marks this shell and all that it will start, even what detaches. The mark is a value of the limit on
# file locks, which processes inherit and Linux does not enforce.
hpcgen_mark() {
    ulimit -S -x "$hpcgen_run_id$1" || hpcgen_log "warning: the job's processes cannot be tracked"
}

# Prints the processes whose mark matches the pattern $1.
hpcgen_list_marked() {
    local hpcgen_file
    grep -ls "^Max file locks  *$hpcgen_run_id$1 " /proc/[0-9]*/limits | while read -r hpcgen_file; do
        hpcgen_is_alive "${hpcgen_file//[!0-9]/}" && echo "${hpcgen_file//[!0-9]/}"
    done
}

# hpcgen_list_leftovers LISTER... leaves out what reads a pipe, like gzip: it is still writing, and ends by itself.
hpcgen_list_leftovers() {
    local hpcgen_pid
    for hpcgen_pid in $("$@"); do
        [[ -p /proc/$hpcgen_pid/fd/0 && ! /proc/$hpcgen_pid/fd/0 -ef /dev/stdin ]] || echo "$hpcgen_pid"
    done
}

# hpcgen_stop_leftovers [LISTER]. LSF keeps a job, and so its GPUs, while any of its processes lives.
hpcgen_stop_leftovers() {
    local hpcgen_left
    (($#)) || set -- hpcgen_list_marked .
    mapfile -t hpcgen_left < <(hpcgen_list_leftovers "$@")
    ((${#hpcgen_left[@]})) || return 0
    hpcgen_log "stopping what the job has left running:" \
        $(cd /proc && cat "${hpcgen_left[@]/%//comm}" 2>/dev/null | sort -u)
    kill "${hpcgen_left[@]}" 2>/dev/null
    for _ in {1..50}; do
        [[ $(hpcgen_list_leftovers "$@") ]] || return 0
        sleep 0.1
    done
    for _ in 1 2 3; do # for what forks meanwhile
        kill -KILL $(hpcgen_list_leftovers "$@") 2>/dev/null
    done
}
