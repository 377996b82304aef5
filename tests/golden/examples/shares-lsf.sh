#!/bin/bash
#BSUB -J job
#BSUB -W 1:00
#BSUB -n 16
#BSUB -R "rusage[mem=64GB/host] span[hosts=1]"
#BSUB -gpu "num=4/host:mode=shared:mps=no:j_exclusive=yes"
#BSUB -o job-%J.out

# Written by hpcgen VERSION for the profile lsf. Start it with: bsub < FILE
# shellcheck disable=1090,1091,2001,2013,2015,2016,2028,2030,2031,2034,2046,2064,2086,2094,2154,2155,2206,2317,2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_stop $? $LINENO' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    export OMP_NUM_THREADS=16 CUDA_DEVICE_ORDER=PCI_BUS_ID # GPUs as the scheduler numbers them
    hpcgen_running='the script'
    hpcgen_script_shell=$BASHPID
    wait() { hpcgen_wait "$@" || return; }
    launch --gpus 2 bash -c 'echo "serving on $CUDA_VISIBLE_DEVICES"; touch serving; sleep infinity' &
    server=$!
    until [[ -e serving ]]; do sleep 1; done
    clients=()
    for part in 1 2 3 4 5 6; do
        launch --gpus 1 bash -c 'echo "client $0 on $CUDA_VISIBLE_DEVICES"' "$part" &
        clients+=($!)
    done
    wait "${clients[@]}"
    kill "$server"
    rm serving
}

launch() {
    local hpcgen_caller=$BASHPID
    hpcgen_launch "$@" || hpcgen_keep_failure $? || return
}

