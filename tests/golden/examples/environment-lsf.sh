#!/bin/bash
#BSUB -J solver
#BSUB -q gpu
#BSUB -P proj42
#BSUB -W 12:00
#BSUB -n 64
#BSUB -R "rusage[mem=64GB/host] span[ptile=32]"
#BSUB -gpu "num=4/host:mode=exclusive_process:mps=no:j_exclusive=yes:gtile=2:glink=yes"
#BSUB -env "all,~CUDA_VISIBLE_DEVICES"
#BSUB -o solver-%J.out
#BSUB -N
#BSUB -sla ml

# Written by hpcgen VERSION for the profile lsf. Start it with: bsub < FILE
# shellcheck disable=1090,1091,2001,2013,2015,2016,2028,2030,2031,2034,2046,2064,2086,2094,2154,2155,2206,2317,2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_stop $? $LINENO' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    hpcgen_load cuda/12.4 openmpi
    export OMP_NUM_THREADS=8 CUDA_DEVICE_ORDER=PCI_BUS_ID # GPUs as the scheduler numbers them
    export NCCL_DEBUG=INFO
    export OUT="${HOME:?}/runs/${HPCGEN_JOB_ID?}"
    set -a
    mkdir -p "$OUT"
    set +a
    hpcgen_exit_trap=$(trap -p EXIT) && trap - EXIT # if there is one, it may remove what cleanup needs
    hpcgen_job_folder=$PWD hpcgen_save_shell "$SHELLOPTS" || hpcgen_die "cannot write a temporary file"
    echo 'the launch' >"/dev/fd/$hpcgen_news"
    ulimit -Sx $((hpcgen_mark * 10 + 1)) || : # what starts from here on may have work to save
    hpcgen_launch ./solver input.nml
}

hpcgen_cleanup() {
    tar czf results.tgz "$OUT"
}

