#!/bin/bash
#PBS -N job
#PBS -l walltime=04:00:00
#PBS -l select=2:ncpus=16:mpiprocs=4:ompthreads=4:ngpus=4:mem=64gb
#PBS -l place=scatter
#PBS -j oe
#PBS -k doe
#PBS -W umask=0022

# Written by hpcgen VERSION for the profile pbs. Start it with: qsub FILE
# shellcheck disable=1090,1091,2001,2013,2015,2016,2028,2030,2031,2034,2046,2064,2086,2094,2154,2155,2206,2317,2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_stop $? $LINENO' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    hpcgen_export_values
    export OMP_NUM_THREADS=4 CUDA_DEVICE_ORDER=PCI_BUS_ID # GPUs as the scheduler numbers them
    export "${hpcgen_picked[@]}" # the sweep's values stand, whatever was set above
    hpcgen_running='rank 0'
    export HPCGEN_RANK=0 HPCGEN_SIZE=1 HPCGEN_LOCAL_RANK=0 HPCGEN_LOCAL_SIZE=1 HPCGEN_GPU=0
    hpcgen_cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status) || :
    hpcgen_log "rank 0 of 1: GPU $CUDA_VISIBLE_DEVICES, cores $hpcgen_cpus"
    printf -v _node %s "${hpcgen_root-}"/sys/devices/system/cpu/cpu${hpcgen_cpus%%[-,]*}/node*/cpu${hpcgen_cpus##*[-,]}
    [[ $_node =~ /node([0-9]+)/|$ ]] && export HPCGEN_NUMA=${BASH_REMATCH[1]-}
    echo "training with lr=$lr and seed=$seed on GPU $CUDA_VISIBLE_DEVICES"
}

hpcgen_log() { printf 'hpcgen on %s: %s\n' "$HOSTNAME" "$*" >&2; }

hpcgen_stop() {
    set -- "$@" ": ${BASH_COMMAND%%$'\n'*}"
    [[ $- != *e* ]] || hpcgen_log "line $2 ended with status $1${3#: return}"
}

hpcgen_die() {
    hpcgen_log "error: $1"
    exit 1
}

hpcgen_export_values() {
    eval "hpcgen_picked=$hpcgen_values"
    export "${hpcgen_picked[@]}"
    for hpcgen_name in "${hpcgen_picked[@]}"; do
        [[ ! -v hpcgen_slot ]] || hpcgen_log "combination $HPCGEN_INDEX: $hpcgen_name"
    done
}

hpcgen_finish() { # a job may keep its GPUs while any of its processes lives: they get TERM, and 5 s later KILL
    hpcgen_reset_shell
    hpcgen_stop_leftovers
    read -r -t 0 -u "$hpcgen_causes" && read -r -u "$hpcgen_causes" hpcgen_noted hpcgen_who
    [[ ${hpcgen_noted-} == "$1" ]] || hpcgen_who="${hpcgen_running:-setup} on $HOSTNAME"
    (($1 == 0)) || hpcgen_log "${hpcgen_killed-}first failure: $hpcgen_who, status $1"
}

# What follows is not written for the options that a job may set.
hpcgen_reset_shell() {
    set -B +aCEefTux +o pipefail
    trap - ERR DEBUG
    unset IFS
    read -r HOSTNAME </proc/sys/kernel/hostname
}

