#!/bin/bash
#BSUB -J train
#BSUB -W 1:00
#BSUB -n 32
#BSUB -R "span[ptile=16]"
#BSUB -gpu "num=4/host:mode=shared:mps=no:j_exclusive=yes"
#BSUB -env "all,~CUDA_VISIBLE_DEVICES"
#BSUB -o train-%J.out

# Written by hpcgen VERSION for the profile lsf. Start it with: bsub < FILE
# shellcheck disable=1090,1091,2001,2013,2015,2016,2028,2030,2031,2034,2046,2064,2086,2094,2154,2155,2206,2317,2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_log "line $LINENO ended with status $?"' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    export OMP_NUM_THREADS=$hpcgen_threads CUDA_DEVICE_ORDER=PCI_BUS_ID # GPUs as the scheduler numbers them
    hpcgen_launch python train.py "$@"
}

# Runs a program as the ranks. They get no standard input, which a launcher would take from a surrounding loop.
hpcgen_launch() {
    set -B +aCefu +o pipefail
    hpcgen_program=(bash --norc -eo pipefail -c '"$@"' command "$@") hpcgen_who="the launch on $HOSTNAME"
    hpcgen_record=$PWD/.hpcgen-failure-$HOSTNAME-$BASHPID$RANDOM \
        hpcgen_stage='' hpcgen_folder=$PWD hpcgen_home=$HOSTNAME
    type -P -- apptainer >/dev/null || hpcgen_die "the container runtime apptainer is missing here; check modules"
    hpcgen_choose_master
    # Launchers would send this host's GPU list to every host, where it names another job's GPUs. It counts only here.
    _of_host=$(compgen -e | grep -E '^((CUDA|ROCR|HIP)_VISIBLE_DEVICES|CUDA_MPS_PIPE_DIRECTORY|GPU_DEVICE_ORDINAL)')
    hpcgen_held=$(declare -p ${_of_host:-PATH} | sed -E 's/^declare -x (\w+)/[[ -v \1 ]] || export \1/')
    unset $_of_host
    export hpcgen_stage=$(hpcgen_pack)
    hpcgen_text=$(declare -fx) # exported functions are lost on the way through /bin/sh or Hydra
    ((${#hpcgen_stage} + ${#hpcgen_text} > 120000)) || hpcgen_stage+=$'\n'$hpcgen_text
    hpcgen_blaunch
    hpcgen_status=$?
    ((hpcgen_status)) || grep -qs SIGTERM "$hpcgen_record" || rm -f "$hpcgen_record" # a restarted worker has made good
    [[ ! -s $hpcgen_record ]] || read -r hpcgen_status hpcgen_who <"$hpcgen_record" # from the first rank to fail
    return "$hpcgen_status"
} </dev/null

hpcgen_node() { # runs once on each host, and starts its ranks
    read -r HOSTNAME </proc/sys/kernel/hostname
    [[ $HOSTNAME != "$hpcgen_home" ]] || eval "$hpcgen_held"
    [[ -w ${XDG_RUNTIME_DIR-} ]] || unset XDG_RUNTIME_DIR
    [[ -w ${TMPDIR:-/tmp} ]] || mkdir -m 700 -- "$TMPDIR" 2>/dev/null || unset TMPDIR
    ulimit -Sx $((hpcgen_mark = hpcgen_mark * 10**5 + BASHPID % 10**5)) # extends the launch's mark
    trap 'hpcgen_end_stage $? "${hpcgen_starter:-the start of the ranks}"' EXIT
    [[ $PWD == "$hpcgen_folder" ]] || cd -- "$hpcgen_folder" || hpcgen_die "cannot enter the folder $hpcgen_folder"
    [[ " $HPCGEN_HOSTS " == *" $1 "* ]] || hpcgen_die "$1 is not one of $HPCGEN_HOSTS"
    hpcgen_node_rank=$(sed "s/ $1 .*//" <<<" $HPCGEN_HOSTS " | wc -w)
    hpcgen_find_gpus
    hpcgen_fit_to_cpus # this host's limit may be lower than the first's
    hpcgen_starter=torchrun
    export hpcgen_stage=$(hpcgen_pack)
    hpcgen_override_image
    trap hpcgen_heard=other HUP INT USR1 USR2 # these reach every process, and the program may be saving
    trap hpcgen_heard=TERM TERM
    apptainer exec --nv --bind "${PWD}:${PWD}" --bind "${HOME:?}/datasets:/data:ro" --pwd "$PWD" \
        "${HOME:?}/images/pytorch.sif" bash --norc -c 'eval "${hpcgen_stage:?did not reach this host}" && hpcgen_inside'
}

hpcgen_inside() { # runs first in the container
    hpcgen_set_up_container "${hpcgen_arguments[@]}"
    export PYTHONUNBUFFERED=${PYTHONUNBUFFERED-1} # as when the launcher starts Python itself
    type -P -- torchrun >/dev/null || hpcgen_die "the program torchrun is missing; check modules, conda or venv" 127
    hpcgen_starter=torchrun
    export hpcgen_stage=$(hpcgen_pack)
    trap hpcgen_heard=other HUP INT USR1 USR2 # these reach every process, and the program may be saving
    trap hpcgen_heard=TERM TERM
    torchrun --nnodes=2 --nproc_per_node=4 --node_rank="$hpcgen_node_rank" --master_addr="$MASTER_ADDR" \
        --master_port="$MASTER_PORT" --no_python \
        bash --norc -c 'eval "${hpcgen_stage:?did not reach this host}" && hpcgen_rank'
}

hpcgen_rank() { # the wrapper: gives one rank its GPU and its cores, and runs the program
    ulimit -Sx $((hpcgen_mark = hpcgen_mark * 10**4 + LOCAL_RANK))
    trap 'hpcgen_end_stage $? "rank ${HPCGEN_RANK:-unknown}"' EXIT
    export HPCGEN_RANK=$RANK HPCGEN_SIZE=$WORLD_SIZE HPCGEN_LOCAL_RANK=$LOCAL_RANK HPCGEN_LOCAL_SIZE=4
    export HPCGEN_GPU=$((HPCGEN_LOCAL_RANK * ${#hpcgen_gpus[@]} / HPCGEN_LOCAL_SIZE))
    hpcgen_bind 4 || ((HPCGEN_LOCAL_RANK)) || hpcgen_log "running unbound: $hpcgen_why"
    [[ $hpcgen_prefix ]] || hpcgen_cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)
    hpcgen_log "rank $HPCGEN_RANK of $HPCGEN_SIZE: GPU ${hpcgen_gpus[HPCGEN_GPU]}, cores $hpcgen_cpus"
    printf -v _node %s "${hpcgen_root-}"/sys/devices/system/cpu/cpu${hpcgen_cpus%%[-,]*}/node*/cpu${hpcgen_cpus##*[-,]}
    [[ /node${hpcgen_prefix:+$_numa}/$_node =~ /node([0-9]+)/|$ ]] && export HPCGEN_NUMA=${BASH_REMATCH[1]-}
    [[ $CUDA_VISIBLE_DEVICES != *MIG-* ]] || # a process can use only the first MIG device that it sees
        export CUDA_VISIBLE_DEVICES=${hpcgen_gpus[HPCGEN_GPU]} HPCGEN_GPU=0 LOCAL_RANK=0
    export JAX_LOCAL_DEVICE_IDS=${JAX_LOCAL_DEVICE_IDS:-$HPCGEN_GPU} # or JAX would open the number of the local rank
    trap hpcgen_heard=other HUP INT USR1 USR2 # these reach every process, and the program may be saving
    trap hpcgen_heard=TERM TERM
    (exec -- "${hpcgen_prefix[@]}" "${hpcgen_program[@]}")
}

hpcgen_die() {
    hpcgen_log "error: $1"
    exit "${2:-1}"
}

hpcgen_log() { printf 'hpcgen on %s: %s\n' "$HOSTNAME" "$*" >&2; }

# Rank 0 runs on the first host. The port follows from job and element, and lies outside the range that Linux hands out.
hpcgen_choose_master() {
    local _low=32768 _high _base=20000 _span=10000 _seed _try _port _taken
    read -r _low _high 2>/dev/null <"${hpcgen_root-}/proc/sys/net/ipv4/ip_local_port_range"
    if ((_low < 30000 && _low > 2000 && _low - 1024 > 65535 - _high)); then
        _base=$((_low > 11024 ? _low - 10000 : 1024)) _span=$((_low > 11024 ? 10000 : _low - 1024))
    elif ((_low < 30000 && _high < 64536)); then
        _base=$((_high + 1)) _span=$((65535 - _high))
    fi
    _seed=$(cksum <<<"$HPCGEN_JOB_ID") _taken=$(grep -hs ':0000 0A ' /proc/net/tcp{,6}) # state 0A is a listener
    for ((_try = 0; _try < 100 && ${#MASTER_PORT} == 0; _try++)); do
        _port=$((_base + (${_seed% *} + HPCGEN_INDEX + _try * 1009) % _span))
        [[ $_taken == *:$(printf %04X "$_port")\ * ]] || MASTER_PORT=$_port
    done
    export MASTER_ADDR=${MASTER_ADDR:-${HPCGEN_HOSTS%% *}} MASTER_PORT=${MASTER_PORT:?found no free port}
    hpcgen_log "rendezvous at $MASTER_ADDR:$MASTER_PORT"
}

hpcgen_pack() { # other hosts cannot see this file, so its settings and functions travel in a variable
    umask -p
    ulimit -S -{c,l,n,s,u,v} | sed -E 's,.*(-.)\) *(.*),ulimit -S \1 \2 2>/dev/null || ulimit -S \1 hard,'
    declare -p "${!hpcgen_@}"
    declare -f $(compgen -A function hpcgen_ | grep -Evx 'hpcgen_(job|(own_)?cleanup)')
}

hpcgen_blaunch() ( # one blaunch for all hosts would wait for the rest after a failure
    ulimit -Sx $((hpcgen_mark = $(ulimit -Sx) % 10**8 * 10**7 + 10**6 + BASHPID)) # extends any that is inherited
    hpcgen_stage+=$'\n'hpcgen_mark=$((2 * 10**9 + (RANDOM << 15 | RANDOM))) # by which to find the tasks on any host
    trap hpcgen_heard=1 INT TERM USR2
    exec 9>&1
    mapfile -t hpcgen_outcomes <<<"$(
        for _item in $(cut -d ' ' -f -2 <<<"$HPCGEN_HOSTS"); do
            {
                trap '' INT USR2 # LSF sends these to the tasks too, and only blaunch can tell when those have ended
                trap : HUP TERM USR1
                blaunch "$_item" \
                    "bash --norc -c 'eval \"\${hpcgen_stage:?did not reach this host}\" && hpcgen_node $_item'" >&9 9>&-
                echo "$? $_item"
            } &
        done | (trap '' HUP INT TERM USR1 USR2 && exec sed -u '/^0 /!q') # up to the first failure
    )"
    read -r hpcgen_status _item <<<"${hpcgen_outcomes[-1]}"
    [[ $_item ]] && ((hpcgen_status || ${#hpcgen_outcomes[@]} == 2)) || hpcgen_status=1 _item=unknown
    ((hpcgen_status)) || return 0
    [[ ${hpcgen_heard-} ]] || hpcgen_log "error: host $_item ended with status $hpcgen_status"
    _all=1 hpcgen_stop_leftovers '' $((hpcgen_heard * 10**9)) # after a signal, the others may be saving
    _all=1 timeout 60 blaunch -z "$(cut -d ' ' -f -2 <<<"$HPCGEN_HOSTS")" &>/dev/null \
        "bash --norc -c 'eval \"\$hpcgen_stage\" && hpcgen_stop_leftovers \"\" ${hpcgen_heard:+100}'" # its orphans
    return "$hpcgen_status"
)

# hpcgen_end_stage STATUS WHO. Few launchers say which rank failed first, or pass on its status, so it makes a file.
hpcgen_end_stage() {
    read -r _ _ _ _ _ _session _ </proc/self/stat # a daemon has a session of its own, and other ranks may need it
    [[ $2 == rank* || $1 == 0 ]] || _session='' _all=1 # a launcher that is killed leaves its workers running
    if [[ $1 != 0 && $hpcgen_heard != TERM && (-z $hpcgen_heard || $1 -le 128) ]]; then
        (set -C && echo "$1 $2 on $HOSTNAME" >"$hpcgen_record") 2>/dev/null
        [[ $2 != rank* ]] || hpcgen_log "error: $2 ended with status $1"
    fi
    hpcgen_stop_leftovers "$_session" $((${#hpcgen_heard} && $1 > 128 ? 10**9 : 0)) # the program may still be saving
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

hpcgen_find_gpus() { # takes the job's GPUs from the scheduler's list; a wedged driver leaves nvidia-smi unkillable
    local _query=('--query-gpu=index,uuid,pci.bus_id' '--format=csv,noheader') IFS=$', \n'
    [[ ${CUDA_VISIBLE_DEVICES-} != *MIG-[0-9a-f]* ]] || _query=(-L) # only this listing ties a MIG device to its GPU
    read -rN 99999 -t 45 hpcgen_listed < <(exec timeout -s KILL 46 nvidia-smi "${_query[@]}" 2>/dev/null) || :
    hpcgen_gpus=(${CUDA_VISIBLE_DEVICES-$(grep -o '^[0-9]\+' <<<"$hpcgen_listed" || :)})
    [[ -v CUDA_VISIBLE_DEVICES || ${#hpcgen_gpus[@]} == 4 ]] || # or some could be another job's
        hpcgen_die "CUDA_VISIBLE_DEVICES is unset and ${#hpcgen_gpus[@]} GPUs are in sight: cannot tell the job's 4"
    [[ ${hpcgen_gpus-} != ?(-*|NoDevFiles*) ]] || hpcgen_die "this host gave the job no GPU in CUDA_VISIBLE_DEVICES"
    ((${#hpcgen_gpus[@]} >= 4 || ${HPCGEN_LOCAL_RANK:-0})) ||
        hpcgen_log "warning: the job asked for 4 GPUs here, but has only ${hpcgen_gpus[*]}"
    hpcgen_gpus=("${hpcgen_gpus[@]:0:4}")
    export CUDA_VISIBLE_DEVICES="${hpcgen_gpus[*]}"
}

# Lowers the threads until all ranks stay within the smallest limit: the job's, a cgroup's quota, or a narrowed mask.
hpcgen_fit_to_cpus() {
    local _limit=16 _before=${hpcgen_threads:-4} _fs=${hpcgen_root-}/sys/fs/cgroup _path _quota _period _here
    _path=$(grep -Esm 1 '^[0-9]+:([^:]*\bcpu\b[^:]*)?:' "${hpcgen_root-}/proc/self/cgroup" | cut -d : -f 3-)/ || :
    while [[ $_path == */* ]] && _path=${_path%/*}; do # a parent's quota counts too
        read -rd '' _quota _period < <(grep -hs . "$_fs"{"$_path"/cpu.max,/cpu"$_path"/cpu.cfs_{quota,period}_us}) || :
        [[ $_quota != [1-9]* ]] || ((_quota >= _limit * _period)) || _limit=$(((_quota + _period - 1) / _period))
    done
    _here=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc) # which would otherwise obey these
    ((_here >= _limit || _here >= $(getconf _NPROCESSORS_ONLN))) || _limit=$_here
    _here=$((_limit / 4)) hpcgen_threads=$((_here < 1 ? 1 : _here < _before ? _here : _before))
    ((_limit >= 4)) || hpcgen_log "warning: 4 ranks share a CPU limit of $_limit"
    [[ ${OMP_NUM_THREADS-} != "$_before" ]] || OMP_NUM_THREADS=$hpcgen_threads # a count of the job's own stands
}

# An image's variables win over the host's, unless the host's carry a prefix. Without NO_EVAL, their values are run.
hpcgen_override_image() {
    type -P -- apptainer >/dev/null || hpcgen_die "the container runtime apptainer is missing here; check modules"
    mapfile -t hpcgen_passed < <(compgen -e | grep -Ex -e 'HPCGEN_.*|PET_.*|OMP_NUM_THREADS|CUDA_DEVICE_ORDER' \
        -e 'MASTER_(ADDR|PORT)|(LOCAL_|NODE_|GROUP_)?RANK|(LOCAL_)?WORLD_SIZE' \
        -e 'DEEPSPEED_TIMEOUT|INSTRUCTLAB_.*|TORCH_NCCL_.*' -e CUDA_VISIBLE_DEVICES -e CUDA_MPS_PIPE_DIRECTORY \
        -e _shell)
    for _name in "${hpcgen_passed[@]}"; do
        export APPTAINER"ENV_$_name=${!_name}"
    done
    export APPTAINER_NO_EVAL=1
    # Like the options of the same names, these would drop the variables that tell MPI who a rank is.
    unset {APPTAINER,SINGULARITY}_{CLEANENV,CONTAINALL,COMPAT}
}

hpcgen_set_up_container() {
    set -aeo pipefail
    trap 'hpcgen_log "container.setup: $BASH_COMMAND ended with status $?"' ERR
    eval 'export PYTHONPATH=$PWD/src'
    hpcgen_reset_shell
}

# What follows is not written for the options that a job may set.
hpcgen_reset_shell() {
    set -B +aCEefTux +o pipefail
    trap - ERR DEBUG
    unset IFS
    read -r HOSTNAME </proc/sys/kernel/hostname
}

hpcgen_bind() { # sets hpcgen_prefix to the words that bind this rank to hpcgen_cpus, or fails and sets hpcgen_why
    local _root=${hpcgen_root-} _near='' _online=${hpcgen_root-}/sys/devices/system/node/online IFS=$'\n' LC_ALL=C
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
        read -r _list <"$_device/local_cpulist" && _near+="$_list;" || return
    done 2>/dev/null
    hpcgen_why="sysfs shows no cores that this job may use, or awk is missing"
    IFS=: read -r hpcgen_cpus _numa _far < <(hpcgen_place "$HPCGEN_LOCAL_RANK"{,} 4 "$1" "$_near") || return
    [[ -z $_far ]] || hpcgen_log "too few of the job's cores are next to its GPUs; local ranks on other cores:$_far"
    hpcgen_why="taskset is missing or fails" _try=(taskset -c "$hpcgen_cpus" numactl "--preferred=$_numa")
    [[ $_numa ]] && "${_try[@]}" true &>/dev/null && hpcgen_prefix=("${_try[@]}") && return # a container may forbid it
    taskset -c "$hpcgen_cpus" true &>/dev/null && hpcgen_prefix=(taskset -c "$hpcgen_cpus")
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

hpcgen_finish() {
    hpcgen_stop_leftovers
    rm -f "${hpcgen_record-}"
    (($1 == 0)) || hpcgen_log "${hpcgen_killed-}first failure: ${hpcgen_who:-setup on $HOSTNAME}, status $1"
}

read -r HOSTNAME </proc/sys/kernel/hostname # the submitter's variables come along: drop a login's and an outer job's
unset HPCGEN_{INDEX,RESTART,STATUS,ENDING,GPU,{,LOCAL_}{RANK,SIZE}} PMI_{RANK,SIZE,FD,PORT} ${!MPI_LOCAL*} \
    PMIX_MCA_preg JAX_LOCAL_DEVICE_IDS ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL MASTER_{ADDR,PORT} ${!JSM_NAMESPACE_*}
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
export HPCGEN_JOB_NAME=train HPCGEN_NODES=2 HPCGEN_CPUS_PER_TASK=4 HPCGEN_NPROC=4 PET_NPROC_PER_NODE=4 HPCGEN_TASKS=8
export HPCGEN_END_TIME=$(($(date +%s) - SECONDS + 3600))
(($(wc -w <<<"$HPCGEN_HOSTS") == 2)) || hpcgen_log "warning: the job has $HPCGEN_HOSTS, but launches on 2"
hpcgen_fit_to_cpus
hpcgen_arguments=("$@")
ulimit -Sx $((hpcgen_mark = 10**7 + BASHPID * 10)) || : # marks what we start: it is inherited, and not enforced
for hpcgen_name in HUP INT TERM USR2; do # a trap waits behind the program, which so has time to save
    trap "hpcgen_killed='killed by SIG$hpcgen_name; ' && exit $((128 + $(kill -l "$hpcgen_name")))" "$hpcgen_name"
done
trap 'hpcgen_finish $? || :' EXIT
hpcgen_job "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