# Runs a program as the ranks. They get no standard input, which a launcher would take from a surrounding loop.
hpcgen_launch() (
    hpcgen_reset_shell
    trap hpcgen_heard=1 HUP INT TERM USR1 USR2 # these reach every process, and the program may be saving
    hpcgen_program=(bash --norc -eo pipefail -c '"$@"' command "$@") hpcgen_who="the launch on $HOSTNAME"
    hpcgen_record=$HPCGEN_SUBMIT_DIR/.hpcgen-failure-$HOSTNAME-$BASHPID$RANDOM \
        hpcgen_stage='' hpcgen_folder=$PWD hpcgen_home=$HOSTNAME
    [[ -w $HPCGEN_SUBMIT_DIR ]] || hpcgen_record=$PWD/${hpcgen_record##*/}
    # Launchers would send this host's GPU list to every host, where it names another job's GPUs. It counts only here.
    _of_host=$(compgen -e | grep -E '^((CUDA|ROCR|HIP)_VISIBLE_DEVICES|CUDA_MPS_PIPE_DIRECTORY|GPU_DEVICE_ORDINAL)')
    hpcgen_held=$(declare -p ${_of_host:-PATH} | sed -E 's/^declare -x (\w+)/[[ -v \1 ]] || export \1/')
    unset $_of_host
    export hpcgen_stage=$(hpcgen_pack)
    # An Open MPI that was built without LSF would use ssh, and its ranks would get no GPU list. Version 5 reads PRTE_*.
    export {OMPI_MCA_plm_rsh,PRTE_MCA_plm_ssh}_{no_tree_spawn=1,num_concurrent=100000,agent=blaunch}
    export {OMPI_MCA_orte,PRTE_MCA_prte}_leave_session_attached=1 # LSF takes a task for finished when it detaches
    unset LSB_AFFINITY_HOSTFILE # one that knows LSF binds by this file, and some versions crash on it
    # Open MPI sends other hosts only the variables that it is told to. The scheduler sets its own there.
    mapfile -t hpcgen_names < <(env -0 | LC_ALL=C sed -z 's/=.*//' | tr '\0' '\n' |
        grep -Evx 'LS[BF]_.*|LS_JOBPID|SHLVL|_|.*,.*' | sed 's/^/-x\n/')
    type -P -- mpirun >/dev/null || hpcgen_die "the program mpirun is missing; check modules, conda or venv" 127
    mpirun -n 8 --map-by ppr:4:node --bind-to none --host "$(cut -d ' ' -f -2 <<<"$HPCGEN_HOSTS" | sed "s/ /:4,/g"):4" \
        "${hpcgen_names[@]}" bash --norc -c 'eval "${hpcgen_stage:?did not reach this host}" && hpcgen_rank'
    hpcgen_status=$?
    [[ ! -s $hpcgen_record ]] || read -r hpcgen_status hpcgen_who <"$hpcgen_record" # from the first rank to fail
    rm -f "$hpcgen_record"
    ((hpcgen_status)) || return 0
    echo "$hpcgen_status $hpcgen_who" >"/dev/fd/$hpcgen_causes"
    return "$hpcgen_status"
) </dev/null

hpcgen_rank() { # the wrapper: gives one rank its GPU and its cores, and runs the program
    read -r HOSTNAME </proc/sys/kernel/hostname
    [[ $HOSTNAME != "$hpcgen_home" ]] || eval "$hpcgen_held"
    [[ -w ${XDG_RUNTIME_DIR-} ]] || unset XDG_RUNTIME_DIR
    [[ -w ${TMPDIR:-/tmp} ]] || mkdir -m 700 -- "$TMPDIR" 2>/dev/null || unset TMPDIR
    ulimit -Sx $((hpcgen_mark = $(ulimit -Sx) % 10**8 * 10**7 + 10**6 + BASHPID)) # extends any that is inherited
    trap 'hpcgen_end_stage $? "rank ${HPCGEN_RANK:-unknown}"' EXIT
    [[ $PWD == "$hpcgen_folder" ]] || cd -- "$hpcgen_folder" || hpcgen_die "cannot enter the folder $hpcgen_folder"
    [[ $OMPI_COMM_WORLD_RANK && $OMPI_COMM_WORLD_LOCAL_RANK ]] ||
        hpcgen_die "the launcher did not set OMPI_COMM_WORLD_RANK and OMPI_COMM_WORLD_LOCAL_RANK; is it another kind?"
    export HPCGEN_RANK=$OMPI_COMM_WORLD_RANK HPCGEN_SIZE=8 \
        HPCGEN_LOCAL_RANK=$OMPI_COMM_WORLD_LOCAL_RANK HPCGEN_LOCAL_SIZE=4
    ((HPCGEN_LOCAL_RANK < HPCGEN_LOCAL_SIZE)) || hpcgen_die "the launcher put more than 4 ranks here"
    hpcgen_find_gpus
    export CUDA_VISIBLE_DEVICES=${hpcgen_gpus[HPCGEN_LOCAL_RANK * ${#hpcgen_gpus[@]} / HPCGEN_LOCAL_SIZE]} HPCGEN_GPU=0
    hpcgen_bind 8 || ((HPCGEN_LOCAL_RANK)) || hpcgen_log "running unbound: $hpcgen_why"
    [[ $hpcgen_prefix ]] || hpcgen_cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)
    hpcgen_log "rank $HPCGEN_RANK of $HPCGEN_SIZE: GPU $CUDA_VISIBLE_DEVICES, cores $hpcgen_cpus"
    printf -v _node %s "${hpcgen_root-}"/sys/devices/system/cpu/cpu${hpcgen_cpus%%[-,]*}/node*/cpu${hpcgen_cpus##*[-,]}
    [[ /node${hpcgen_prefix:+$_numa}/$_node =~ /node([0-9]+)/|$ ]] && export HPCGEN_NUMA=${BASH_REMATCH[1]-}
    export JAX_LOCAL_DEVICE_IDS=${JAX_LOCAL_DEVICE_IDS:-$HPCGEN_GPU} # or JAX would open the number of the local rank
    trap hpcgen_heard=other HUP INT USR1 USR2 # these reach every process, and the program may be saving
    trap hpcgen_heard=TERM TERM
    (exec -- "${hpcgen_prefix[@]}" "${hpcgen_program[@]}")
}

# What follows is not written for the options that a job may set.
hpcgen_reset_shell() {
    set -B +aCEefTux +o pipefail
    trap - ERR DEBUG
    unset IFS
    read -r HOSTNAME </proc/sys/kernel/hostname
}

hpcgen_pack() { # other hosts cannot see this file, so its settings and functions travel in a variable
    umask -p
    ulimit -S -{c,l,n,s,u,v} | sed -E 's,.*(-.)\) *(.*),ulimit -S \1 \2 2>/dev/null || ulimit -S \1 hard,'
    declare -p "${!hpcgen_@}"
    declare -f $(compgen -A function hpcgen_ | grep -Evx 'hpcgen_(job|(own_)?cleanup)')
}

hpcgen_die() {
    hpcgen_log "error: $1"
    exit "${2:-1}"
}

hpcgen_log() { printf 'hpcgen on %s: %s\n' "$HOSTNAME" "$*" >&2; }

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

hpcgen_stop() {
    set -- "$@" ": ${BASH_COMMAND%%$'\n'*}"
    [[ $- != *e* ]] || hpcgen_log "line $2 ended with status $1${3#: return}"
}

# Sets up `module`, and loads any modules. They are not written for `set -e`, which is off on the left of `||`.
hpcgen_load() {
    for _file in "${MODULESHOME:-/usr/share/Modules}/init/bash" /etc/profile.d/{modules,lmod,z00_lmod}.sh; do
        type module &>/dev/null || [[ ! -r $_file ]] || source "$_file" || :
    done
    for _name; do # Environment Modules swaps versions only when told to, and before 4 it never reports a failure
        type module &>/dev/null || hpcgen_die "there is no module command; set it up in init or use shell: /bin/bash -l"
        module load "$_name" || { [[ :${LOADEDMODULES-} == *:"${_name%/*}"/* ]] && hpcgen_log "switching to $_name" &&
            module switch "$_name"; } && [[ ${MODULE_VERSION-} != 3* || ${LOADEDMODULES-} == *"${_name%/default}"* ]] ||
            hpcgen_die "cannot load the module $_name"
    done
}

# The job's shell may be gone when cleanup starts. So it leaves its variables, functions and options in a file.
hpcgen_save_shell() (
    trap '' HUP INT TERM USR1 USR2
    hpcgen_reset_shell
    hpcgen_text=$(
        declare -p $(compgen -v | grep -Evx -e 'BASH(_[A-Z_0-9]+|OPTS|PID)?|_|DIRSTACK|EPOCH.*|E?UID|FUNCNAME|GROUPS' \
            -e 'HISTCMD|HOSTNAME|LINENO|OPTIND|PIPESTATUS|PPID|PWD|S?RANDOM|SECONDS|SHELLOPTS|SHLVL') 2>/dev/null
        declare -f
        umask -p
        ulimit -S -{c,l,n,s,u,v} | sed -E 's,.*(-.)\) *(.*),ulimit -S \1 \2 2>/dev/null || ulimit -S \1 hard,'
        echo "shopt -u extglob && shopt -s ${BASHOPTS//:/ } 2>/dev/null"$'\n'"set -o ${1//:/ -o }"
    )
    echo "shopt -s extglob"$'\n'"$hpcgen_text" >"/dev/fd/$hpcgen_saved"
)

# Runs the job in a subshell, so that neither its traps nor a signal can skip what follows.
hpcgen_supervise() {
    set -B +aCefu +o pipefail
    hpcgen_mark=$((10**6 + BASHPID)) hpcgen_deadline=$((1 << 62)) hpcgen_running=setup hpcgen_ending='done'
    hpcgen_name=$(mktemp -p /tmp 2>/dev/null || mktemp) || hpcgen_die "cannot make a temporary file"
    exec {hpcgen_saved}<"$hpcgen_name" && rm -f "$hpcgen_name"
    exec {hpcgen_news}<> <(:) {hpcgen_causes}<> <(:) && wait # by which the job tells how far it has come
    for hpcgen_name in HUP INT TERM USR1 USR2; do
        trap "hpcgen_heard=$hpcgen_name hpcgen_pending=$hpcgen_name" "$hpcgen_name"
    done
    (
        trap - INT QUIT
        ulimit -Sx $((hpcgen_mark * 10)) # marks what the job starts: it is inherited, and not enforced
        hpcgen_job "$@"
    ) <&0 &
    hpcgen_await_job $! 2>/dev/null
    ((SECONDS < hpcgen_deadline)) || hpcgen_log "warning: the program is still running, but the grace is nearly over"
    read -r -t 0 -u "$hpcgen_news" && read -r -u "$hpcgen_news" hpcgen_running
    trap '' HUP INT TERM USR1 USR2
    [[ $hpcgen_running != setup ]] || hpcgen_log "cleanup is skipped, since setup has not finished"
    [[ $hpcgen_running == setup ]] || hpcgen_clean_up "$@"
    if ((hpcgen_outcome = $?)); then
        hpcgen_log "cleanup ended with status $hpcgen_outcome"
        [[ $hpcgen_ending == @(done|requeued) ]] &&
            hpcgen_status=$hpcgen_outcome hpcgen_ending=failed hpcgen_running=cleanup hpcgen_causes=$hpcgen_news
    fi
    hpcgen_stop_leftovers
    read -r -t 0 -u "$hpcgen_causes" && read -r -u "$hpcgen_causes" hpcgen_noted hpcgen_who
    [[ ${hpcgen_noted-} == "$hpcgen_status" ]] || hpcgen_who="$hpcgen_running on $HOSTNAME"
    ((hpcgen_status == 0)) ||
        hpcgen_log "${hpcgen_killed:+killed by SIG$hpcgen_killed; }first failure: $hpcgen_who, status $hpcgen_status"
    return $((hpcgen_status))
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
    [[ $_signal == @(INT|TERM|USR2) ]] || return 0 # bkill sends INT, TERM and KILL, and the run limit USR2
    _grace=$(timeout 2 bparams -a | sed -n 's/^\s*JOB_TERMINATE_INTERVAL *= *\([0-9]*\).*/\1/p')
    case $_signal in
    INT) _grace=$((${_grace:-10} * 2)) ;;
    TERM) _grace=${_grace:-10} ;;
    USR2) _grace=600 ;;
    esac
    hpcgen_killed=$_signal _grace=$((SECONDS + _grace * 4 / 5))
    ((hpcgen_deadline < _grace)) || hpcgen_deadline=$_grace
}

# Prints the live processes whose mark starts with $1. A second argument narrows them to that session.
hpcgen_marked() {
    grep -ls ") [^Z] [0-9]* [0-9]* ${2:+$2 }" /dev/null \
        $(grep -ls "^Max file locks *$1" /proc/[0-9]*/limits | sed s/limits/stat/) | cut -d / -f 3
}

hpcgen_clean_up() (
    ulimit -Sx $((hpcgen_mark * 10))
    unset $(compgen -e | grep -Evx 'PWD|SHLVL|HOSTNAME|hpcgen_.*') 2>/dev/null
    export HPCGEN_STATUS=$((hpcgen_status)) HPCGEN_ENDING=$hpcgen_ending
    source "/dev/fd/$hpcgen_saved" 2>/dev/null
    cd -- "${hpcgen_job_folder:?}" || exit
    eval "$hpcgen_exit_trap"
    set +u -eo pipefail
    (exit "$HPCGEN_STATUS") && : # so that it starts with the job's status in $?
    hpcgen_cleanup "$@"
)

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
export HPCGEN_JOB_NAME=solver HPCGEN_NODES=2 HPCGEN_CPUS_PER_TASK=8 HPCGEN_NPROC=4 PET_NPROC_PER_NODE=4 HPCGEN_TASKS=8
export HPCGEN_END_TIME=$(($(date +%s) - SECONDS + 43200))
(($(wc -w <<<"$HPCGEN_HOSTS") == 2)) || hpcgen_log "warning: the job has $HPCGEN_HOSTS, but launches on 2"
hpcgen_supervise "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