# hpcgen_stop_leftovers [SESSION [TENTHS]] waits, then ends all with our mark but pipes' readers: TERM, later KILL.
hpcgen_stop_leftovers() {
    ulimit -Sx hard
    for ((_round = -${2:-0}; _round < 53; _round++)); do
        _left=() _alive="\) [^Z] [0-9]+ [0-9]+ ${1:+$1 }" # no zombie, and in that session
        for _file in $(LC_ALL=C grep -ls "^Max file locks *${hpcgen_mark:?}" /proc/[0-9]*/limits); do
            [[ $_round -ge 0 && -z ${_all-} && -p ${_file%/*}/fd/0 && ! ${_file%/*}/fd/0 -ef /dev/stdin ]] && continue
            read -r _row <"${_file%/*}/stat" && [[ $_row =~ $_alive ]] && _left+=("${_file//[^0-9]/}")
        done 2>/dev/null
        ((${#_left[@]})) || break
        ((_round)) || hpcgen_log "stopping what the job has left running:" $(cd /proc && sort -u "${_left[@]/%//comm}")
        kill -$((_round == 0 ? 15 : _round < 50 ? 0 : 9)) "${_left[@]}" 2>/dev/null && sleep 0.1
    done
}

# Each host has a journal, with lines of INDEX STATE STARTS STATUS HOST TIME. Only a restart takes them over.
hpcgen_open_farm() {
    hpcgen_farm_folder=$HPCGEN_SUBMIT_DIR/.hpcgen/farm-$HPCGEN_JOB_ID
    ((0)) || rm -rf "$hpcgen_farm_folder"
    [[ -f $0 ]] && grep -q hpcgen_open_farm "$0" || hpcgen_die "a farm's script must be run from a file"
    (
        umask 077 && mkdir -p "$hpcgen_farm_folder" && cat "$0" >|"$hpcgen_farm_folder/script" &&
            cd "$hpcgen_farm_folder" && rm -rf claims && mkdir claims && echo 1 >|format && echo 0 >|next &&
            touch journal.{0..1} && { [[ -e ../.gitignore ]] || echo '*' >../.gitignore; }
    ) || hpcgen_die "cannot keep the farm's state in $hpcgen_farm_folder"
}

hpcgen_list_values() { # hpcgen_list_values NAME STRIDE VALUE... The value changes every STRIDE members
    echo "axis $2"
    printf "value $1=%q\n" "${@:3}"
}

# Writes each member's index and values, and then those that have yet to run. A member that has failed stays failed
# if the farm has requeued itself. After a crash, or a requeue by others, it gets its tries again.
hpcgen_list_members() (
    cd "$hpcgen_farm_folder" && export LC_ALL=C && awk '
        $1 == "axis" { stride[++axes] = $2 }
        $1 == "value" { value[axes, count[axes]++] = substr($0, 7) }
        $1 == "indices" { for (i = $2; i <= $3; i += $4) {
            for (a = 1; a <= axes; a++) values = values " " value[a, int(i / stride[a]) % count[a]]
            print i, "(" values " )"
            values = ""
        } }' >|members && awk -v over="^[0-9]+ (done$([[ ! -e continues ]] || echo '|failed')) " '
        FILENAME != "members" && $3 >= starts[$1] + 0 {
            starts[$1] = $3
            last[$1] = $0
        }
        FILENAME != "members" { next }
        last[$1] !~ over { print place++, starts[$1] + 0, $0 }' journal.* members >|todo && rm -f continues
)

# Runs the farm in a subshell, so that neither its traps nor a signal can skip what follows.
hpcgen_supervise_farm() {
    set -B +aCefu +o pipefail
    hpcgen_mark=$((10**6 + BASHPID)) hpcgen_deadline=$((1 << 62)) hpcgen_running=setup hpcgen_ending='done'
    exec {hpcgen_news}<> <(:) {hpcgen_causes}<> <(:) && wait # by which the job tells how far it has come
    for hpcgen_name in HUP INT TERM USR1 USR2; do
        trap "hpcgen_heard=$hpcgen_name hpcgen_pending=$hpcgen_name" "$hpcgen_name"
    done
    (
        trap - INT QUIT
        ulimit -Sx $((hpcgen_mark * 10)) # marks what the job starts: it is inherited, and not enforced
        hpcgen_farm "$@"
    ) <&0 &
    hpcgen_await_job $! 2>/dev/null
    ((SECONDS < hpcgen_deadline)) || hpcgen_log "warning: the program is still running, but the grace is nearly over"
    read -r -t 0 -u "$hpcgen_news" && read -r -u "$hpcgen_news" hpcgen_running
    hpcgen_tally
    if [[ $hpcgen_ending == 'done' && ($hpcgen_failure || $hpcgen_unfinished != 0) ]]; then
        hpcgen_leave_cause "${hpcgen_failure:=1 members that did not finish}"
        hpcgen_status=${hpcgen_failure%% *} hpcgen_ending=failed
    fi
    hpcgen_stop_leftovers
    for hpcgen_text in "${hpcgen_lines[@]:0:${#hpcgen_lines[@]} - 1}"; do
        hpcgen_log "$hpcgen_text"
    done
    case $hpcgen_ending in
    done | failed) rm -rf "$hpcgen_farm_folder"/{claims,next,script,todo} ;;
    esac
    read -r -t 0 -u "$hpcgen_causes" && read -r -u "$hpcgen_causes" hpcgen_noted hpcgen_who
    [[ ${hpcgen_noted-} == "$hpcgen_status" ]] || hpcgen_who="$hpcgen_running on $HOSTNAME"
    ((hpcgen_status == 0)) ||
        hpcgen_log "${hpcgen_killed:+killed by SIG$hpcgen_killed; }first failure: $hpcgen_who, status $hpcgen_status"
    return $((hpcgen_status))
}

hpcgen_farm() {
    set -B +aCefu +o pipefail
    cd "$HPCGEN_SUBMIT_DIR" || exit
    echo 'the farm' >"/dev/fd/$hpcgen_news"
    ulimit -Sx $((hpcgen_mark * 10 + 1))
    hpcgen_log "the farm has $(wc -l <"$hpcgen_farm_folder/todo") members to run, 8 at once"
    trap : USR1 # which is for the members
    hpcgen_on_all_nodes hpcgen_work </dev/null
    return 0 # the journals say how it went
}

hpcgen_on_all_nodes() ( # runs a function once on each host, beside the ranks
    hpcgen_stage='' hpcgen_folder=$PWD hpcgen_home=$HOSTNAME
    # Launchers would send this host's GPU list to every host, where it names another job's GPUs. It counts only here.
    _of_host=$(compgen -e | grep -E '^((CUDA|ROCR|HIP)_VISIBLE_DEVICES|CUDA_MPS_PIPE_DIRECTORY|GPU_DEVICE_ORDINAL)')
    hpcgen_held=$(declare -p ${_of_host:-PATH} | sed -E 's/^declare -x (\w+)/[[ -v \1 ]] || export \1/')
    unset $_of_host
    export hpcgen_stage=$(hpcgen_pack)
    trap hpcgen_heard=1 HUP INT TERM USR1 USR2
    hpcgen_on_hosts "$1" "$(cut -d ' ' -f -$hpcgen_nodes <<<"$HPCGEN_HOSTS")"
)

hpcgen_pack() { # other hosts cannot see this file, so its settings and functions travel in a variable
    umask -p
    ulimit -S -{c,l,n,s,u,v} | sed -E 's,.*(-.)\) *(.*),ulimit -S \1 \2 2>/dev/null || ulimit -S \1 hard,'
    declare -p "${!hpcgen_@}"
    declare -f $(compgen -A function hpcgen_ | grep -Evx 'hpcgen_(job|(own_)?cleanup)')
}

# hpcgen_on_hosts FUNCTION HOSTS. pbs_tmrsh passes on no variable and no signal, and neither does PBS to other hosts.
# It also cuts an argument at its first newline, and every user can read those. So all goes through a private folder.
hpcgen_on_hosts() (
    ulimit -Sx $((hpcgen_mark = $(ulimit -Sx) % 10**8 * 10**6 + 9 * 10**5 + BASHPID % 10**5)) # extends the job's mark
    trap hpcgen_heard=1 HUP INT TERM USR1 USR2
    hpcgen_link=$(mktemp -d "$HPCGEN_SUBMIT_DIR/.hpcgen-XXXXXX" 2>/dev/null || mktemp -d "$HOME/.hpcgen-XXXXXX") ||
        hpcgen_die "cannot make a folder that the other hosts see"
    trap 'rm -rf "$hpcgen_link" && wait' EXIT
    _hosts=($2) _log=$(stat -Lc %d:%i /proc/$BASHPID/fd/{1,2})
    {
        declare -p hpcgen_link $(compgen -e |
            grep -Evx 'PBS_(NODENUM|NODEFILE|TASKNUM|JOBCOOKIE|MOMPORT)|NCPUS|(OLD)?PWD|SHLVL|(SHELL|BASH)OPTS|_')
        declare -fx
        echo 'eval "$hpcgen_stage" && hpcgen_away "$@"'
    } >"$hpcgen_link/start" 3>"$hpcgen_link/order"
    (
        trap 'echo TERM >"$hpcgen_link/order" && exit' TERM
        while [[ -e $hpcgen_link/start ]]; do
            sleep 0.2
        done
    ) &>/dev/null &
    exec 9>&1
    mapfile -t hpcgen_outcomes <<<"$(
        for _item in $2; do
            {
                trap : HUP INT TERM USR1 USR2
                hpcgen_on_host "$1" "$_item" >&9 9>&-
                echo "$? $_item"
            } &
        done | (trap '' HUP INT TERM USR1 USR2 && exec sed -u '/^0 /!q') # up to the first failure
    )"
    read -r hpcgen_status _item <<<"${hpcgen_outcomes[-1]}"
    [[ $_item ]] && ((hpcgen_status || ${#hpcgen_outcomes[@]} == ${#_hosts[@]})) || hpcgen_status=1 _item=unknown
    ((hpcgen_status)) || return 0
    [[ ${hpcgen_heard-} ]] || hpcgen_log "error: host $_item ended with status $hpcgen_status"
    [[ ${hpcgen_heard-} ]] || { rm "$hpcgen_link/start" && echo stop >"$hpcgen_link/order"; }
    _all=1 hpcgen_stop_leftovers '' $((hpcgen_heard ? 10**9 : 3)) # after a signal, the others may be saving
    return "$hpcgen_status"
)

hpcgen_away() { # runs a function on another host, beside a shell that obeys the first host's order
    hpcgen_mark=$((2 * 10**7 + $$))
    (hpcgen_obey >/dev/null &)
    ulimit -Sx "$hpcgen_mark"
    "$@"
}

hpcgen_obey() {
    until _order=$(cat "$hpcgen_link/order" 2>/dev/null || echo stop) && [[ $_order ]]; do
        kill -0 $$ 2>/dev/null && sleep 0.5 || return
    done
    [[ $_order != TERM ]] || kill $(hpcgen_marked "$hpcgen_mark") 2>/dev/null
    [[ $_order != stop ]] || _all=1 hpcgen_stop_leftovers
}

# Prints the live processes whose mark starts with $1. A second argument narrows them to that session.
hpcgen_marked() {
    grep -ls ") [^Z] [0-9]* [0-9]* ${2:+$2 }" /dev/null \
        $(grep -ls "^Max file locks *$1" /proc/[0-9]*/limits | sed s/limits/stat/) | cut -d / -f 3
}

# A task writes to PBS's own log, whatever its caller does. If the launch writes elsewhere, the output comes by files.
hpcgen_on_host() (
    if [[ $2 == "$hpcgen_first_host" ]]; then
        exec bash --norc -c 'eval "${hpcgen_stage:?did not reach this host}" && "$@"' bash "$@"
    fi
    trap '' HUP INT TERM USR1 USR2 # only pbs_tmrsh can tell when its task has ended
    [[ $_log != "$hpcgen_pbs_log" ]] || exec pbs_tmrsh "$2" /bin/bash "$hpcgen_link/start" "$@" </dev/null
    touch "$hpcgen_link/$2".{1,2}
    pbs_tmrsh "$2" /bin/bash -c 'exec /bin/bash "$0/start" "$@" >>"$0/$2.1" 2>>"$0/$2.2"' "$hpcgen_link" "$@" &
    _pid=$!
    hpcgen_follow "$hpcgen_link/$2.2" "$_pid" >&2 &
    hpcgen_follow "$hpcgen_link/$2.1" "$_pid"
    wait $!
    wait "$_pid"
)

hpcgen_follow() { # prints the file $1 until the process $2 has ended; NFS shows its last lines only once it is reopened
    tail -c +1 -f -s 0.1 --pid="$2"
    cat 3<"$1"
} <"$1"

hpcgen_work() { # runs on each host. It reports success, or the launcher would end the other hosts' members
    trap 'exit 0' EXIT
    read -r HOSTNAME </proc/sys/kernel/hostname
    if [[ $HOSTNAME != "$hpcgen_home" ]]; then
        [[ -z ${hpcgen_stale-} ]] || unset CUDA_VISIBLE_DEVICES
        _list=$(grep -sm 1 ^CUDA_VISIBLE_DEVICES= "$PBS_NODEFILE.env") && export "${_list?}"
    fi
    [[ $HOSTNAME != "$hpcgen_home" ]] || eval "$hpcgen_held"
    [[ -w ${XDG_RUNTIME_DIR-} ]] || unset XDG_RUNTIME_DIR
    [[ -w ${TMPDIR:-/tmp} ]] || mkdir -m 700 -- "$TMPDIR" 2>/dev/null || unset TMPDIR
    ulimit -Sx $((hpcgen_mark = $(ulimit -Sx) * 10 + 1)) # extends the launch's mark
    [[ $PWD == "$hpcgen_folder" ]] || cd -- "$hpcgen_folder" || hpcgen_die "cannot enter the folder $hpcgen_folder"
    [[ " $HPCGEN_HOSTS " == *" $1 "* ]] || hpcgen_die "$1 is not one of $HPCGEN_HOSTS"
    hpcgen_node_rank=$(sed "s/ $1 .*//" <<<" $HPCGEN_HOSTS " | wc -w)
    HPCGEN_HOSTS=$(cut -d ' ' -f "$((hpcgen_node_rank + 1))" <<<"$HPCGEN_HOSTS")
    hpcgen_nodes=1 hpcgen_per_node=1 hpcgen_moved=1
    export HPCGEN_NODES=1 HPCGEN_TASKS=1 HPCGEN_NPROC=1 PET_NPROC_PER_NODE=1
    hpcgen_first_host=${HPCGEN_HOSTS%% *}
    hpcgen_survey
    trap : HUP INT TERM USR1 USR2
    for hpcgen_slot in {0..3}; do
        hpcgen_fill_slot &
    done
    until wait; do :; done
}

hpcgen_survey() { # notes the job's GPUs on this host, and divides its cores among them
    hpcgen_surveyed=$HOSTNAME
    hpcgen_find_gpus
    ((${#hpcgen_gpus[@]} == 4)) || hpcgen_die "this host has too few GPUs to share out"
    hpcgen_host_gpus=("${hpcgen_gpus[@]}")
    if ! hpcgen_locate_gpus; then
        hpcgen_log "the cores are shared out evenly: $hpcgen_why"
        hpcgen_near="$(sed -n 's/^Cpus_allowed_list:.//p' "${hpcgen_root-}/proc/self/status");"
    fi
    mapfile -t hpcgen_host_cpus < <(hpcgen_place 0 3 4 4 "$hpcgen_near")
}

hpcgen_find_gpus() { # takes the job's GPUs from the scheduler's list; a wedged driver leaves nvidia-smi unkillable
    local _query=('--query-gpu=index,uuid,pci.bus_id' '--format=csv,noheader') IFS=$', \n'
    [[ ${CUDA_VISIBLE_DEVICES-} != *MIG-[0-9a-f]* ]] || _query=(-L) # only this listing ties a MIG device to its GPU
    read -rN 99999 -t 45 hpcgen_listed < <(exec timeout -s KILL 46 nvidia-smi "${_query[@]}" 2>/dev/null) || :
    hpcgen_gpus=(${CUDA_VISIBLE_DEVICES-$(grep -o '^[0-9]\+' <<<"$hpcgen_listed" || :)})
    [[ -v CUDA_VISIBLE_DEVICES || ${#hpcgen_gpus[@]} == 4 ]] || # or some could be another job's
        hpcgen_die "CUDA_VISIBLE_DEVICES is unset and ${#hpcgen_gpus[@]} GPUs are in sight: cannot tell the job's 4"
    [[ ${hpcgen_gpus-} != ?(-*|NoDevFiles*) ]] || hpcgen_die "this host gave the job no GPU in CUDA_VISIBLE_DEVICES"
    ((${#hpcgen_gpus[@]} >= 4 || ${HPCGEN_LOCAL_RANK:-0} || ${#hpcgen_units[@]})) ||
        hpcgen_log "warning: the job asked for 4 GPUs here, but has only ${hpcgen_gpus[*]}"
    hpcgen_gpus=("${hpcgen_gpus[@]:0:4}")
    export CUDA_VISIBLE_DEVICES="${hpcgen_gpus[*]}"
}

hpcgen_locate_gpus() { # sets hpcgen_near to the CPUs next to each GPU, or fails and sets hpcgen_why
    local _root=${hpcgen_root-} _online=${hpcgen_root-}/sys/devices/system/node/online IFS=$'\n' LC_ALL=C
    hpcgen_near=''
    for _gpu in "${hpcgen_gpus[@]}"; do
        hpcgen_why="cannot tell which cores are next to GPU $_gpu" _name=${_gpu/#MIG-GPU/GPU} _found='' _device=/none
        [[ ${hpcgen_listed#GPU } == [0-9]* ]] || hpcgen_why+=" (nvidia-smi is missing, fails or hangs)"
        for _row in $hpcgen_listed; do
            [[ $_row == " "* ]] || _card=$_row # MIG devices are listed below their GPU
            [[ ${_row#GPU } == "$_gpu"[,:]* || $_gpu == [GM]* && $_row == *" ${_name%%/*}"* ]] && _found=$_card && break
        done
        [[ $_found =~ :\ (GPU-[^\)]+) ]] && _found=$(grep -ls "${BASH_REMATCH[1]}" "$_root"/proc/driver/nvidia/gpus/*/*)
        [[ ${_found,,} =~ [1-9a-f]?....:..:..\.. ]] && _device=$_root/sys/bus/pci/devices/${BASH_REMATCH[0]}
        read -r _numa <"$_device/numa_node" && ((_numa >= 0)) || ! grep -q '[-,]' "$_online" || return
        read -r _list <"$_device/local_cpulist" && hpcgen_near+="$_list;" || return
    done 2>/dev/null
}

# hpcgen_place FROM TO RANKS CPUS_PER_RANK 'NEAR;...' [STATUS] divides a host's cores, given those next to each GPU.
# For ranks FROM to TO it prints CPUS:NUMA_NODE:FAR_RANKS. All ranks work out the same answer, so they need not talk.
hpcgen_place() {
    LC_ALL=C awk -v from="$1" -v to="$2" -v ranks="$3" -v wanted="$4" -v lists="$5" -v root="$hpcgen_root" -v OFS=: '
    function read(file,    text) {
        if ((getline text <(file = root "/sys/devices/system/" file)) > 0 && !close(file)) return text
    }
    function expand(list, ids,    span, s, id, n) { # fills ids[1..n] from a list such as 0-3,8, and returns n
        for (s = 1; s <= split(list, span, ","); s++) if (span[s] != "")
            for (id = span[s] + 0; id <= substr(span[s], index(span[s], "-") + 1) + 0; id++) ids[++n] = id
        return n
    }
    function grow(rank, goal,    home, cost, step, n, best, c) { # nearest first: free cores, then from larger shares
        split(read("node/node" number[home = node_of[near[rank] + 0]] "/distance"), cost, " ")
        for (step = 1; step < nodes && size[rank] < goal; step *= 2) # on a tie, close numbers tend to share a socket
            for (n = 1; n <= nodes; n++) cost[n] += (int((n - 1) / step) + int((home - 1) / step)) % 2 * step / 1e4
        for (step = 0; step < 2 * nodes && size[rank] < goal; step++) {
            for (n = best = 1; n <= nodes; n++) if (cost[n] < cost[best]) best = n
            cost[best] += 1000
            for (c = 1; c <= cores && size[rank] < goal; c++) {
                if (node_of[cpus[c] + 0] != best || owner[c] && (step < nodes || size[owner[c]] <= goal)) continue
                size[owner[c]]--
                size[owner[c] = rank]++
            }
        }
    }
    /^Cpus_allowed_list/ { for (i = cpu_count = expand($2, usable); i > 0; i--) allowed[usable[i]] = 1 }
    /^Mems_allowed_list/ { for (i = expand($2, ids); i > 0; i--) memory[ids[i]] = ids[i] }
    END {
        for (n = nodes = expand(read("node/online"), number); n > 0; n--)
            for (i = expand(read("node/node" number[n] "/cpulist"), ids); i > 0; i--) node_of[order[++k] = ids[i]] = n
        for (i = 1; i <= k; all = " " all) if (allowed[cpu = order[i++]] > 0) # lists the cores, like "48,176, 49,177,"
            for (t = expand(read("cpu/cpu" cpu "/topology/thread_siblings_list"), twin); t > 0; t--)
                if (allowed[twin[t]]-- > 0) all = twin[t] "," all
        if (!(threads = gsub(/,/, ",", all))) exit
        for (n = 0; n < ranks; n += threads) copies = copies " &"
        if (split(all, cpus, " ") < ranks) gsub(/[0-9]+,/, copies, all) # deal threads, each as often as it takes
        fair = int((cores = split(all, cpus, " ")) / ranks)
        need = int((wanted * cores - 1) / threads) + 1
        for (r = 1; r <= ranks; r++) near[r] = next_to[int((r - 1) * (split(lists, next_to, ";") - 1) / ranks) + 1]
        for (r = 1; r <= ranks; r++) for (i = expand(near[r], ids); i > 0; i--)
            if (last_rival[ids[i]] != r) rivals[ids[i]] = rivals[ids[i]] " " (last_rival[ids[i]] = r)
        for (c = 1; c <= cores; c++) count[rivals[cpus[c] + 0]]++ # cores near the same ranks are divided evenly
        for (c = 1; c <= cores; c++) if ((n = split(key = rivals[cpus[c] + 0], group, " ")))
            size[owner[c] = group[int(dealt[key]++ * n / count[key]) + 1]]++
        for (r = 1; r <= ranks; r++) if (!size[r]) far[1] = far[1] " " (r - 1) # for the first rank to report
        for (r = 1; r <= ranks; r++) grow(r, need < fair && size[r] ? need : fair) # no further yet: none may starve
        for (r = 1; r <= ranks && need > fair; r++) grow(r, fair + 1)
        for (c = 1; c <= cores; c++) share[owner[c]] = share[owner[c]] cpus[c]
        for (r = from + 1; r <= to + 1; r++) {
            for (i = expand(share[r], ids); i > 0; i--) mine[ids[i]] = r
            for (i = 1; i <= cpu_count; i++) if (mine[c = usable[i]] == r && (mine[c - 1] != r || mine[c + 1] != r))
                ranges[r] = ranges[r] (mine[c - 1] == r ? "-" : ",") c
            for (i = expand(near[r], ids); i > 0; i--) homes[r] += !seen[r, home = node_of[ids[i]]]++
            print substr(ranges[r], 2), (nodes > 1 && homes[r] == 1 ? memory[number[home]] : ""), far[r]
        }
    }' "${6:-$hpcgen_root/proc/self/status}" 2>/dev/null
}

hpcgen_fill_slot() { # runs one member after another on this slot's share
    hpcgen_units=("$hpcgen_slot")
    hpcgen_enter_share
    local _settings=$(declare -p "${!hpcgen_@}") _stopping='' _signal='' _pid='' _shell _starts _values _try
    read -ra _shell <"$hpcgen_farm_folder/script"
    exec 5<"$hpcgen_farm_folder/todo" 7< <(trap - INT && ulimit -Sx hard && exec tail --pid=$$ -f /dev/null)
    trap "kill $! 2>/dev/null" EXIT
    trap '_stopping=killed _signal=kill' HUP INT TERM USR2
    trap '_signal=${_signal:-other}' USR1
    while [[ -z $_stopping ]] && hpcgen_claim_member; do
        for ((_try = 0; _try <= 1 && ${#_stopping} == 0; _try++)); do
            hpcgen_try_member && break
        done
    done
}

hpcgen_enter_share() { # confines this shell to the GPUs in hpcgen_units
    [[ $hpcgen_surveyed == "$HOSTNAME" ]] || hpcgen_survey
    local IFS=, _unit _cpus=''
    hpcgen_gpus=()
    for _unit in "${hpcgen_units[@]}"; do
        hpcgen_gpus+=("${hpcgen_host_gpus[_unit]}") _cpus+=${_cpus:+,}${hpcgen_host_cpus[_unit]%%:*}
    done
    export CUDA_VISIBLE_DEVICES="${hpcgen_gpus[*]}"
    [[ $_cpus ]] && taskset -pc "$_cpus" "$BASHPID" &>/dev/null ||
        hpcgen_log "running unbound: sysfs shows no cores, or awk or taskset is missing or fails"
}

# Of the slots that make one file, only one succeeds, also on NFS. The file `next` spares them from trying each in turn.
hpcgen_claim_member() {
    local _place _next=0 _error
    while read -r -u 5 _place _starts HPCGEN_INDEX _values; do
        ((_place >= _next)) || continue
        read -r _next <"$hpcgen_farm_folder/next"
        [[ $_next =~ ^[0-9]+$ && -e $hpcgen_farm_folder/claims/$((_next - 1)) ]] || _next=0
        ((_place >= _next)) || continue
        if _error=$(LC_ALL=C && set -C && { : >"$hpcgen_farm_folder/claims/$_place"; } 2>&1); then
            printf '%-9d\n' $((_place + 1)) 9<>"$hpcgen_farm_folder/next" >&9
            return 0
        fi
        [[ $_error == *exist* || $_stopping ]] || hpcgen_die "a slot stops: ${_error#*: }"
    done
    false
}

hpcgen_try_member() { # fails if the member should be tried again
    local _status _state=failed
    hpcgen_write_journal started $((++_starts)) -
    (
        trap - INT QUIT
        export HPCGEN_INDEX HPCGEN_RESTART=$((_starts - 1))
        exec >>"job-${HPCGEN_JOB_ID?}_${HPCGEN_INDEX?}.out" 2>&1 5<&- 7<&- || exit
        hpcgen_member=$_settings$'\n'"hpcgen_values=${_values@Q}" \
            exec "${_shell[@]#\#!}" "$hpcgen_farm_folder/script" "${hpcgen_arguments[@]}"
    ) &
    _pid=$!
    [[ $_stopping != killed ]] || kill "$_pid" # it has come too late for the signal
    until [[ ${_status-} && -z $_signal ]]; do # a trap cuts `wait` short
        # A second copy of a signal would cut a handler short. So ours is passed on only if the witness has had none.
        [[ $_signal == kill ]] && { read -r -t 1 -u 7 _ || (($? > 128)); } && kill $(hpcgen_marked $((10**6 + _pid)))
        _signal=''
        wait "$_pid"
        _status=$?
    done 2>/dev/null
    ((_status <= 128)) || [[ $_stopping ]] || sleep 0.5 # a signal for all may reach this shell last
    (hpcgen_mark=$((10**6 + _pid)) && hpcgen_stop_leftovers) # before the next member gets these GPUs
    _pid=''
    [[ $_stopping != killed ]] || _state=stopped
    [[ $_state == stopped ]] || ((_try == 1)) || _state=retried
    ((_status)) || _state='done'
    hpcgen_write_journal "$_state" "$_starts" "$_status"
    [[ $_state != @(done|stopped) ]] || return 0
    hpcgen_log "member $HPCGEN_INDEX ended with status $_status, in try $((_try + 1)) of 2"
    false
}

hpcgen_write_journal() { # on NFS, only the processes of one host can append to a file safely
    printf '%s %s %(%s)T\n' "$HPCGEN_INDEX $*" "$HOSTNAME" -1 >>"$hpcgen_farm_folder/journal.$hpcgen_node_rank" ||
        hpcgen_die "a slot stops, since it cannot write its journal"
}

# Sets hpcgen_status and hpcgen_ending. If a signal ends the job, its program is given time to save.
hpcgen_await_job() {
    while kill -0 "$1" && ((SECONDS < hpcgen_deadline)); do
        hpcgen_watch "$1" && hpcgen_heed
    done
    kill -0 "$1" || wait "$1" || hpcgen_status=$? hpcgen_ending=failed
    [[ $hpcgen_killed ]] || ((hpcgen_status <= 128)) || sleep 0.5 # a signal for all may reach this shell last
    hpcgen_heed
    if [[ -z $hpcgen_killed && $hpcgen_heard && $hpcgen_status -gt 128 ]]; then # not the scheduler's, yet fatal
        hpcgen_killed=$hpcgen_heard hpcgen_deadline=$((SECONDS + 24))
        [[ -z $hpcgen_passed_on ]] || kill $(hpcgen_marked "${hpcgen_mark}1")
    fi
    while [[ $hpcgen_killed && $SECONDS -lt $hpcgen_deadline && $(hpcgen_marked "${hpcgen_mark}1") ]]; do
        sleep 0.1
        hpcgen_heed
    done
    # A program that saves and exits with 0 has not finished.
    [[ $hpcgen_killed ]] && hpcgen_ending=killed hpcgen_status=${hpcgen_status:-$((128 + $(kill -l "$hpcgen_killed")))}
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

# After the scheduler's kill signal, the program has four fifths of the grace. The rest is for what follows.
hpcgen_heed() {
    local _signal=$hpcgen_pending _grace
    hpcgen_pending=''
    [[ $_signal == TERM ]] || return 0
    _grace=$(timeout 2 qstat -Qf "$PBS_QUEUE" | awk '$1 == "kill_delay" { n = $3 } END { print n ? n : 10 }')
    hpcgen_killed=$_signal _grace=$((SECONDS + _grace * 4 / 5))
    ((hpcgen_deadline < _grace)) || hpcgen_deadline=$_grace
}

# Sets hpcgen_lines to the closing list, hpcgen_unfinished to a count, and hpcgen_failure to a status and a member.
hpcgen_tally() {
    mapfile -t hpcgen_lines < <(cd "$hpcgen_farm_folder" && LC_ALL=C awk '
        FILENAME != "members" && $3 >= starts[$1] + 0 {
            starts[$1] = $3
            last[$1] = $0
        }
        FILENAME != "members" { next }
        { split(last[$1], end, " ") }
        end[2] == "done" { done++ }
        end[2] != "failed" { next }
        !failed++ { first = end[4] " member " $1 " on " end[5] }
        { list = list "," $1 }
        { values = substr($0, length($1) + 3, length($0) - length($1) - 4) }
        failed <= 50 { print "member " $1 " has failed on " end[5] " with status " end[4] (values ? ":" values : "") }
        END {
            if (failed) print "failed members: " substr(list, 2)
            left = 40 - done - failed
            print "of 40 members, " done + 0 " succeeded, " failed + 0 " failed and " left " did not finish"
            print left, first
        }' journal.* members)
    read -r hpcgen_unfinished hpcgen_failure < <(printf '%s\n' "${hpcgen_lines[@]: -1}")
    hpcgen_unfinished=${hpcgen_unfinished:-40}
}

hpcgen_leave_cause() { # STATUS WHO, in place of any earlier one
    read -r -t 0 -u "$hpcgen_causes" && read -r -u "$hpcgen_causes" _
    echo "$1" >"/dev/fd/$hpcgen_causes"
}

if [[ -v hpcgen_member ]]; then # a slot has started this script for one member
    eval "$hpcgen_member" && unset hpcgen_member
    exec {hpcgen_causes}<> <(:) # here a launch leaves the cause of its failure
    ulimit -Sx $((hpcgen_mark = 10**7 + BASHPID * 10)) || : # marks what we start: it is inherited, and not enforced
    for hpcgen_name in HUP INT TERM USR2; do # a trap waits behind the program, which so has time to save
        trap "hpcgen_killed='killed by SIG$hpcgen_name; ' && exit $((128 + $(kill -l "$hpcgen_name")))" "$hpcgen_name"
    done
    trap 'hpcgen_finish $?' EXIT
    hpcgen_job "$@"
    exit
fi

read -r HOSTNAME </proc/sys/kernel/hostname # the submitter's variables come along: drop a login's and an outer job's
unset HPCGEN_{INDEX,RESTART,STATUS,ENDING,GPU,{,LOCAL_}{RANK,SIZE}} PMI_{RANK,SIZE,FD,PORT} ${!MPI_LOCAL*} \
    PMIX_MCA_preg JAX_LOCAL_DEVICE_IDS ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
[[ -v PMIX_RANK ]] && unset $(compgen -e | grep -E '(PMIX|OMPI)_(.*(RANK|SIZE)|NAME|SERV|MCA_(ess|orte|pmi|.*policy))')
[[ ! -v LOCAL_RANK && ! (-v RANK && -v WORLD_SIZE) ]] || # unless they are the user's
    unset {,LOCAL_,NODE_,GROUP_}RANK {,LOCAL_}WORLD_SIZE MASTER_{ADDR,PORT} ${!TORCHELASTIC_*}
for hpcgen_name in XDG_RUNTIME_DIR TMPDIR TMP TEMP; do
    [[ ${!hpcgen_name-} != /* || -w ${!hpcgen_name} ]] || mkdir -m 700 "${!hpcgen_name}" 2>&- || unset "$hpcgen_name"
done
HPCGEN_HOSTS=$(awk '!seen[$0]++' "${PBS_NODEFILE:-/dev/null}" | xargs) hpcgen_id=${PBS_JOBID:-$$} # like 205[3].server
export HPCGEN_HOSTS=${HPCGEN_HOSTS:-$HOSTNAME} HPCGEN_JOB_ID=${hpcgen_id%%[.[]*}
export HPCGEN_SUBMIT_DIR=${PBS_O_WORKDIR:-$PWD}
hpcgen_first_host=${HPCGEN_HOSTS%% *} hpcgen_pbs_log=$(stat -Lc %d:%i /proc/$$/fd/{1,2})
[[ ! -v CUDA_VISIBLE_DEVICES || -e ${PBS_NODEFILE-}.env || ! -v PBS_JOBID ]] || # qsub -V brings the submitter's GPUs
    [[ $(timeout 20 qstat -fw "$PBS_JOBID") != *[\ ,]CUDA_VISIBLE_DEVICES=* ]] ||
    { hpcgen_stale=1 && unset CUDA_VISIBLE_DEVICES; }
export HPCGEN_JOB_NAME=job HPCGEN_NODES=2 HPCGEN_CPUS_PER_TASK=4 HPCGEN_NPROC=4 PET_NPROC_PER_NODE=4 HPCGEN_TASKS=8
hpcgen_text=$(timeout 20 qstat -f "$hpcgen_id" 2>&1 | awk -F '[=:]' '/t.walltime =/ { print $2*3600 + $3*60 + $4 }')
export HPCGEN_END_TIME=$(($(date +%s) - SECONDS + ${hpcgen_text:-14400})) # qsub's command line may have set the limit
hpcgen_nodes=2 hpcgen_per_node=4
hpcgen_arguments=("$@")
hpcgen_open_farm
{
    hpcgen_list_values lr 10 1e-2 1e-3 1e-4 1e-5
    hpcgen_list_values seed 1 0 1 2 3 4 5 6 7 8 9
    printf 'indices %d %d %d\n' 0 39 1
} | hpcgen_list_members || hpcgen_die "cannot list the members in $hpcgen_farm_folder"
hpcgen_supervise_farm "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
