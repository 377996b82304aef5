#!/bin/bash
#PBS -N job
#PBS -l walltime=04:00:00
#PBS -l select=2:ncpus=16:mpiprocs=4:ompthreads=4:ngpus=4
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
    export OMP_NUM_THREADS=4 CUDA_DEVICE_ORDER=PCI_BUS_ID # GPUs as the scheduler numbers them
    hpcgen_running='the script'
    ./make-mesh mesh.in
    launch --tasks 1 ./partition mesh.out
    for level in 1 2 3; do
        launch ./solver --level "$level"
    done
}

launch() {
    hpcgen_launch "$@" || return
}

# Runs a program as the ranks. They get no standard input, which a launcher would take from a surrounding loop.
hpcgen_launch() (
    hpcgen_reset_shell
    trap hpcgen_heard=1 HUP INT TERM USR1 USR2 # these reach every process, and the program may be saving
    hpcgen_heard='' hpcgen_who="the launch on $HOSTNAME"
    hpcgen_size_launch "$@"
    hpcgen_take_hosts
    hpcgen_record=$HPCGEN_SUBMIT_DIR/.hpcgen-failure-$HOSTNAME-$BASHPID$RANDOM \
        hpcgen_stage='' hpcgen_folder=$PWD hpcgen_home=$HOSTNAME
    [[ -w $HPCGEN_SUBMIT_DIR ]] || hpcgen_record=$PWD/${hpcgen_record##*/}
    # Launchers would send this host's GPU list to every host, where it names another job's GPUs. It counts only here.
    _of_host=$(compgen -e | grep -E '^((CUDA|ROCR|HIP)_VISIBLE_DEVICES|CUDA_MPS_PIPE_DIRECTORY|GPU_DEVICE_ORDINAL)')
    hpcgen_held=$(declare -p ${_of_host:-PATH} | sed -E 's/^declare -x (\w+)/[[ -v \1 ]] || export \1/')
    unset $_of_host
    export hpcgen_stage=$(hpcgen_pack)
    ((${#hpcgen_stage} < 131000)) ||
        hpcgen_die "the arguments are past Linux's 128 kB; let the ranks expand them: launch bash -c './program *.h5'"
    hpcgen_write_agent
    export {OMPI_MCA_plm_rsh,PRTE_MCA_plm_ssh}_{no_tree_spawn=1,num_concurrent=100000,agent="/bin/bash $hpcgen_agent"}
    # pbs_tmrsh knows a host only by its name in the node file, and takes a task for finished when it detaches.
    export {OMPI_MCA_orte,PRTE_MCA_prte}_{keep_fqdn_hostnames,leave_session_attached}=1
    # Open MPI sends other hosts only the variables that it is told to. The scheduler sets its own there.
    mapfile -t hpcgen_names < <(env -0 | LC_ALL=C sed -z 's/=.*//' | tr '\0' '\n' |
        grep -Evx 'PBS_(NODENUM|NODEFILE|TASKNUM|JOBCOOKIE|MOMPORT)|NCPUS|SHLVL|_|.*,.*' | sed 's/^/-x\n/')
    type -P -- mpirun >/dev/null || hpcgen_die "the program mpirun is missing; check modules, conda or venv" 127
    mpirun -n $((hpcgen_nodes * hpcgen_per_node)) --map-by ppr:$hpcgen_per_node:node --bind-to none \
        --host "${hpcgen_taken// /:$hpcgen_per_node,}:$hpcgen_per_node" "${hpcgen_names[@]}" \
        bash --norc -c 'eval "${hpcgen_stage:?did not reach this host}" && hpcgen_rank'
    hpcgen_status=$?
    [[ ! -s $hpcgen_record ]] || read -r hpcgen_status hpcgen_who <"$hpcgen_record" # from the first rank to fail
    rm -f "$hpcgen_record"
    ((hpcgen_status)) || return 0
    read -r -t 0 -u "$hpcgen_causes" && read -r -t 1 -u "$hpcgen_causes" _
    echo "$hpcgen_status $hpcgen_who" >"/dev/fd/$hpcgen_causes"
    return "$hpcgen_status"
) </dev/null

hpcgen_rank() { # the wrapper: gives one rank its GPU and its cores, and runs the program
    read -r HOSTNAME </proc/sys/kernel/hostname
    if [[ $HOSTNAME != "$hpcgen_home" ]]; then
        [[ -z ${hpcgen_stale-} ]] || unset CUDA_VISIBLE_DEVICES
        _list=$(grep -sm 1 ^CUDA_VISIBLE_DEVICES= "$PBS_NODEFILE.env") && export "${_list?}"
    fi
    [[ $HOSTNAME != "$hpcgen_home" ]] || eval "$hpcgen_held"
    [[ -w ${XDG_RUNTIME_DIR-} ]] || unset XDG_RUNTIME_DIR
    [[ -w ${TMPDIR:-/tmp} ]] || mkdir -m 700 -- "$TMPDIR" 2>/dev/null || unset TMPDIR
    ulimit -Sx $((hpcgen_mark = $(ulimit -Sx) % 10**8 * 10**7 + 10**6 + BASHPID)) # extends any that is inherited
    trap 'hpcgen_end_stage $? "rank ${HPCGEN_RANK:-unknown}"' EXIT
    [[ $PWD == "$hpcgen_folder" ]] || cd -- "$hpcgen_folder" || hpcgen_die "cannot enter the folder $hpcgen_folder"
    [[ $OMPI_COMM_WORLD_RANK && $OMPI_COMM_WORLD_LOCAL_RANK ]] ||
        hpcgen_die "the launcher did not set OMPI_COMM_WORLD_RANK and OMPI_COMM_WORLD_LOCAL_RANK; is it another kind?"
    export HPCGEN_RANK=$OMPI_COMM_WORLD_RANK HPCGEN_SIZE=$((hpcgen_nodes * hpcgen_per_node)) \
        HPCGEN_LOCAL_RANK=$OMPI_COMM_WORLD_LOCAL_RANK HPCGEN_LOCAL_SIZE=$hpcgen_per_node
    ((HPCGEN_LOCAL_RANK < HPCGEN_LOCAL_SIZE)) || hpcgen_die "the launcher put more than $hpcgen_per_node ranks here"
    hpcgen_find_gpus
    hpcgen_share_gpus "$HPCGEN_LOCAL_RANK" "$HPCGEN_LOCAL_SIZE" ${#hpcgen_gpus[@]}
    printf -v hpcgen_own ,%s "${hpcgen_gpus[@]:hpcgen_first:hpcgen_count}"
    hpcgen_own=${hpcgen_own#,}
    export CUDA_VISIBLE_DEVICES=$hpcgen_own HPCGEN_GPU=0
    hpcgen_bind 4 || ((HPCGEN_LOCAL_RANK)) || hpcgen_log "running unbound: $hpcgen_why"
    [[ $hpcgen_prefix ]] || hpcgen_cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)
    hpcgen_log "rank $HPCGEN_RANK of $HPCGEN_SIZE: GPU $hpcgen_own, cores $hpcgen_cpus"
    printf -v _node %s "${hpcgen_root-}"/sys/devices/system/cpu/cpu${hpcgen_cpus%%[-,]*}/node*/cpu${hpcgen_cpus##*[-,]}
    [[ /node${hpcgen_prefix:+$_numa}/$_node =~ /node([0-9]+)/|$ ]] && export HPCGEN_NUMA=${BASH_REMATCH[1]-}
    export JAX_LOCAL_DEVICE_IDS=${JAX_LOCAL_DEVICE_IDS:-$(seq -s , $HPCGEN_GPU $((HPCGEN_GPU + hpcgen_count - 1)))}
    type -P -- "${hpcgen_program[0]}" >/dev/null ||
        hpcgen_die "the program ${hpcgen_program[0]} is missing or not executable; check modules, conda or venv" 127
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

# Takes [--nodes N] [--tasks N] [--] PROGRAM ARG..., and sets a launch's size and program.
hpcgen_size_launch() {
    local _all_nodes=$hpcgen_nodes _tasks='' _nodes_given=''
    while [[ $1 == -* ]]; do
        [[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
        case $1 in
        --nodes) hpcgen_nodes=$2 _nodes_given=1 ;;
        --tasks) _tasks=$2 ;;
        --) shift && break ;;
        *) hpcgen_die "launch takes --nodes and --tasks, and --gpus or --cpus if the script writes them out; not $1" ;;
        esac
        [[ $2 =~ ^[1-9][0-9]{0,8}$ ]] || hpcgen_die "launch $1 takes a number above zero, not '$2'"
        shift 2
    done
    (($#)) || hpcgen_die "launch needs a program"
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
            _use[$_host]+=x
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

hpcgen_pack() { # other hosts cannot see this file, so its settings and functions travel in a variable
    umask -p
    ulimit -S -{c,l,n,s,u,v} | sed -E 's,.*(-.)\) *(.*),ulimit -S \1 \2 2>/dev/null || ulimit -S \1 hard,'
    declare -p "${!hpcgen_@}"
    declare -f $(compgen -A function hpcgen_ | grep -Evx 'hpcgen_(job|(own_)?cleanup)')
}

# An MPI that was built without PBS would use ssh, and its ranks would get no GPU list. This takes ssh's place.
hpcgen_write_agent() {
    hpcgen_agent=$(mktemp) && chmod u+x "$hpcgen_agent" || hpcgen_die "cannot make a temporary file"
    printf '#!/bin/bash\nexec %q "$1" /usr/bin/env %s /bin/sh -c "${*:2}"\n' "$(type -P pbs_tmrsh)" "$(
        for _name in PATH LD_LIBRARY_PATH OPAL_PREFIX I_MPI_ROOT FI_PROVIDER_PATH; do
            [[ ! -v $_name ]] || printf '%q ' "$_name=${!_name}"
        done
    )" >"$hpcgen_agent"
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
    _near=$(hpcgen_near_ranks "$HPCGEN_LOCAL_SIZE" "$_near")
    hpcgen_why="sysfs shows no cores that this job may use, or awk is missing"
    IFS=: read -r hpcgen_cpus _numa _far < <(hpcgen_place "$HPCGEN_LOCAL_RANK"{,} \
        "$HPCGEN_LOCAL_SIZE" "$1" "$_near") || return
    [[ -z $_far ]] || hpcgen_log "too few of the job's cores are next to its GPUs; local ranks on other cores:$_far"
    hpcgen_why="taskset is missing or fails" _try=(taskset -c "$hpcgen_cpus" numactl "--preferred=$_numa")
    [[ $_numa ]] && "${_try[@]}" true &>/dev/null && hpcgen_prefix=("${_try[@]}") && return # a container may forbid it
    taskset -c "$hpcgen_cpus" true &>/dev/null && hpcgen_prefix=(taskset -c "$hpcgen_cpus")
}

# hpcgen_near_ranks RANKS 'NEAR;...' turns the CPUs next to each GPU into those next to the GPUs of each rank.
hpcgen_near_ranks() {
    local _near _rank
    IFS=';' read -ra _near <<<"$2"
    for ((_rank = 0; _rank < $1; _rank++)); do
        hpcgen_share_gpus "$_rank" "$1" "${#_near[@]}"
        printf '%s,' "${_near[@]:hpcgen_first:hpcgen_count}"
        printf ';'
    done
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

hpcgen_finish() {
    hpcgen_reset_shell
    hpcgen_stop_leftovers
    read -r -t 0 -u "$hpcgen_causes" && read -r -u "$hpcgen_causes" hpcgen_noted hpcgen_who
    [[ ${hpcgen_noted-} == "$1" ]] || hpcgen_who="${hpcgen_running:-setup} on $HOSTNAME"
    (($1 == 0)) || hpcgen_log "${hpcgen_killed-}first failure: $hpcgen_who, status $1"
}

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
[[ ! -v CUDA_VISIBLE_DEVICES || -e ${PBS_NODEFILE-}.env || ! -v PBS_JOBID ]] || # qsub -V brings the submitter's GPUs
    [[ $(timeout 20 qstat -fw "$PBS_JOBID") != *[\ ,]CUDA_VISIBLE_DEVICES=* ]] ||
    { hpcgen_stale=1 && unset CUDA_VISIBLE_DEVICES; }
export HPCGEN_JOB_NAME=job HPCGEN_NODES=2 HPCGEN_CPUS_PER_TASK=4 HPCGEN_NPROC=4 PET_NPROC_PER_NODE=4 HPCGEN_TASKS=8
hpcgen_text=$(timeout 20 qstat -f "$hpcgen_id" 2>&1 | awk -F '[=:]' '/t.walltime =/ { print $2*3600 + $3*60 + $4 }')
export HPCGEN_END_TIME=$(($(date +%s) - SECONDS + ${hpcgen_text:-14400})) # qsub's command line may have set the limit
(($(wc -w <<<"$HPCGEN_HOSTS") == 2)) || hpcgen_log "warning: the job has $HPCGEN_HOSTS, but launches on 2"
hpcgen_nodes=2 hpcgen_per_node=4
hpcgen_name=$(mktemp -p /tmp 2>/dev/null || mktemp) || hpcgen_die "cannot make a temporary file"
exec {hpcgen_ledger}<"$hpcgen_name" && rm -f "$hpcgen_name"
exec {hpcgen_causes}<> <(:) # here a launch leaves the cause of its failure
ulimit -Sx $((hpcgen_mark = 10**7 + BASHPID * 10)) || : # marks what we start: it is inherited, and not enforced
for hpcgen_name in HUP INT TERM USR2; do # a trap waits behind the program, which so has time to save
    trap "hpcgen_killed='killed by SIG$hpcgen_name; ' && exit $((128 + $(kill -l "$hpcgen_name")))" "$hpcgen_name"
done
trap 'hpcgen_finish $?' EXIT
hpcgen_job "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