# Runs a program as the ranks. They get no standard input, which a launcher would take from a surrounding loop.
hpcgen_launch() (
    hpcgen_reset_shell
    trap hpcgen_heard=1 HUP INT TERM USR1 USR2 # these reach every process, and the program may be saving
    hpcgen_heard='' hpcgen_who="the launch on $HOSTNAME"
    hpcgen_size_launch "$@"
    unset -f wait
    hpcgen_launch_shell_id=$BASHPID
    exec {hpcgen_alive}> >(hpcgen_watch_launch "$hpcgen_caller" "$hpcgen_launch_shell_id" 8<&0 <&- &>/dev/null)
    hpcgen_watcher=$!
    if [[ $hpcgen_wanted ]]; then
        hpcgen_take_share
    else
        hpcgen_take_hosts
    fi
    hpcgen_record=$HPCGEN_SUBMIT_DIR/.hpcgen-failure-$HOSTNAME-$BASHPID$RANDOM hpcgen_stage=''
    [[ -w $HPCGEN_SUBMIT_DIR ]] || hpcgen_record=$PWD/${hpcgen_record##*/}
    (hpcgen_rank)
    hpcgen_status=$?
    exec {hpcgen_alive}>&-
    [[ $hpcgen_wanted ]] || kill "$hpcgen_watcher" 2>/dev/null # only a share must be free of daemons
    for _ in {1..20}; do
        hpcgen_is_alive "$hpcgen_watcher" && sleep 0.01 || break
    done
    [[ ! -s $hpcgen_record ]] || read -r hpcgen_status hpcgen_who <"$hpcgen_record" # from the first rank to fail
    rm -f "$hpcgen_record"
    ((hpcgen_status)) || return 0
    read -r -t 0 -u "$hpcgen_causes" && read -r -t 1 -u "$hpcgen_causes" _
    echo "$hpcgen_status $hpcgen_who" >"/dev/fd/$hpcgen_causes"
    return "$hpcgen_status"
) </dev/null

hpcgen_rank() { # the wrapper: gives one rank its GPU, and runs the program
    ulimit -Sx $((hpcgen_mark = $(ulimit -Sx) % 10**8 * 10**7 + 10**6 + BASHPID)) # extends any that is inherited
    trap 'hpcgen_end_stage $? "rank ${HPCGEN_RANK:-unknown}"' EXIT
    export HPCGEN_RANK=0 HPCGEN_SIZE=$((hpcgen_nodes * hpcgen_per_node)) \
        HPCGEN_LOCAL_RANK=0 HPCGEN_LOCAL_SIZE=$hpcgen_per_node
    hpcgen_enter_share
    hpcgen_share_gpus "$HPCGEN_LOCAL_RANK" "$HPCGEN_LOCAL_SIZE" ${#hpcgen_gpus[@]}
    printf -v hpcgen_own ,%s "${hpcgen_gpus[@]:hpcgen_first:hpcgen_count}"
    hpcgen_own=${hpcgen_own#,}
    export HPCGEN_GPU=$hpcgen_first
    hpcgen_cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)
    hpcgen_log "rank $HPCGEN_RANK of $HPCGEN_SIZE: GPU $hpcgen_own, cores $hpcgen_cpus"
    printf -v _node %s "${hpcgen_root-}"/sys/devices/system/cpu/cpu${hpcgen_cpus%%[-,]*}/node*/cpu${hpcgen_cpus##*[-,]}
    [[ $_node =~ /node([0-9]+)/|$ ]] && export HPCGEN_NUMA=${BASH_REMATCH[1]-}
    export JAX_LOCAL_DEVICE_IDS=${JAX_LOCAL_DEVICE_IDS:-$(seq -s , $HPCGEN_GPU $((HPCGEN_GPU + hpcgen_count - 1)))}
    type -P -- "${hpcgen_program[0]}" >/dev/null ||
        hpcgen_die "the program ${hpcgen_program[0]} is missing or not executable; check modules, conda or venv" 127
    trap hpcgen_heard=other HUP INT USR1 USR2 # these reach every process, and the program may be saving
    trap hpcgen_heard=TERM TERM
    (exec -- "${hpcgen_program[@]}")
}

# What follows is not written for the options that a job may set.
hpcgen_reset_shell() {
    set -B +aCEefTux +o pipefail
    trap - ERR DEBUG
    unset IFS
    read -r HOSTNAME </proc/sys/kernel/hostname
}

# Takes [--nodes N] [--tasks N] [--gpus N] [--cpus N] [--] PROGRAM ARG..., and sets a launch's size and program.
hpcgen_size_launch() {
    local _all_nodes=$hpcgen_nodes _tasks='' _nodes_given='' _gpus=0 _cpus=0
    while [[ $1 == -* ]]; do
        [[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
        case $1 in
        --nodes) hpcgen_nodes=$2 _nodes_given=1 ;;
        --tasks) _tasks=$2 ;;
        --gpus) _gpus=$2 ;;
        --cpus) _cpus=$2 ;;
        --) shift && break ;;
        *) hpcgen_die "launch has no option $1; the launcher's options go in launcher_args" ;;
        esac
        [[ $2 =~ ^[1-9][0-9]{0,8}$ ]] || hpcgen_die "launch $1 takes a number above zero, not '$2'"
        shift 2
    done
    (($#)) || hpcgen_die "launch needs a program"
    ((_gpus + _cpus == 0)) || hpcgen_size_share
    if [[ $_tasks && -z $_nodes_given ]]; then # take the fewest nodes that hold the tasks evenly
        hpcgen_nodes=$(((_tasks - 1) / hpcgen_per_node + 1))
        while ((_tasks % hpcgen_nodes && hpcgen_nodes < _all_nodes)); do
            ((hpcgen_nodes++))
        done
    fi
    if [[ $_tasks ]]; then
        ((_tasks % hpcgen_nodes == 0 && _tasks <= hpcgen_per_node * hpcgen_nodes)) ||
            hpcgen_die "launch: $_tasks tasks do not fit evenly on $hpcgen_nodes nodes of $hpcgen_per_node"
        hpcgen_per_node=$((_tasks / hpcgen_nodes))
        export HPCGEN_NPROC=$hpcgen_per_node PET_NPROC_PER_NODE=$hpcgen_per_node
    fi
    ((hpcgen_nodes <= _all_nodes)) || hpcgen_die "launch needs $hpcgen_nodes nodes; the job has $_all_nodes"
    export HPCGEN_NODES=$hpcgen_nodes
    hpcgen_program=("$@")
}

hpcgen_die() {
    hpcgen_log "error: $1"
    exit "${2:-1}"
}

hpcgen_log() { printf 'hpcgen on %s: %s\n' "$HOSTNAME" "$*" >&2; }

hpcgen_size_share() { # for hpcgen_size_launch: spreads the GPUs evenly over the fewest nodes that hold them
    hpcgen_pool=({0..3}) hpcgen_wanted=$(((_cpus + 3) / 4))
    ((hpcgen_wanted > _gpus)) || hpcgen_wanted=$_gpus
    ((${_tasks:=1} == 1)) || hpcgen_die "launch needs a launcher for $_tasks tasks"
    local _size=${#hpcgen_pool[@]} _uneven='hpcgen_wanted % hpcgen_nodes || _tasks % hpcgen_nodes' _each
    [[ $_nodes_given ]] || hpcgen_nodes=$(((hpcgen_wanted - 1) / _size + 1))
    while [[ -z $_nodes_given ]] && ((_uneven && hpcgen_nodes < _all_nodes)); do
        ((hpcgen_nodes++))
    done
    if ((_uneven || hpcgen_nodes > _all_nodes || hpcgen_wanted > _size * hpcgen_nodes)); then
        hpcgen_die "launch can never start: $hpcgen_wanted GPUs and $_tasks tasks do not fit evenly on $((
            _nodes_given && hpcgen_nodes < _all_nodes ? hpcgen_nodes : _all_nodes)) nodes with $_size GPUs each"
    fi
    _each=$((hpcgen_wanted * 4 > _tasks ? hpcgen_wanted * 4 / _tasks : 1))
    [[ $OMP_NUM_THREADS != "${hpcgen_threads:-16}" ]] || OMP_NUM_THREADS=$_each # a count of the job's own stands
    hpcgen_wanted=$((hpcgen_wanted / hpcgen_nodes)) hpcgen_per_node=$((_tasks / hpcgen_nodes)) hpcgen_threads=$_each
    HPCGEN_CPUS_PER_TASK=$_each HPCGEN_NPROC=$hpcgen_wanted PET_NPROC_PER_NODE=$HPCGEN_NPROC _tasks=''
}

