#!/bin/bash
#SBATCH --job-name=job
#SBATCH --time=02:00:00
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=1
#SBATCH --mem=16G
#SBATCH --gres=gpu:2
#SBATCH --output=job-%j.out
#SBATCH --open-mode=append
#SBATCH --ignore-pbs

# Written by hpcgen VERSION for the profile slurm. Start it with: sbatch FILE
# shellcheck disable=1090,1091,2001,2013,2015,2016,2028,2030,2031,2034,2046,2064,2086,2094,2154,2155,2206,2317,2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_stop $? $LINENO' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    export OMP_NUM_THREADS=1 CUDA_DEVICE_ORDER=PCI_BUS_ID # GPUs as the scheduler numbers them
    set -a
    mkdir -p "results/$HPCGEN_JOB_ID"
    set +a
    echo 'the launch' >"/dev/fd/$hpcgen_news"
    ulimit -Sx $((hpcgen_mark * 10 + 1)) || : # what starts from here on may have work to save
    hpcgen_describe_for_hooks
    hpcgen_start_keepers
    IFS= read -rd '' _command <<'END_OF_COMMAND' || :
wc -l "$SCRATCH/count.py" >"$SCRATCH/result.$HPCGEN_RANK"
END_OF_COMMAND
    hpcgen_launch_shell "${_command:?}" "$@"
}

hpcgen_node_setup() {
    set -aeo pipefail
    trap 'hpcgen_log "node_setup ended with status $?: $BASH_COMMAND"' ERR
    SCRATCH=$(mktemp -d)
    cp count.py "$SCRATCH"
    return 0
}

hpcgen_node_cleanup() {
    find "$SCRATCH" -name 'result.*' -exec cp -t "results/$HPCGEN_JOB_ID" {} +
    rm -r "$SCRATCH"
}

hpcgen_rank_setup() {
    set -aeo pipefail
    trap 'hpcgen_log "rank_setup ended with status $?: $BASH_COMMAND"' ERR
    [[ $HPCGEN_NIC != mlx* ]] || UCX_NET_DEVICES=$HPCGEN_NIC:1
    return 0
}