# hpcgen_watch_launch CALLER LAUNCH lives while any of the launch's processes does, since they all hold its input open.
# It ends them once either shell has gone: `kill $!` reaches only the caller.
hpcgen_watch_launch() {
    exec </dev/null
    while [[ -e /proc/$1 && -e /proc/$2 ]]; do
        read -r -t 0.2 -u 8 _
        (($? > 128)) || return
    done
    for _step in 1:TERM 10:KILL 0; do # a signal for the whole job ends this shell in the first second
        timeout --foreground "${_step%:*}" cat /dev/fd/8 && return
        _pipe="pipe:?$(stat -Lc %i /dev/fd/8)?"
        kill "-${_step#*:}" $(find /proc/[0-9]*/fd -lname "$_pipe" -perm -u=w | cut -d / -f 3 | sort -u)
    done
}

# Waits until enough GPUs are free. The ledger gets a line with our watcher, and HOST/UNIT for each that we hold.
hpcgen_take_share() {
    local _lock _idle _live _rounds=0 _first=${HPCGEN_HOSTS%% *} _host
    exec {_lock}<"/dev/fd/$hpcgen_ledger" {_idle}<> <(:)
    until hpcgen_find_share && flock "$_lock" && { hpcgen_find_share || ! flock -u "$_lock"; }; do
        printf -v _host 0.%02d $((_rounds < 45 ? 5 + _rounds++ : 50))
        read -r -t "$_host" -u "$_idle" _
        [[ -z $hpcgen_heard ]] || hpcgen_die "a launch was stopped while it waited for GPUs" 143
    done
    _live+=$hpcgen_watcher
    for _host in $hpcgen_taken; do
        _live+=" ${hpcgen_units[*]/#/$_host/}"
    done
    echo "$_live" >"/dev/fd/$hpcgen_ledger"
    exec {_lock}<&- {_idle}<&-
    HPCGEN_HOSTS=$hpcgen_taken hpcgen_moved=1
    [[ ${hpcgen_taken%% *} == "$_first" ]] || hpcgen_leader=${hpcgen_taken%% *}
}

# Sets hpcgen_taken to hosts that have the same hpcgen_units free. It starts no process, since many launches may wait.
hpcgen_find_share() {
    local _owner _held _row _leader _host _unit _hosts _free _both _at
    local -A _busy=()
    _live=''
    while read -r _owner _held; do
        read -r _row <"/proc/$_owner/stat" && [[ $_row != *") Z "* ]] || continue
        _live+="$_owner $_held"$'\n'
        for _unit in $_held; do
            _busy[$_unit]=1
        done
    done <"/dev/fd/$hpcgen_ledger" 2>/dev/null
    for _leader in $HPCGEN_HOSTS; do
        _hosts=() _free=("${hpcgen_pool[@]}")
        for _host in $_leader $HPCGEN_HOSTS; do
            [[ $_host != "${_hosts[0]}" ]] && ((${#_hosts[@]} < hpcgen_nodes)) || continue
            _both=()
            for _unit in "${_free[@]}"; do
                [[ ${_busy[$_host]}${_busy[$_host/$_unit]} ]] || _both+=("$_unit")
            done
            ((${#_both[@]} < hpcgen_wanted)) || _hosts+=("$_host") _free=("${_both[@]}")
            ((${#_hosts[@]})) || break
        done
        ((${#_hosts[@]} == hpcgen_nodes)) || continue
        for _at in "${!_free[@]}" 0; do # a block that starts at a multiple of its size is likeliest to share a socket
            ((_free[_at] % hpcgen_wanted == 0 && _free[_at + hpcgen_wanted - 1] == _free[_at] + hpcgen_wanted - 1)) &&
                break
        done
        hpcgen_taken="${_hosts[*]}" hpcgen_units=("${_free[@]:_at:hpcgen_wanted}")
        return
    done
    false
}

# Moves the hosts that are least in use to the front of HPCGEN_HOSTS, from where a launch takes its own.
# The ledger has a line for each launch: its process and its hosts. A launch that has ended no longer counts.
hpcgen_take_hosts() {
    local _lock _owner _taken _host _live='' _before=$(cut -d ' ' -f -$hpcgen_nodes <<<"$HPCGEN_HOSTS")
    local -A _use=()
    exec {_lock}<"/dev/fd/$hpcgen_ledger"
    flock "$_lock"
    while read -r -u "$_lock" _owner _taken; do
        hpcgen_is_alive "$_owner" || continue
        _live+="$_owner $_taken"$'\n'
        for _host in $_taken; do
            _use[${_host%/*}]+=x
        done
    done
    if [[ $_live && $_before != "$HPCGEN_HOSTS" ]]; then
        HPCGEN_HOSTS=$(
            [[ -z ${MASTER_ADDR-} ]] || _use[${_before%% *}]='' # an address that the job has chosen is the first host's
            for _host in $HPCGEN_HOSTS; do
                echo "${#_use[$_host]} $_host"
            done | sort -sn | cut -d ' ' -f 2 | paste -sd ' '
        )
    fi
    _taken=$(cut -d ' ' -f -$hpcgen_nodes <<<"$HPCGEN_HOSTS") hpcgen_taken=$_taken
    echo "$_live$BASHPID $_taken" >"/dev/fd/$hpcgen_ledger"
    exec {_lock}<&-
    [[ $_taken == "$_before" ]] || hpcgen_moved=1
    [[ ${_taken%% *} == "${_before%% *}" ]] || hpcgen_leader=${_taken%% *}
    for _host in $_taken; do
        [[ ${_use[$_host]} ]] || continue
        hpcgen_log "warning: this launch shares the GPUs and cores of $_host with another"
        break
    done
}

# A process that has ended is there for `kill -0` until its parent has waited for it.
hpcgen_is_alive() {
    grep -qs ') [^Z] ' "/proc/$1/stat"
}

# hpcgen_end_stage STATUS WHO. Few launchers say which rank failed first, or pass on its status, so it makes a file.
hpcgen_end_stage() {
    read -r _ _ _ _ _ _session _ </proc/self/stat # a daemon has a session of its own, and other ranks may need it
    if [[ $1 != 0 && $hpcgen_heard != TERM && (-z $hpcgen_heard || $1 -le 128) ]]; then
        (set -C && echo "$1 $2 on $HOSTNAME" >"$hpcgen_record") 2>/dev/null
        hpcgen_log "error: $2 ended with status $1"
    fi
    hpcgen_stop_leftovers "$_session" $((${#hpcgen_heard} && $1 > 128 ? 10**9 : 0)) # the program may still be saving
}

# hpcgen_stop_leftovers [SESSION [TENTHS]] waits, then ends all with our mark but pipes' readers: TERM, later KILL.
hpcgen_stop_leftovers() {
    ulimit -Sx hard
    for ((_round = -${2:-0}; _round < 53; _round++)); do
        _left=() _alive="\) [^Z] [0-9]+ [0-9]+ ${1:+$1 }" # no zombie, and in that session
        for _file in $(LC_ALL=C grep -ls "^Max file locks *${hpcgen_mark:?}" /proc/[0-9]*/limits); do
            [[ $_round -ge 0 && -p ${_file%/*}/fd/0 && ! ${_file%/*}/fd/0 -ef /dev/stdin ]] && continue # it will end
            read -r _row <"${_file%/*}/stat" && [[ $_row =~ $_alive ]] && _left+=("${_file//[^0-9]/}")
        done 2>/dev/null
        ((${#_left[@]})) || break
        ((_round)) || hpcgen_log "stopping what the job has left running:" $(cd /proc && sort -u "${_left[@]/%//comm}")
        kill -$((_round == 0 ? 15 : _round < 50 ? 0 : 9)) "${_left[@]}" 2>/dev/null && sleep 0.1
    done
}

hpcgen_enter_share() { # confines this shell to the GPUs in hpcgen_units
    [[ $hpcgen_units ]] || hpcgen_find_gpus
    [[ $hpcgen_units ]] || return 0 # a launch that takes no share has all of them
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

# hpcgen_share_gpus RANK RANKS GPUS sets hpcgen_first and hpcgen_count: which entries of the host's list are the rank's.
hpcgen_share_gpus() {
    if (($3 >= $2)); then
        hpcgen_count=$(($3 / $2))
        hpcgen_first=$(($1 * hpcgen_count))
    else
        hpcgen_count=1
        hpcgen_first=$(($1 * $3 / $2))
    fi
}

hpcgen_keep_failure() { # for a subshell that ends with this status, since nobody may ever ask for it
    local _shell=$BASHPID _line="failed $1"
    [[ $1 != 143 && $_shell != "${hpcgen_script_shell-$_shell}" ]] || return "$1" # 143 is a `kill`'s
    while ((_shell > 1 && _shell != hpcgen_script_shell)); do
        _line+=" $_shell" _shell=$(sed -n 's/^PPid:.//p' "/proc/$_shell/status") || break
    done
    trap - WINCH # until it sets a trap, a subshell lists its parent's
    case $(trap -p EXIT) in
    '' | *hpcgen_lost*) trap "((\$? != $1)) || echo $_line >>/dev/fd/\$hpcgen_lost" EXIT ;;
    *) echo "$_line" >>"/dev/fd/$hpcgen_lost" ;;
    esac
    return "$1"
}

hpcgen_stop() {
    set -- "$@" ": ${BASH_COMMAND%%$'\n'*}"
    [[ $- != *e* ]] || hpcgen_log "line $2 ended with status $1${3#: return}"
}

hpcgen_wait() { # a failure that `wait` returns is the script's to handle
    hpcgen_note_jobs jobs
    builtin wait "$@" && return
    set -- $?
    [[ $BASHPID != "$hpcgen_script_shell" ]] || echo "seen $1" >>"/dev/fd/$hpcgen_lost"
    return "$1"
}

hpcgen_note_jobs() { # only a shell itself knows which of its children are in the background. This ends with $2
    echo "$1" "$(jobs -l | sed -En 's/^(\[[0-9]+\].)? +([0-9]+) .*/\2/p' | paste -sd ' ')" >>"/dev/fd/$hpcgen_lost"
    return "${2:-0}"
}

hpcgen_finish() {
    hpcgen_reset_shell
    hpcgen_note_jobs end
    (($1)) || hpcgen_find_lost || set -- $?
    for _ in {1..200}; do # they have had the signal too, and may be saving
        [[ ${hpcgen_killed-} && $(jobs -pr) ]] || break
        sleep 0.1
    done
    hpcgen_stop_leftovers
    read -r -t 0 -u "$hpcgen_causes" && read -r -u "$hpcgen_causes" hpcgen_noted hpcgen_who
    [[ ${hpcgen_noted-} == "$1" ]] || hpcgen_who="${hpcgen_running:-setup} on $HOSTNAME"
    (($1 == 0)) || hpcgen_log "${hpcgen_killed-}first failure: $hpcgen_who, status $1"
    exit "$1"
}

hpcgen_find_lost() { # ends with the status of a launch in the background whose failure the script has not seen
    awk '$1 == "failed" { failures[++count] = $0 }
        $1 == "seen" { seen[$2]++ }
        $1 == "jobs" || $1 == "end" { for (i = 1; i <= NF; i++) listed[$i] = 1 }
        END {
            for (n = 1; n <= count; n++) for (i = split(failures[n], word, " "); i > 2; i--) {
                if (listed["end"] && !listed[word[i]]) continue
                if (seen[word[2]]-- < 1) exit word[2]
                break
            }
        }' "/dev/fd/$hpcgen_lost" && return
    set -- $?
    hpcgen_running='a launch'
    hpcgen_log "error: a launch in the background has ended with status $1"
    return "$1"
}

read -r HOSTNAME </proc/sys/kernel/hostname # the submitter's variables come along: drop a login's and an outer job's
unset HPCGEN_{INDEX,RESTART,STATUS,ENDING,GPU,{,LOCAL_}{RANK,SIZE}} PMI_{RANK,SIZE,FD,PORT} ${!MPI_LOCAL*} \
    PMIX_MCA_preg JAX_LOCAL_DEVICE_IDS ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ${!JSM_NAMESPACE_*}
[[ -v PMIX_RANK ]] && unset $(compgen -e | grep -E '(PMIX|OMPI)_(.*(RANK|SIZE)|NAME|SERV|MCA_(ess|orte|pmi|.*policy))')
[[ ! -v LOCAL_RANK && ! (-v RANK && -v WORLD_SIZE) ]] || # unless they are the user's
    unset {,LOCAL_,NODE_,GROUP_}RANK {,LOCAL_}WORLD_SIZE MASTER_{ADDR,PORT} ${!TORCHELASTIC_*}
for hpcgen_name in XDG_RUNTIME_DIR TMPDIR TMP TEMP; do
    [[ ${!hpcgen_name-} != /* || -w ${!hpcgen_name} ]] || mkdir -m 700 "${!hpcgen_name}" 2>&- || unset "$hpcgen_name"
done
HPCGEN_HOSTS=$(tr -s ' ' '\n' <<<"${LSB_MCPU_HOSTS:-$HOSTNAME}" | awk 'NR % 2 && !seen[$0]++' | xargs) # host slots
export HPCGEN_HOSTS HPCGEN_JOB_ID=${LSB_JOBID:-$$} HPCGEN_SUBMIT_DIR=${LS_SUBCWD:-$PWD}
[[ -z ${LSB_SUB_RES_REQ-} ]] || hpcgen_log "LSB_SUB_RES_REQ=$LSB_SUB_RES_REQ"
[[ -z ${LSB_EFFECTIVE_RSRCREQ-} ]] || hpcgen_log "LSB_EFFECTIVE_RSRCREQ=$LSB_EFFECTIVE_RSRCREQ"
export HPCGEN_JOB_NAME=job HPCGEN_NODES=1 HPCGEN_CPUS_PER_TASK=16 HPCGEN_NPROC=4 PET_NPROC_PER_NODE=4 HPCGEN_TASKS=1
export HPCGEN_END_TIME=$(($(date +%s) - SECONDS + 3600))
hpcgen_nodes=1 hpcgen_per_node=1
hpcgen_name=$(mktemp -p /tmp 2>/dev/null || mktemp) || hpcgen_die "cannot make a temporary file"
exec {hpcgen_ledger}<"$hpcgen_name" && rm -f "$hpcgen_name"
exec {hpcgen_causes}<> <(:) # here a launch leaves the cause of its failure
hpcgen_name=$(mktemp -p /tmp 2>/dev/null || mktemp) || hpcgen_die "cannot make a temporary file"
exec {hpcgen_lost}<"$hpcgen_name" && rm -f "$hpcgen_name"
ulimit -Sx $((hpcgen_mark = 10**7 + BASHPID * 10)) || : # marks what we start: it is inherited, and not enforced
for hpcgen_name in HUP INT TERM USR2; do # a trap waits behind the program, which so has time to save
    trap "hpcgen_killed='killed by SIG$hpcgen_name; ' && exit $((128 + $(kill -l "$hpcgen_name")))" "$hpcgen_name"
done
trap 'hpcgen_finish $?' EXIT
hpcgen_job "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