# Runs a program as the ranks. They get no standard input, which a launcher would take from a surrounding loop.
hpcgen_launch() (
    hpcgen_reset_shell
    trap hpcgen_heard=1 HUP INT TERM USR1 USR2 # these reach every process, and the program may be saving
    hpcgen_program=("$@") hpcgen_who="the launch on $HOSTNAME"
    hpcgen_record=$HPCGEN_SUBMIT_DIR/.hpcgen-failure-$HOSTNAME-$BASHPID$RANDOM hpcgen_stage='' hpcgen_folder=$PWD
    [[ -w $HPCGEN_SUBMIT_DIR ]] || hpcgen_record=$PWD/${hpcgen_record##*/}
    hpcgen_choose_mpi "${hpcgen_program[@]}"
    unset {CUDA,ROCR,HIP}_VISIBLE_DEVICES GPU_DEVICE_ORDINAL CUDA_MPS_PIPE_DIRECTORY # each host gets its own
    export hpcgen_stage=$(hpcgen_pack)
    srun --nodes=2 --ntasks=4 --ntasks-per-node=2 --cpus-per-task=1 --export=ALL --kill-on-bad-exit=1 --cpu-bind=none \
        --mpi="$hpcgen_mpi" bash --norc -c 'eval "${hpcgen_stage:?did not reach this host}" && hpcgen_rank'
    hpcgen_status=$?
    [[ ! -s $hpcgen_record ]] || read -r hpcgen_status hpcgen_who <"$hpcgen_record" # from the first rank to fail
    rm -f "$hpcgen_record"
    ((hpcgen_status)) || return 0
    [[ $_linked$hpcgen_heard ]] ||
        hpcgen_log "if MPI_Init failed: Open MPI needs --mpi=pmix, MPICH pmi2. Name it in launcher_args"
    while [[ -z $hpcgen_heard && $(timeout 20 scontrol show job "$HPCGEN_JOB_ID" 2>&1) == *\ PreemptTime=[!N]* ]]; do
        hpcgen_log "preempted; waiting for Slurm to requeue or cancel the job" # to end now would count as a failure
        sleep 30
    done
    echo "$hpcgen_status $hpcgen_who" >"/dev/fd/$hpcgen_causes"
    return "$hpcgen_status"
) </dev/null

hpcgen_rank() { # the wrapper: gives one rank its GPU and its cores, and runs the program
    read -r HOSTNAME </proc/sys/kernel/hostname
    [[ -w ${XDG_RUNTIME_DIR-} ]] || unset XDG_RUNTIME_DIR
    ulimit -Sx $((hpcgen_mark = $(ulimit -Sx) % 10**8 * 10**7 + 10**6 + BASHPID)) # extends any that is inherited
    trap 'hpcgen_end_stage $? "rank ${HPCGEN_RANK:-unknown}"' EXIT
    [[ $PWD == "$hpcgen_folder" ]] || cd -- "$hpcgen_folder" || hpcgen_die "cannot enter the folder $hpcgen_folder"
    export HPCGEN_RANK=$SLURM_PROCID HPCGEN_SIZE=4 HPCGEN_LOCAL_RANK=$SLURM_LOCALID HPCGEN_LOCAL_SIZE=2
    hpcgen_join_node
    hpcgen_find_gpus
    export CUDA_VISIBLE_DEVICES=${hpcgen_gpus[HPCGEN_LOCAL_RANK * ${#hpcgen_gpus[@]} / HPCGEN_LOCAL_SIZE]} HPCGEN_GPU=0
    hpcgen_bind 1 || ((HPCGEN_LOCAL_RANK)) || hpcgen_log "running unbound: $hpcgen_why"
    [[ $hpcgen_prefix ]] || hpcgen_cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)
    hpcgen_log "rank $HPCGEN_RANK of $HPCGEN_SIZE: GPU $CUDA_VISIBLE_DEVICES, cores $hpcgen_cpus"
    printf -v _node %s "${hpcgen_root-}"/sys/devices/system/cpu/cpu${hpcgen_cpus%%[-,]*}/node*/cpu${hpcgen_cpus##*[-,]}
    [[ /node${hpcgen_prefix:+$_numa}/$_node =~ /node([0-9]+)/|$ ]] && export HPCGEN_NUMA=${BASH_REMATCH[1]-}
    export HPCGEN_NIC=$(hpcgen_find_nic)
    export JAX_LOCAL_DEVICE_IDS=${JAX_LOCAL_DEVICE_IDS:-$HPCGEN_GPU} # or JAX would open the number of the local rank
    unset ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL # which the launcher may have set
    export hpcgen_stage=$(hpcgen_pack)
    trap hpcgen_heard=other HUP INT USR1 USR2 # these reach every process, and the program may be saving
    trap hpcgen_heard=TERM TERM
    (exec -- "${hpcgen_prefix[@]}" \
        bash --norc -c 'eval "${hpcgen_stage:?did not reach this host}" && hpcgen_begin_rank')
}

# hpcgen_launch_shell CODE ARG... has each rank run the code in a shell like this one.
hpcgen_launch_shell() (
    hpcgen_shell=$SHELLOPTS
    set +x # or the log would get every variable
    hpcgen_shell=$(hpcgen_describe_for_ranks "$hpcgen_shell" "$1")
    ((${#hpcgen_shell} < 100000)) || hpcgen_die "the arrays that the command names are too large for Linux's 128 kB"
    export _shell=$hpcgen_shell
    unset hpcgen_shell
    trap : HUP INT TERM USR1 USR2
    hpcgen_launch bash --norc -c $'eval "$_shell"\n'"$1" command "${@:2}" || exit
)

# What the environment cannot carry: arrays, what is not exported, traps and options.
hpcgen_describe_for_ranks() {
    local hpcgen_fields hpcgen_names hpcgen_functions hpcgen_text
    printf -v hpcgen_fields 'IFS=%q' "${IFS-$' \t\n'}"
    hpcgen_reset_shell
    hpcgen_names=$(declare -p | sed -En 's/^declare -x?[^x ][^ ]* ([A-Za-z_][A-Za-z_0-9]*)(=.*)?$/\1/p' |
        grep -Evx -e 'BASH(_[A-Z_0-9]+|OPTS|PID)?|_|DIRSTACK|EPOCH.*|E?UID|FUNCNAME|GROUPS' \
            -e 'HISTCMD|HOSTNAME|LINENO|OPTIND|PIPESTATUS|PPID|PWD|S?RANDOM|SECONDS|SHELLOPTS|SHLVL' |
        grep -Evx 'hpcgen_.*|_command')
    hpcgen_functions=$(declare -F | sed -n 's/^declare -f[^x ]* //p' | grep -v ^hpcgen_)
    hpcgen_text=$(hpcgen_declare)
    if ((${#hpcgen_text} > 30000)); then
        hpcgen_log "too much is not exported, so ranks get only those arrays and the like that the command names"
        hpcgen_functions=$(grep -owF "$hpcgen_functions" <<<"$2")
        hpcgen_names=$(grep -owF "$hpcgen_names" <<<"$2 $(declare -fx) $(hpcgen_names='' hpcgen_declare)" | sort -u)
        hpcgen_text=$(hpcgen_declare)
    fi
    printf '%s\n' "unset _shell" "shopt -s extglob" "$hpcgen_text" "$hpcgen_fields"
    echo "shopt -u extglob && shopt -s ${BASHOPTS//:/ } 2>/dev/null"$'\n'"set -o ${1//:/ -o }"
}

# What follows is not written for the options that a job may set.
hpcgen_reset_shell() {
    set -B +aCEefTux +o pipefail
    trap - ERR DEBUG
    unset IFS
    read -r HOSTNAME </proc/sys/kernel/hostname
}

hpcgen_declare() {
    [[ -z $hpcgen_names ]] || declare -p $hpcgen_names 2>/dev/null
    [[ -z $hpcgen_functions ]] || declare -f $hpcgen_functions
}

hpcgen_log() { printf 'hpcgen on %s: %s\n' "$HOSTNAME" "$*" >&2; }

hpcgen_die() {
    hpcgen_log "error: $1"
    sleep 0.3 # srun may drop the last line of a task that fails at once
    exit "${2:-1}"
}

# With an --mpi plug-in that does not suit it, an MPI makes each rank a world of its own and reports success.
hpcgen_choose_mpi() { # takes the one for the MPI that the program links, else for the mpirun on PATH, else the default
    hpcgen_mpi=${SLURM_MPI_TYPE:-$(timeout 20 scontrol show config 2>&1 | sed -n 's/^MpiDefault *= \([a-z]\)/\1/p')}
    for _ in 1 2; do # the programs among the command's words, and then among those of any shell script there
        _files=$(eval "type -P -- $(tr -d "\"'{}" <<<"$* $_text" | tr -cs '+~$./0-9A-Za-z_\200-\377-' ' ')" | sort -u)
        _text=$(xargs -rd '\n' grep -Ilsm 1 '^#!' <<<"$_files" | xargs -rd '\n' head -vc 20000)
    done
    _linked=$(xargs -rd '\n' ldd <<<"$_files" 2>&1 | grep -E 'lib(mpi|open-pal|pmix)[-_.a-z0-9]* =>')
    case ${_linked:-$([[ ${SLURM_MPI_TYPE-}${CRAY_MPICH_DIR-} ]] || timeout 20 mpirun --version 2>&1)} in
    *libmpi_cray* | *libmpi_gnu* | */opt/cray/*libmpi*) ;; # it suits the cluster's own, as does Intel's with a library
    *libopen-pal* | *libmpi.so.[248]0* | *"Open MPI"* | *OpenRTE* | *libmpi*libpmix* | *--with-pmix*) _wanted=pmix ;;
    *libmpich* | *libmpi.so.12* | *HYDRA* | *"Intel(R) MPI"*) [[ ${I_MPI_PMI_LIBRARY-} ]] || _wanted=pmi2 ;;
    esac
    [[ ${hpcgen_mpi:=none} == "$_wanted"* || $(srun --mpi=list 2>&1) != *"$_wanted"* ]] || hpcgen_mpi=$_wanted
    [[ $hpcgen_mpi == "$_wanted"* || -z $_linked ]] ||
        hpcgen_die "the program's MPI needs srun's plug-in $_wanted, which is missing; use launcher: openmpi or mpich"
    [[ $hpcgen_mpi == pmix* ]] || export PMIX_MCA_preg=this-MPI-needs-the-plug-in-pmix # to fail a wrong MPI_Init
    [[ $hpcgen_mpi != @(pmix*|none) || ${I_MPI_PMI_LIBRARY-} ]] || export PMI_PORT=this-MPI-needs-the-plug-in-pmi2
}

hpcgen_pack() { # other hosts cannot see this file, so its settings and functions travel in a variable
    umask -p
    ulimit -S -{c,l,n,s,u,v} | sed -E 's,.*(-.)\) *(.*),ulimit -S \1 \2 2>/dev/null || ulimit -S \1 hard,'
    declare -p "${!hpcgen_@}"
    declare -f $(compgen -A function hpcgen_ | grep -Evx 'hpcgen_(job|(own_)?cleanup)')
}

# hpcgen_end_stage STATUS WHO. Few launchers say which rank failed first, or pass on its status, so it makes a file.
hpcgen_end_stage() {
    read -r _ _ _ _ _ _session _ </proc/self/stat # a daemon has a session of its own, and other ranks may need it
    if [[ $1 != 0 && $hpcgen_heard != TERM && (-z $hpcgen_heard || $1 -le 128) ]]; then
        (set -C && echo "$1 $2 on $HOSTNAME" >"$hpcgen_record") 2>/dev/null
        hpcgen_log "error: $2 ended with status $1"
    fi
    hpcgen_stop_leftovers "$_session" $((${#hpcgen_heard} && $1 > 128 ? 10**9 : 0)) # the program may still be saving
    # Slurm may end the ranks alone. The record says so, since after a status srun would kill those that still save.
    [[ $hpcgen_heard != TERM ]] || (set -C && echo "143 SIGTERM to $2 on $HOSTNAME" >"$hpcgen_record") 2>/dev/null
    [[ $hpcgen_heard != TERM || ! -e $hpcgen_record ]] || exit 0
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

hpcgen_join_node() {
    [[ -O $hpcgen_node_folder/exports ]] || hpcgen_die "what node_setup has left in /tmp is gone"
    exec {hpcgen_node_lock}<"$hpcgen_node_folder/exports" && flock -s "$hpcgen_node_lock" # which node_cleanup awaits
    source "$hpcgen_node_folder/exports" || :
}

hpcgen_find_gpus() { # takes the job's GPUs from the scheduler's list; a wedged driver leaves nvidia-smi unkillable
    local _query=('--query-gpu=index,uuid,pci.bus_id' '--format=csv,noheader') IFS=$', \n'
    [[ ${CUDA_VISIBLE_DEVICES-} != *MIG-[0-9a-f]* ]] || _query=(-L) # only this listing ties a MIG device to its GPU
    read -rN 99999 -t 45 hpcgen_listed < <(exec timeout -s KILL 46 nvidia-smi "${_query[@]}" 2>/dev/null) || :
    hpcgen_gpus=(${CUDA_VISIBLE_DEVICES-$(grep -o '^[0-9]\+' <<<"$hpcgen_listed" || :)})
    [[ -v CUDA_VISIBLE_DEVICES || ${#hpcgen_gpus[@]} == 2 ]] || # or some could be another job's
        hpcgen_die "CUDA_VISIBLE_DEVICES is unset and ${#hpcgen_gpus[@]} GPUs are in sight: cannot tell the job's 2"
    [[ ${hpcgen_gpus-} != ?(-*|NoDevFiles*) ]] || hpcgen_die "this host gave the job no GPU in CUDA_VISIBLE_DEVICES"
    ((${#hpcgen_gpus[@]} >= 2 || ${HPCGEN_LOCAL_RANK:-0})) ||
        hpcgen_log "warning: the job asked for 2 GPUs here, but has only ${hpcgen_gpus[*]}"
    hpcgen_gpus=("${hpcgen_gpus[@]:0:2}")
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
    IFS=: read -r hpcgen_cpus _numa _far < <(hpcgen_place "$HPCGEN_LOCAL_RANK"{,} 2 "$1" "$_near") || return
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

# Prints the InfiniBand or Slingshot device that shares most of its way on the bus with the rank's GPU, or else is on
# the nearest NUMA node. Ranks that are equally near to several take them in turn.
hpcgen_find_nic() {
    local _nic _numa _kind _gpu _all=("${hpcgen_gpus[@]}") _own=0 _turn=$HPCGEN_LOCAL_RANK _each=1 _map=''
    _own=$((HPCGEN_LOCAL_RANK * ${#hpcgen_gpus[@]} / HPCGEN_LOCAL_SIZE))
    _each=$(((HPCGEN_LOCAL_SIZE - 1) / ${#_all[@]} + 1)) _turn=$((_turn % _each))
    {
        for _nic in "${hpcgen_root-}"/sys/class/{infiniband,cxi}/*; do
            [[ -e $_nic/device && (! -e $_nic/ports/1/state || $(cat "$_nic"/ports/*/state) == *ACTIVE*) ]] || continue
            read -r _numa <"$_nic/device/numa_node" || _numa=-1
            read -r _kind <"$_nic/ports/1/link_layer" || _kind=other
            echo "nic $_numa $(realpath "$_nic/device") ${_nic##*/} $_kind"
        done
        for _gpu in "${_all[@]:0:_own + 1}"; do
            echo "gpu $(hpcgen_describe_gpu "$_gpu")"
        done
    } 2>/dev/null |
        awk -v root="${hpcgen_root-}" -v map="$_map" -v turn="$_turn" -v each="$_each" -v own="${hpcgen_count:-1}" '
        $1 == "nic" { listed[++nics] = $0 }
        $1 == "gpu" {
            if ((getline far <(file = root "/sys/devices/system/node/node" $2 "/distance")) <= 0) far = ""
            close(file)
            split(far, distance, " ")
            steps = split($3, step, "/")
            near = ""
            for (n = 1; n <= nics; n++) {
                split(listed[n], nic, " ") # its NUMA node, path, name and kind are 2 to 5
                split(nic[3], other, "/")
                for (s = shared = 0; s++ < steps && step[s] == other[s]; ) shared += step[s] ~ /:/
                score = (nic[5] != "Ethernet") * 1e6 + shared * 1e4 + (nic[2] == $2) * 1e3 - distance[nic[2] + 1]
                if (n > 1 && score < best) continue
                near = (n > 1 && score == best ? near "," : "") nic[4]
                best = score
            }
            if ($4 != "" && split(map, of_site, " ") > $4) near = of_site[$4 + 1]
            before = seen[near]++
        }
        END { if (count = split(near, choice, ",")) print choice[(int(before / own) * each + turn) % count + 1] }'
}

hpcgen_describe_gpu() { # prints its NUMA node, its place on the bus and its number
    local IFS=$'\n' LC_ALL=C _root=${hpcgen_root-} _gpu=$1 _name=${1/#MIG-GPU/GPU}
    local _found='' _device=/none _numa=-1 _number
    for _row in $hpcgen_listed; do
        [[ $_row == " "* ]] || _card=$_row # MIG devices are listed below their GPU
        [[ ${_row#GPU } == "$_gpu"[,:]* || $_gpu == [GM]* && $_row == *" ${_name%%/*}"* ]] && _found=$_card && break
    done
    [[ ${_found:-$_gpu} =~ ^(GPU )?([0-9]+)([,:]|$) ]] && _number=${BASH_REMATCH[2]}
    [[ $_found =~ :\ (GPU-[^\)]+) ]] && _found=$(grep -ls "${BASH_REMATCH[1]}" "$_root"/proc/driver/nvidia/gpus/*/*)
    [[ ${_found,,} =~ [1-9a-f]?....:..:..\.. ]] && _device=$_root/sys/bus/pci/devices/${BASH_REMATCH[0]}
    read -r _numa <"$_device/numa_node"
    echo "$_numa $(realpath -m "$_device") $_number"
} 2>/dev/null

hpcgen_begin_rank() { # in a new shell, which has the rank's cores
    eval "${hpcgen_for_hooks#unset _shell}" # which the command still needs
    hpcgen_rank_setup "${hpcgen_arguments[@]}"
    hpcgen_reset_shell
    exec -- "${hpcgen_program[@]}"
}

hpcgen_stop() {
    set -- "$@" ": ${BASH_COMMAND%%$'\n'*}"
    [[ $- != *e* ]] || hpcgen_log "line $2 ended with status $1${3#: return}"
}

hpcgen_describe_for_hooks() {
    local - _options=$SHELLOPTS
    set +x # or the log would get every variable
    hpcgen_for_hooks=$(hpcgen_describe_for_ranks "$_options" "$(declare -f $(compgen -A function hpcgen_{node,rank}_))")
}

hpcgen_start_keepers() { # returns when node_setup has finished on every host
    local _count _word _host _failed=''
    (hpcgen_attend_keepers &) 20>|"/dev/fd/$hpcgen_node_news"
    for ((_count = 0; _count < 2; _count++)); do
        read -r -t 99999999 -u "$hpcgen_node_news" _word _host || _word=1 _host='an unknown host'
        [[ $_word == ready || $_failed ]] || _failed="$((_word ? _word : 1)) node_setup on $_host"
    done
    [[ $_failed ]] || return 0
    echo "$_failed" >|"/dev/fd/$hpcgen_causes"
    hpcgen_log "error: ${_failed#* } has not finished"
    exit "${_failed%% *}"
}

hpcgen_attend_keepers() { # sorts their news from the hooks' output
    hpcgen_reset_shell
    trap - INT QUIT
    ulimit -Sx $((hpcgen_mark * 10))
    hpcgen_tell_keepers &
    trap : HUP INT TERM USR1 USR2
    hpcgen_on_all_nodes hpcgen_keep_node 20>&- | (trap '' HUP INT TERM USR1 USR2 &&
        exec sed -u -e 'h; s/.*hpcgen-news: //; T; w /dev/fd/20' -e 'x; s/hpcgen-news: .*//; /^$/d')
    echo "${PIPESTATUS[0]} an unknown host" >&20
    kill "$!" 2>/dev/null
} </dev/null

hpcgen_tell_keepers() { # passes on how the job has ended
    trap : HUP USR1 USR2
    until hpcgen_has_order "$hpcgen_node_order"; do
        kill -0 "$hpcgen_supervisor" 2>/dev/null || echo ' 137 killed' >"/dev/fd/$hpcgen_node_order"
    done
    read -r -u "$hpcgen_node_order" hpcgen_order
    hpcgen_on_all_nodes hpcgen_tell_keeper
}

hpcgen_has_order() { # waits a moment. A `read` that times out drops what it has read, so an order starts with a blank
    read -r -t 0 -u "$1" || read -r -t 0.5 -N 1 -u "$1" _
}

hpcgen_on_all_nodes() ( # runs a function once on each host, beside the ranks
    hpcgen_stage='' hpcgen_folder=$PWD
    unset {CUDA,ROCR,HIP}_VISIBLE_DEVICES GPU_DEVICE_ORDINAL CUDA_MPS_PIPE_DIRECTORY # each host gets its own
    export hpcgen_stage=$(hpcgen_pack)
    trap hpcgen_heard=1 HUP INT TERM USR1 USR2
    srun --nodes=2 --ntasks=2 --ntasks-per-node=1 --cpus-per-task=2 --export=ALL --overlap --mpi=none --cpu-bind=none \
        --kill-on-bad-exit=0 --wait=0 bash --norc -c 'eval "${hpcgen_stage:?did not reach this host}" && "$1"' bash "$1"
)

hpcgen_tell_keeper() {
    [[ ! -p $hpcgen_node_folder/order ]] || echo " $hpcgen_order" 9<>"$hpcgen_node_folder/order" >&9
}

# Runs on each host. It reports success, or the launcher would kill the other hosts' keepers.
hpcgen_keep_node() {
    read -r HOSTNAME </proc/sys/kernel/hostname
    [[ -w ${XDG_RUNTIME_DIR-} ]] || unset XDG_RUNTIME_DIR
    ulimit -Sx $((hpcgen_mark = $(ulimit -Sx) % 10**8 * 10**7 + 10**6 + BASHPID)) # extends any that is inherited
    trap : HUP INT TERM USR1 USR2
    (hpcgen_run_node_hooks) 19>&1
    hpcgen_status=$?
    hpcgen_stop_leftovers
    rm -rf "$hpcgen_node_folder"
    echo "hpcgen-news: $hpcgen_status $HOSTNAME"
}

hpcgen_run_node_hooks() {
    [[ $PWD == "$hpcgen_folder" ]] || cd -- "$hpcgen_folder" || hpcgen_die "cannot enter the folder $hpcgen_folder"
    mkdir -m 700 "$hpcgen_node_folder" && mkfifo "$hpcgen_node_folder/order" && exec 18<>"$hpcgen_node_folder/order" ||
        hpcgen_die "cannot make a folder in /tmp"
    local -A _before=()
    for _name in $(compgen -e); do
        _before[$_name]=${!_name}
    done
    eval "${hpcgen_for_hooks#unset _shell}" # which the command still needs
    hpcgen_node_setup "${hpcgen_arguments[@]}"
    hpcgen_reset_shell
    hpcgen_list_exports >"$hpcgen_node_folder/exports" || hpcgen_die "cannot write to /tmp"
    for hpcgen_name in HUP INT TERM USR1 USR2; do
        trap "hpcgen_pending=$hpcgen_name" "$hpcgen_name"
    done
    echo "hpcgen-news: ready" >&19
    until [[ $hpcgen_killed ]] || { hpcgen_has_order 18 && read -r -u 18 HPCGEN_STATUS HPCGEN_ENDING; }; do
        [[ $hpcgen_pending ]] || continue
        # A preempted job goes on for its grace time, and then gets the signal again.
        [[ $(timeout 2 squeue -hj "$HPCGEN_JOB_ID" -o %T) == RUNNING ]] && hpcgen_pending=''
        hpcgen_heed
    done
    trap '' HUP INT TERM USR1 USR2
    if [[ $hpcgen_killed ]]; then # the ranks, which hold this lock, have half of the grace
        HPCGEN_STATUS=$((128 + $(kill -l "$hpcgen_killed"))) HPCGEN_ENDING=killed
        flock -w $(((hpcgen_deadline - SECONDS) * 5 / 8)) "$hpcgen_node_folder/exports" true ||
            hpcgen_log "warning: the program is still running, but node_cleanup cannot wait"
    fi
    export HPCGEN_STATUS HPCGEN_ENDING
    cd -- "$hpcgen_folder" || exit
    hpcgen_failed=0
    hpcgen_isolate hpcgen_node_cleanup "${hpcgen_arguments[@]}"
    exit "$hpcgen_failed"
}

# Prints what node_setup has changed, as shell. What it has added to a search path is added to the rank's.
hpcgen_list_exports() {
    local _name _old _new
    for _name in $(compgen -e | grep -Evx '_|_[a-z].*|hpcgen_.*|(OLD)?PWD|HOSTNAME|SHLVL|(SHELL|BASH)OPTS'); do
        _old=${_before[$_name]} _new=${!_name}
        if [[ ${_before[$_name]+set} && $_new == "$_old" ]]; then
            continue
        elif [[ $_name == *PATH && $_old && $_new == *"$_old"* ]]; then
            printf 'export %s=%q%s%q\n' "$_name" "${_new%%"$_old"*}" "\${$_name-}" "${_new#*"$_old"}"
        else
            printf 'export %s=%q\n' "$_name" "$_new"
        fi
    done
    for _name in "${!_before[@]}"; do
        [[ -v $_name ]] || echo "unset $_name"
    done
    declare -fx
}

# After the scheduler's kill signal, the program has four fifths of the grace. The rest is for what follows.
hpcgen_heed() {
    local _signal=$hpcgen_pending _grace
    hpcgen_pending=''
    [[ $_signal == TERM ]] || return 0
    _grace=$(timeout 2 scontrol show config | awk '$1 == "KillWait" { found = $3 } END { print found ? found : 30 }')
    hpcgen_killed=$_signal _grace=$((SECONDS + _grace * 4 / 5))
    ((hpcgen_deadline < _grace)) || hpcgen_deadline=$_grace
}

# Runs one cleanup. Its failure is kept for later, and skips no other.
hpcgen_isolate() {
    (
        set +u -eo pipefail -T
        trap '{ hpcgen_guard "$BASH_COMMAND" "$@" "$_"; } 9>&2 2>/dev/null' DEBUG # unseen by `set -x`
        (exit "$HPCGEN_STATUS") && : # so that it starts with the job's status in $?
        "$@"
    )
    hpcgen_failed=$((hpcgen_failed ? hpcgen_failed : $?))
}

# hpcgen_guard COMMAND ARG... runs before each command of cleanup. Its last argument only keeps $_ as it was.
hpcgen_guard() {
    [[ $1 == *\$* ]] || return 0
    set +T # or the subshell would inherit this trap
    (hpcgen_check_paths "${@:1:$#-1}") || exit 1
    set -T
}

# Fails if an empty variable starts a path, as in `rm -r "$OUT"/*`, is a whole part of one, or is a folder to enter,
# search or copy to. One that has a default does not count, nor one in single quotes or in a command of its own.
hpcgen_check_paths() {
    hpcgen_reset_shell
    local _command=$1 _rest=$1 _name _word
    shift
    while [[ $_rest =~ \$(\{([A-Za-z_][A-Za-z_0-9]*\[[A-Za-z_0-9@$]+\])|\{?([A-Za-z_][A-Za-z_0-9]*|[1-9]))(.*) ]]; do
        _name=${BASH_REMATCH[2]}${BASH_REMATCH[3]} _rest=${BASH_REMATCH[4]}
        _word="\"?\\\$(${_name%%[*}\\b|\\{${_name%%[*}(\\[[^]]*\\])?([%#/^,][^}]*)?\\})\"?"
        [[ ${!_name} ]] || ! sed -zE -e "s/<<'.*//" -e 's/\\.//g' -e "s/(\"[^\"]*\")|'[^']*'/\\1/g" \
            -e :a -e 's/\$\([^()]*\)/_/' -e ta <<<"$_command" | grep -Eq -e "(^|[ =:<>(])${_word}[^ :]*[/*]" \
            -e "/$_word([/* ]|$)|^(cd|pushd|find) (-[^ ]* )*$_word( |$)|^(cp|mv|rsync) .* $_word( [0-9&]*>.*)?$" ||
            hpcgen_die "cleanup stops, since \$$_name is unset or empty in: $_command" 2>&9
    done
}

# Runs the job in a subshell, so that neither its traps nor a signal can skip what follows.
hpcgen_supervise() {
    set -B +aCefu +o pipefail
    hpcgen_mark=$((10**6 + BASHPID)) hpcgen_deadline=$((1 << 62)) hpcgen_running=setup hpcgen_ending='done'
    hpcgen_node_folder=/tmp/hpcgen-node-$HPCGEN_JOB_ID-$RANDOM$RANDOM hpcgen_supervisor=$BASHPID
    exec {hpcgen_node_order}<> <(:) {hpcgen_node_news}< <(:)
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
    hpcgen_stop_keepers
    timeout 30 cat <&"$hpcgen_node_news" >/dev/null # what is left of the grace is node_cleanup's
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

# Prints the live processes whose mark starts with $1. A second argument narrows them to that session.
hpcgen_marked() {
    grep -ls ") [^Z] [0-9]* [0-9]* ${2:+$2 }" /dev/null \
        $(grep -ls "^Max file locks *$1" /proc/[0-9]*/limits | sed s/limits/stat/) | cut -d / -f 3
}

hpcgen_stop_keepers() { # has node_cleanup run, and waits for it
    local _status _host _failed=''
    echo " $((hpcgen_status)) $hpcgen_ending" >"/dev/fd/$hpcgen_node_order"
    while :; do
        if read -r -t 0 -u "$hpcgen_node_news"; then
            read -r -u "$hpcgen_node_news" _status _host || break
        elif ((SECONDS < hpcgen_deadline)); then
            sleep 0.05
            hpcgen_heed
            continue
        else
            hpcgen_log "warning: node_cleanup is still running, but the grace is nearly over"
            _failed=${_failed:-"143 node_cleanup on an unknown host"}
            break
        fi
        [[ $_status != @(0|ready) && ($_host != 'an unknown host' || -z $hpcgen_killed) ]] || continue
        hpcgen_log "node_cleanup on $_host ended with status $_status"
        _failed=${_failed:-"$_status node_cleanup on $_host"}
    done
    [[ $_failed && $hpcgen_ending == @(done|requeued) ]] || return 0
    hpcgen_status=${_failed%% *} hpcgen_ending=failed hpcgen_running=cleanup
    hpcgen_leave_cause "$_failed"
}

hpcgen_leave_cause() { # STATUS WHO, in place of any earlier one
    read -r -t 0 -u "$hpcgen_causes" && read -r -u "$hpcgen_causes" _
    echo "$1" >"/dev/fd/$hpcgen_causes"
}

read -r HOSTNAME </proc/sys/kernel/hostname # the submitter's variables come along: drop a login's and an outer job's
unset HPCGEN_{INDEX,RESTART,STATUS,ENDING,GPU,{,LOCAL_}{RANK,SIZE}} PMI_{RANK,SIZE,FD,PORT} ${!MPI_LOCAL*} \
    PMIX_MCA_preg JAX_LOCAL_DEVICE_IDS ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ${SLURM_STEP_ID:+SLURM_MPI_TYPE} \
    SLURM_{GPUS,GPUS_PER_NODE,GPUS_PER_TASK,GPUS_PER_SOCKET} SLURM_{GPU_BIND,TRES_BIND,TRES_PER_TASK,CPUS_PER_GPU} \
    SLURM_{NTASKS_PER_GPU,DISTRIBUTION,HINT,CPU_BIND} ${!SLURM_STEP_*} SLURM_MEM_PER_{CPU,GPU}
[[ -v PMIX_RANK ]] && unset $(compgen -e | grep -E '(PMIX|OMPI)_(.*(RANK|SIZE)|NAME|SERV|MCA_(ess|orte|pmi|.*policy))')
[[ ! -v LOCAL_RANK && ! (-v RANK && -v WORLD_SIZE) || ${SLURM_EXPORT_ENV-} == *RANK=* ]] || # unless they are the user's
    unset {,LOCAL_,NODE_,GROUP_}RANK {,LOCAL_}WORLD_SIZE MASTER_{ADDR,PORT} ${!TORCHELASTIC_*}
for hpcgen_name in XDG_RUNTIME_DIR TMPDIR TMP TEMP; do
    [[ ${!hpcgen_name-} != /* || -w ${!hpcgen_name} ]] || mkdir -m 700 "${!hpcgen_name}" 2>&- || unset "$hpcgen_name"
done
[[ ! -v SLURM_ARRAY_TASK_ID || $(scontrol show job "$SLURM_JOB_ID") == *ArrayTaskId=* ]] || unset ${!SLURM_ARRAY_*}
export HPCGEN_JOB_ID=${SLURM_JOB_ID:-$$} HPCGEN_SUBMIT_DIR=${SLURM_SUBMIT_DIR:-$PWD}
HPCGEN_HOSTS=$(scontrol show hostnames 2>/dev/null | cat <(echo ${SLURMD_NODENAME-}) - | awk '!seen[$0]++' | xargs) || :
export HPCGEN_HOSTS=${HPCGEN_HOSTS:-$HOSTNAME} SLURM_EXPORT_ENV=ALL # after --export=NONE, srun would drop even PATH
export SLURM_OVERLAP=1 # or one launch would wait for another to end
export HPCGEN_JOB_NAME=job HPCGEN_NODES=2 HPCGEN_CPUS_PER_TASK=1 HPCGEN_NPROC=2 PET_NPROC_PER_NODE=2 HPCGEN_TASKS=4
export HPCGEN_END_TIME=${SLURM_JOB_END_TIME:-$(SLURM_TIME_FORMAT=%s timeout 20 squeue -h -o %e \
    -j "$HPCGEN_JOB_ID" 2>&1 | grep -Ex '[0-9]+' || date -d '7200 sec' +%s)}
(($(wc -w <<<"$HPCGEN_HOSTS") == 2)) || hpcgen_log "warning: the job has $HPCGEN_HOSTS, but launches on 2"
hpcgen_arguments=("$@")
hpcgen_supervise "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
