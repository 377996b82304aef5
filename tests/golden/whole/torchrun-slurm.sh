#!/bin/bash
#SBATCH --job-name=train
#SBATCH --time=01:00:00
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gres=gpu:4
#SBATCH --output=train-%j.out
#SBATCH --open-mode=append
#SBATCH --ignore-pbs

# Written by hpcgen VERSION for the profile slurm. Start it with: sbatch FILE
# shellcheck disable=SC1090,SC1091,SC2016,SC2034,SC2046,SC2064,SC2153,SC2154,SC2206,SC2317,SC2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_stop $? $LINENO' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    export OMP_NUM_THREADS=$hpcgen_threads
    export CUDA_DEVICE_ORDER=PCI_BUS_ID # as the scheduler and nvidia-smi number them
    export HPCGEN_PROCESS_GROUP_TIMEOUT_SEC=300 INSTRUCTLAB_NCCL_TIMEOUT_MS=300000
    export DEEPSPEED_TIMEOUT=5 # minutes
    hpcgen_running='the launch'
    hpcgen_launch bash --norc -eo pipefail -c 'python train.py "$@"' command "$@"
}

# ---- The rest supports the lines above. The script starts at its end. ----

hpcgen_run() {
    hpcgen_run_id=$BASHPID$RANDOM$RANDOM hpcgen_running=setup
    exec {hpcgen_causes}<> <(:)
    hpcgen_begin
    hpcgen_job "$@"
}

hpcgen_start() {
    hpcgen_choose_master
    hpcgen_hold_back_gpus
    hpcgen_pack
    hpcgen_exec srun --nodes=2 --ntasks=2 --ntasks-per-node=1 --cpus-per-task=16 --export=ALL \
        --kill-on-bad-exit=1 --mpi=none --cpu-bind=none "${hpcgen_enter[@]}" hpcgen_node
}

hpcgen_node() {
    trap 'hpcgen_record_exit $? "the start of the ranks"' EXIT
    hpcgen_find_node_rank "${SLURMD_NODENAME:-$1}"
    hpcgen_take_back_gpus
    hpcgen_find_gpus
    hpcgen_find_cpu_limit 16
    hpcgen_fit_threads
    export PYTHONUNBUFFERED=${PYTHONUNBUFFERED-1} # as when the launcher starts Python itself
    hpcgen_open_roll
    hpcgen_pack
    hpcgen_run_workers 0 torchrun --nnodes=2 --nproc_per_node=4 --node_rank="$hpcgen_node_rank" \
        --master_addr="$MASTER_ADDR" --master_port="$MASTER_PORT" --rdzv_conf=timeout=600 --no_python \
        "${hpcgen_enter[@]}" hpcgen_rank
}

hpcgen_rank() {
    hpcgen_sign_roll "$BASHPID"
    trap 'hpcgen_end_rank $? && hpcgen_sign_roll succeeded' EXIT
    hpcgen_number_rank RANK LOCAL_RANK
    HPCGEN_SIZE=$WORLD_SIZE # hosts with different CPU limits have different numbers of workers
    hpcgen_give_gpus all "$HPCGEN_LOCAL_RANK" "$HPCGEN_LOCAL_SIZE"
    hpcgen_bind
    hpcgen_announce "$hpcgen_own" "$hpcgen_cpus"
    hpcgen_patch_torch
    hpcgen_require "${hpcgen_program[0]}"
    hpcgen_run_program "${hpcgen_prefix[@]}" "${hpcgen_program[@]}"
}

hpcgen_log() {
    printf 'hpcgen on %s: %s\n' "$HOSTNAME" "$*" >&2
}

hpcgen_die() {
    hpcgen_log "error: $1"
    sleep 0.3 # srun may drop the last line of a task that fails at once
    exit "${2:-1}"
}

hpcgen_read_allocation() {
    export HPCGEN_JOB_ID=${SLURM_JOB_ID:-$$} HPCGEN_SUBMIT_DIR=${SLURM_SUBMIT_DIR:-$PWD}
    # After `sbatch --export=NONE`, any srun would start its tasks without even PATH.
    export SLURM_EXPORT_ENV=ALL
    # This host goes first, which in Slurm's own list it need not.
    hpcgen_hosts=("${SLURMD_NODENAME:-$HOSTNAME}")
    if [[ ${SLURM_JOB_NODELIST-} == *[,\[]* ]]; then
        mapfile -t -O 1 hpcgen_hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -vxF "${hpcgen_hosts[0]}")
    fi
}

# One element's SLURM_JOB_ID is also the id of the whole array, so elements go by their index.
hpcgen_own_id() {
    echo "$HPCGEN_JOB_ID${HPCGEN_INDEX:+_$HPCGEN_INDEX}"
}

# Where a preempted job has a grace time, its steps get TERM and this shell does not.
hpcgen_is_preempted() {
    [[ ${SLURM_JOB_ID-} ]] || return
    [[ $(SLURM_TIME_FORMAT=standard timeout 20 scontrol show job "$(hpcgen_own_id)" 2>&1) == *\ PreemptTime=[0-9]* ]]
}

# A job that ended now would count as completed or failed. So leave it to Slurm to requeue or cancel it.
hpcgen_await_preemption() {
    hpcgen_is_preempted || return 0
    hpcgen_log "preempted; waiting for Slurm to requeue or cancel the job"
    while [[ -z $hpcgen_heard ]] && hpcgen_is_preempted; do
        sleep 30
    done
}

# Sets hpcgen_cpu_limit to the smallest of $1, the cgroup quotas and a narrowed affinity mask; to 0 if there is none.
# Sets hpcgen_cpus_here to the CPUs that this shell may run on.
hpcgen_find_cpu_limit() {
    local cgroups=${hpcgen_root-}/sys/fs/cgroup controllers path quota period
    hpcgen_cpu_limit=$1
    while IFS=: read -r _ controllers path; do
        [[ -z $controllers || ,$controllers, == *,cpu,* ]] || continue
        # A parent's quota counts too.
        path=${path%/}/
        while [[ $path == */* ]]; do
            path=${path%/*} quota='' period=''
            if [[ -z $controllers ]]; then
                read -r quota period <"$cgroups$path/cpu.max" || :
            else
                read -r quota <"$cgroups/cpu$path/cpu.cfs_quota_us" || :
                read -r period <"$cgroups/cpu$path/cpu.cfs_period_us" || :
            fi
            [[ $quota != [1-9]* ]] || hpcgen_lower_cpu_limit $(((quota + period - 1) / period))
        done
    done <"${hpcgen_root-}/proc/self/cgroup" || :
    # nproc would otherwise obey these.
    hpcgen_cpus_here=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc) || return 0
    ((hpcgen_cpus_here >= $(getconf _NPROCESSORS_ONLN))) || hpcgen_lower_cpu_limit "$hpcgen_cpus_here"
} 2>/dev/null

hpcgen_lower_cpu_limit() {
    ((hpcgen_cpu_limit && hpcgen_cpu_limit <= $1)) || hpcgen_cpu_limit=$1
}

# Sets hpcgen_per_node to as many ranks as the limit and the host hold, but no more than $1 unless that is 0.
hpcgen_fit_ranks() {
    ((hpcgen_cpu_limit <= ${hpcgen_cpus_here:-hpcgen_cpu_limit})) || hpcgen_cpu_limit=$hpcgen_cpus_here
    hpcgen_per_node=$((hpcgen_cpu_limit > hpcgen_rank_cpus ? hpcgen_cpu_limit / hpcgen_rank_cpus : 1))
    (($1 == 0 || hpcgen_per_node <= $1)) || hpcgen_per_node=$1
    export HPCGEN_NPROC=$hpcgen_per_node PET_NPROC_PER_NODE=$hpcgen_per_node
}

# Lowers hpcgen_threads until all ranks together stay within the limit. A count that the job has set itself stands.
hpcgen_fit_threads() {
    local before=$hpcgen_threads share=$((hpcgen_cpu_limit / hpcgen_per_node))
    ((hpcgen_cpu_limit == 0 || hpcgen_threads <= share)) || hpcgen_threads=$((share ? share : 1))
    if ((hpcgen_cpu_limit && !share)); then
        hpcgen_log "warning: $hpcgen_per_node ranks share a CPU limit of $hpcgen_cpu_limit"
    fi
    [[ ${OMP_NUM_THREADS-} != "$before" ]] || OMP_NUM_THREADS=$hpcgen_threads
}

# The ERR trap. `set -e` itself would return from the job before it exits.
hpcgen_stop() {
    set -- "$@" ": ${BASH_COMMAND%%$'\n'*}"
    [[ $- == *e* ]] || return 0
    hpcgen_log "line $2 ended with status $1${3#: return}"
    set +e
    hpcgen_leave "$1"
}

# Exits while what the job has declared is still in place. After a return it would be gone.
hpcgen_leave() {
    "${hpcgen_before_exit:-:}"
    exit "$1"
}

# What follows is not written for the options that a job may set.
hpcgen_reset_shell() {
    set +aCEefTux +o pipefail
    trap - ERR DEBUG
    unset IFS
    read -r HOSTNAME </proc/sys/kernel/hostname
}

# A process that has ended is there for `kill -0` until its parent has waited for it.
hpcgen_is_alive() {
    local hpcgen_state=''
    read -r hpcgen_state <"/proc/$1/stat"
    kill -0 "$1" && [[ $hpcgen_state != *") Z "* ]]
} 2>/dev/null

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

# Ends the log of a job that has failed. A launch that failed with the same status has left its cause in a pipe.
hpcgen_name_cause() {
    local hpcgen_noted='' hpcgen_who="$hpcgen_running on $HOSTNAME"
    ((hpcgen_status)) || return 0
    if [[ ${hpcgen_causes-} ]] && read -r -t 0 -u "$hpcgen_causes"; then
        read -r -u "$hpcgen_causes" hpcgen_noted
    fi
    [[ $hpcgen_noted != "$hpcgen_status "* ]] || hpcgen_who=${hpcgen_noted#* }
    hpcgen_log "${hpcgen_killed:+killed by SIG$hpcgen_killed; }first failure: $hpcgen_who, status $hpcgen_status"
}

# A trap waits behind the program, which so has time to save.
hpcgen_begin() {
    local hpcgen_name
    hpcgen_killed=''
    for hpcgen_name in HUP INT TERM USR2; do
        trap "hpcgen_killed=$hpcgen_name; exit $((128 + $(kill -l "$hpcgen_name")))" "$hpcgen_name"
    done
    trap 'hpcgen_finish $?' EXIT
    hpcgen_mark 0
}

hpcgen_finish() {
    hpcgen_status=$1
    hpcgen_reset_shell
    ulimit -S -x hard
    for _ in {1..200}; do
        [[ $hpcgen_killed && $(jobs -pr) ]] || break
        sleep 0.1
    done
    hpcgen_stop_leftovers
    hpcgen_name_cause
}

# Runs a program as the ranks. They get no standard input, which srun and mpirun would take from a surrounding loop.
hpcgen_launch() (
    hpcgen_reset_shell
    hpcgen_outlast_signals
    hpcgen_program=("$@")
    # The first rank to fail makes this file. Few launchers say which that was, or pass on its status.
    hpcgen_record=$HPCGEN_SUBMIT_DIR
    [[ -w $hpcgen_record && -z ${hpcgen_in_image-} ]] || hpcgen_record=$PWD
    hpcgen_record+=/.hpcgen-failure-$hpcgen_run_id-$BASHPID
    (hpcgen_start) </dev/null
    hpcgen_settle_launch $?
)

hpcgen_settle_launch() {
    local hpcgen_status=$1 hpcgen_who="the launch on $HOSTNAME" hpcgen_first='' hpcgen_first_who
    if [[ -e $hpcgen_record ]]; then
        read -r hpcgen_first hpcgen_first_who <"$hpcgen_record"
        rm -f "$hpcgen_record"
    fi
    if [[ $hpcgen_first == terminated ]]; then
        hpcgen_status=143 hpcgen_who="SIGTERM to $hpcgen_first_who"
    elif [[ $hpcgen_first ]] && ((hpcgen_status)); then # if not, the launcher has started the rank again
        hpcgen_status=$hpcgen_first hpcgen_who=$hpcgen_first_who
    fi
    ((hpcgen_status)) || return 0
    [[ $hpcgen_heard ]] || "${hpcgen_on_failure:-:}"
    read -r -t 0 -u "$hpcgen_causes" && read -r -t 1 -u "$hpcgen_causes" _
    echo "$hpcgen_status $hpcgen_who" >"/dev/fd/$hpcgen_causes"
    return "$hpcgen_status"
}

# These reach every process. A shell that died of one would leave its program to be killed in the middle of a save.
hpcgen_outlast_signals() {
    local hpcgen_name
    hpcgen_heard=''
    for hpcgen_name in HUP INT TERM USR1 USR2; do
        trap "hpcgen_heard=$hpcgen_name" "$hpcgen_name"
    done
}

hpcgen_require() {
    type -P -- "$1" >/dev/null ||
        hpcgen_die "the program $1 is missing or not executable; check modules, conda or venv" 127
}

hpcgen_exec() {
    hpcgen_require "$1"
    exec -- "$@"
}

# Rank 0 runs on the launch's first host. The port follows from job, element and $1, and lies outside the range that
# the kernel hands out. Nothing listens on it for some seconds yet, so launches that start together must differ.
hpcgen_choose_master() {
    local low=32768 high=60999 base=20000 span=10000 port try
    read -r low high 2>/dev/null <"${hpcgen_root-}/proc/sys/net/ipv4/ip_local_port_range"
    if ((low < base + span && low > 2000 && low - 1024 > 65535 - high)); then
        base=$((low > 1024 + span ? low - span : 1024))
        span=$((low - base))
    elif ((low < base + span && high < 64536)); then
        base=$((high + 1)) span=$((65535 - high))
    fi
    if [[ -z $MASTER_ADDR ]]; then
        MASTER_ADDR=${hpcgen_leader:-$HOSTNAME}
        ((hpcgen_nodes > 1)) || MASTER_ADDR=127.0.0.1
    fi
    if [[ $MASTER_PORT && -z ${hpcgen_leader-} ]] && hpcgen_port_is_taken "$MASTER_PORT"; then
        hpcgen_die "the rendezvous port $MASTER_PORT is in use; without master_port the job finds a free one"
    fi
    for ((try = 0; try < 100 && ${#MASTER_PORT} == 0; try++)); do
        port=$((base + (HPCGEN_JOB_ID * 7919 + HPCGEN_INDEX + ${1:-0} * 101 + try * 1009) % span))
        hpcgen_port_is_taken "$port" || MASTER_PORT=$port
    done
    export MASTER_ADDR MASTER_PORT=${MASTER_PORT:?found no free port}
    hpcgen_log "rendezvous at $MASTER_ADDR:$MASTER_PORT"
}

# State 0A is a listener.
hpcgen_port_is_taken() {
    grep -Eqs "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A" /proc/net/tcp /proc/net/tcp6
}

# Launchers would send this host's GPU list to every host, where it names another job's GPUs.
hpcgen_hold_back_gpus() {
    local name
    hpcgen_first_host=$HOSTNAME hpcgen_held=()
    for name in "${!CUDA_VISIBLE_DEVICES@}" "${!CUDA_MPS_PIPE_DIRECTORY@}" {ROCR,HIP}_VISIBLE_DEVICES GPU_DEVICE_ORDINAL; do
        [[ ${!name+set} ]] && hpcgen_held+=("$name=${!name}")
        unset "$name"
    done
}

# Back on that host, they count where the launcher has set nothing.
hpcgen_take_back_gpus() {
    local setting name
    [[ $HOSTNAME == "$hpcgen_first_host" ]] || return 0
    for setting in "${hpcgen_held[@]}"; do
        name=${setting%%=*}
        [[ ${!name+set} ]] || export "${setting?}"
    done
}

# Other hosts cannot see this file, so its functions and settings travel in a variable. These words run one there.
hpcgen_enter=(bash --norc -c 'eval "${hpcgen_stage:?did not reach this host}"; hpcgen_arrive "$@"' hpcgen)

hpcgen_pack() {
    unset hpcgen_stage
    hpcgen_folder=$PWD
    hpcgen_stage=$(
        unset hpcgen_hosts hpcgen_arguments
        unset -f hpcgen_job hpcgen_cleanup hpcgen_own_cleanup
        declare -p "${!hpcgen_@}"
        # shellcheck disable=SC2046
        declare -f $(compgen -A function hpcgen_)
        umask -p
        for limit in c l n s u v; do
            echo "ulimit -S -$limit $(ulimit -S "-$limit") 2>/dev/null || ulimit -S -$limit hard"
        done
    )
    ((${#hpcgen_stage} < 131000)) ||
        hpcgen_die "the arguments are past Linux's 128 kB; let the ranks expand them: launch bash -c './program *.h5'"
    export hpcgen_stage
}

hpcgen_arrive() {
    read -r HOSTNAME </proc/sys/kernel/hostname
    unset hpcgen_stage
    [[ $PWD == "$hpcgen_folder" ]] || cd -- "$hpcgen_folder" || hpcgen_die "cannot enter the folder $hpcgen_folder"
    "$@"
}

# hpcgen_record_exit STATUS WHO tells the launch of a failure. It fails if there is none, or it follows from a signal.
hpcgen_record_exit() {
    [[ $1 != 0 && $hpcgen_heard != TERM && (-z $hpcgen_heard || $1 -le 128) ]] || return 1
    hpcgen_write_record "$@"
    return 0
}

hpcgen_write_record() {
    (set -C && echo "$1 $2 on $HOSTNAME" >"$hpcgen_record") 2>/dev/null
}

# A rank's EXIT trap.
hpcgen_end_rank() {
    set -- "$1" "rank ${HPCGEN_RANK:-unknown}"
    hpcgen_record_exit "$@" && hpcgen_log "error: $2 ended with status $1"
    if [[ $hpcgen_heard == TERM && ${hpcgen_on_failure-} ]]; then
        # Slurm may end the ranks alone. The record says so, since after a status srun would kill those that still save.
        hpcgen_write_record terminated "$2"
        [[ ! -e $hpcgen_record ]] || exit 0
    fi
    return "$1"
}

# Sets hpcgen_node_rank to the place of host $1 among the job's hosts.
hpcgen_find_node_rank() {
    local host
    hpcgen_node_rank=0
    for host in $HPCGEN_HOSTS; do
        [[ $host == "$1" ]] && return
        hpcgen_node_rank=$((hpcgen_node_rank + 1))
    done
    hpcgen_die "$1 is not among the job's hosts, $HPCGEN_HOSTS"
}

# Sets hpcgen_gpus to this host's list, cut to what the job asked for. Entries are opaque: numbers, UUIDs, MIG names.
hpcgen_find_gpus() {
    local IFS=', '
    set -- "$hpcgen_gpu_variable"
    if [[ ${!1+set} ]]; then
        hpcgen_gpus=(${!1})
        [[ ${!1} =~ ^\ *($|,|-|NoDevFiles) ]] && hpcgen_die "$1 is '${!1}': this host gave the job no GPU"
    else
        hpcgen_list_installed_gpus
        ((${#hpcgen_gpus[@]} == hpcgen_gpu_count || (hpcgen_whole_node && ${#hpcgen_gpus[@]}))) ||
            hpcgen_die "$1 is unset and ${#hpcgen_gpus[@]} GPUs are in sight: cannot tell the job's $hpcgen_gpu_count"
    fi
    ((${#hpcgen_gpus[@]} >= hpcgen_gpu_count || ${HPCGEN_LOCAL_RANK:-0})) ||
        hpcgen_log "warning: the job asked for $hpcgen_gpu_count GPUs here, but has only ${hpcgen_gpus[*]}"
    hpcgen_gpus=("${hpcgen_gpus[@]:0:hpcgen_gpu_count}")
    export "$1=${hpcgen_gpus[*]}"
}

hpcgen_list_installed_gpus() {
    hpcgen_ask_nvidia_smi
    mapfile -t hpcgen_gpus < <(grep -o '^[0-9]\+' <<<"$hpcgen_smi")
}

# Sets hpcgen_reply to what nvidia-smi prints. A wedged driver leaves it unkillable, so read with a deadline.
# It is long, since a large node without persistence mode takes many seconds to wake its GPUs.
hpcgen_nvidia_smi() {
    IFS= read -rd '' -t 45 hpcgen_reply < <(exec timeout -s KILL 46 nvidia-smi "$@" </dev/null 2>/dev/null) || :
}

# Sets hpcgen_smi to a line "index, UUID, bus id" for each GPU, or to nothing. Asks only once.
hpcgen_ask_nvidia_smi() {
    [[ ${hpcgen_smi+set} ]] && return
    hpcgen_nvidia_smi --query-gpu=index,uuid,pci.bus_id --format=csv,noheader
    hpcgen_smi=$hpcgen_reply
    [[ $hpcgen_smi == [0-9]*,*,* ]] || hpcgen_smi=
}

# A launcher that is killed leaves its workers running, and DeepSpeed's parent then reports success. So each worker
# writes to this pipe when it starts and when it has succeeded.
hpcgen_open_roll() {
    exec {hpcgen_roll_descriptor}<> <(:)
    hpcgen_roll=/proc/$BASHPID/fd/$hpcgen_roll_descriptor
}

hpcgen_sign_roll() {
    echo "$1" >"$hpcgen_roll"
} 2>/dev/null

# hpcgen_run_workers COUNT LAUNCHER ARG..., where COUNT workers must succeed, whatever the launcher reports.
hpcgen_run_workers() {
    local hpcgen_status hpcgen_entry hpcgen_started=() hpcgen_succeeded=0
    hpcgen_outlast_signals
    (hpcgen_exec "${@:2}")
    hpcgen_status=$?
    while read -r -t 0 -u "$hpcgen_roll_descriptor" && read -r -u "$hpcgen_roll_descriptor" hpcgen_entry; do
        if [[ $hpcgen_entry == succeeded ]]; then ((hpcgen_succeeded++)); else hpcgen_started+=("$hpcgen_entry"); fi
    done
    if ((hpcgen_status == 0)); then
        ((hpcgen_succeeded < $1)) || return 0
        hpcgen_log "error: $2 reports success, but its workers have not finished"
        hpcgen_status=1
    fi
    hpcgen_record_exit "$hpcgen_status" "${2##*/}"
    for hpcgen_entry in "${hpcgen_started[@]}"; do
        if [[ -z $hpcgen_heard ]] && grep -qs hpcgen_arrive "/proc/$hpcgen_entry/cmdline"; then
            kill "$hpcgen_entry"
            hpcgen_stop_descendants "$hpcgen_entry"
        fi
    done
    return "$hpcgen_status"
}

# Sets hpcgen_children, by process id, and hpcgen_tree to all that descends from process $1.
hpcgen_find_descendants() {
    local file parent i
    hpcgen_children=()
    while read -r file parent; do
        file=${file#/proc/}
        hpcgen_children[parent]+=" ${file%%/*}"
    done < <(grep -s ^PPid: /proc/[0-9]*/status)
    hpcgen_tree=(${hpcgen_children[$1]})
    for ((i = 0; i < ${#hpcgen_tree[@]}; i++)); do
        hpcgen_tree+=(${hpcgen_children[hpcgen_tree[i]]})
    done
}

# Ends all that descends from process $1, after five seconds by force.
hpcgen_stop_descendants() {
    # Hold them still first, or a child that is forked after the search would escape.
    for _ in 1 2 3; do
        hpcgen_find_descendants "$1"
        kill -STOP "${hpcgen_tree[@]}"
    done
    kill -TERM "${hpcgen_tree[@]}"
    kill -CONT "${hpcgen_tree[@]}"
    for _ in {1..50}; do
        kill -0 "${hpcgen_tree[@]}" || return 0
        sleep 0.1
    done
    kill -KILL "${hpcgen_tree[@]}"
} 2>/dev/null

# Takes the names of this launcher's variables. Those of an outer launcher linger, and are wrong.
hpcgen_number_rank() {
    [[ ${!1} =~ ^[0-9]+$ && ${!2} =~ ^[0-9]+$ ]] || hpcgen_die "the launcher did not set $1 and $2; is it another kind?"
    ((${!2} < hpcgen_per_node)) || hpcgen_die "the launcher put more than $hpcgen_per_node ranks on this host"
    export HPCGEN_RANK=${!1} HPCGEN_SIZE=$((hpcgen_nodes * hpcgen_per_node))
    export HPCGEN_LOCAL_RANK=${!2} HPCGEN_LOCAL_SIZE=$hpcgen_per_node
}

# hpcgen_give_gpus own|all RANK RANKS shows a rank its own GPUs or all of the host's, and names the device to open.
hpcgen_give_gpus() {
    local IFS=,
    hpcgen_gpu_share "$2" "$3" "${#hpcgen_gpus[@]}"
    hpcgen_own="${hpcgen_gpus[*]:hpcgen_first:hpcgen_count}" # bash 4 joins with spaces without the quotes
    if [[ $1 == own ]]; then
        export "$hpcgen_gpu_variable=$hpcgen_own" HPCGEN_GPU=0
    else
        export "$hpcgen_gpu_variable=${hpcgen_gpus[*]}" HPCGEN_GPU="$hpcgen_first"
    fi
}

# Sets hpcgen_first and hpcgen_count: which entries of the host's GPU list are a rank's.
hpcgen_gpu_share() {
    local rank=$1 ranks=$2 gpus=$3
    if ((gpus >= ranks)); then
        hpcgen_count=$((gpus / ranks))
        hpcgen_first=$((rank * hpcgen_count))
    else
        hpcgen_count=1
        hpcgen_first=$((rank * gpus / ranks))
    fi
}

# Reads the host's layout for hpcgen_place, and sets hpcgen_memories to the NUMA nodes whose memory is allowed.
hpcgen_read_host() {
    local sys=${hpcgen_root-}/sys/devices/system status list node cpu twin core=0 free=()
    hpcgen_cores=() hpcgen_node_of=() hpcgen_distances=() hpcgen_memories=
    read -rd '' status <"${hpcgen_root-}/proc/self/status"
    [[ $status =~ Mems_allowed_list:.([-,0-9]+) ]] && hpcgen_memories=${BASH_REMATCH[1]}
    [[ $status =~ Cpus_allowed_list:.([-,0-9]+) ]] || return
    hpcgen_expand "${BASH_REMATCH[1]}"
    for cpu in "${hpcgen_ids[@]}"; do free[cpu]=1; done
    hpcgen_expand "${hpcgen_site_reserved_cpus-}"
    for cpu in "${hpcgen_ids[@]}"; do
        read -r list <"$sys/cpu/cpu$cpu/topology/thread_siblings_list" && hpcgen_expand "$list" &&
            for twin in "${hpcgen_ids[@]}"; do free[twin]=; done
    done
    read -r list <"$sys/node/online" || return
    hpcgen_expand "$list"
    for node in "${hpcgen_ids[@]}"; do
        read -r "hpcgen_distances[$node]" <"$sys/node/node$node/distance" || return
        read -r list <"$sys/node/node$node/cpulist" || return
        hpcgen_expand "$list"
        for cpu in "${hpcgen_ids[@]}"; do
            ((hpcgen_node_of[cpu] = node, free[cpu])) || continue
            read -r list <"$sys/cpu/cpu$cpu/topology/thread_siblings_list" || return
            [[ $list == *-* ]] && hpcgen_expand "$list" && list=${hpcgen_ids[*]}
            for twin in ${list//,/ }; do
                hpcgen_cores[core]+=${free[twin]:+$twin } free[twin]=
            done
            ((core++))
        done
    done
    ((${#hpcgen_cores[@]}))
}

# Sets hpcgen_prefix to the words that bind this rank, and hpcgen_cpus, hpcgen_numa and hpcgen_mems to its share.
hpcgen_bind() {
    local cpu node mine=() nodes=() problem='' LC_ALL=C # in which bash matches patterns faster
    hpcgen_near=() hpcgen_prefix=() hpcgen_cpus='' hpcgen_numa='' hpcgen_mems=''
    if ! hpcgen_read_host 2>/dev/null; then
        problem="sysfs shows no cores that this job may use"
    elif ((${#hpcgen_gpus[@]})) && ! hpcgen_locate_gpus 2>/dev/null; then
        problem="cannot tell which cores are next to GPU $hpcgen_lost${hpcgen_why:+ ($hpcgen_why)}"
    else
        hpcgen_place "$HPCGEN_LOCAL_SIZE" "$hpcgen_rank_cpus"
        for cpu in ${hpcgen_shares[HPCGEN_LOCAL_RANK]}; do
            ((mine[cpu] = nodes[hpcgen_node_of[cpu]] = 1))
        done
        for cpu in "${!mine[@]}"; do
            if [[ -z $hpcgen_cpus ]] || ((!mine[cpu - 1])); then
                hpcgen_cpus+=${hpcgen_cpus:+,}$cpu
            elif ((!mine[cpu + 1])); then
                hpcgen_cpus+=-$cpu
            fi
        done
        hpcgen_expand "$hpcgen_memories"
        for node in "${hpcgen_ids[@]}"; do
            ((nodes[node])) && hpcgen_mems+=${hpcgen_mems:+,}$node
            [[ ${hpcgen_homes[HPCGEN_LOCAL_RANK]} == "$node" && ${#hpcgen_distances[@]} -gt 1 ]] && hpcgen_numa=$node
        done
        # Try the words first: either tool may be missing, and a container may forbid a memory policy.
        hpcgen_prefix=(taskset -c "$hpcgen_cpus" numactl "--preferred=$hpcgen_numa")
        if [[ -z $hpcgen_numa ]] || ! "${hpcgen_prefix[@]}" true &>/dev/null; then
            hpcgen_prefix=(taskset -c "$hpcgen_cpus") hpcgen_numa=
            "${hpcgen_prefix[@]}" true &>/dev/null || problem="taskset is missing or fails"
        fi
    fi
    if [[ $problem ]]; then
        hpcgen_prefix=() hpcgen_cpus='' hpcgen_mems=''
        ((HPCGEN_LOCAL_RANK)) || hpcgen_log "running unbound: $problem"
    elif ((HPCGEN_LOCAL_RANK == 0 && ${#hpcgen_far[@]} && ${#hpcgen_near[@]})); then
        hpcgen_log "too few of the job's cores are next to its GPUs; local ranks on other cores: ${hpcgen_far[*]}"
    fi
    return 0
}

# Sets hpcgen_ids to the numbers in a list such as 0-3,8. Brace expansion is five times as fast as a loop.
hpcgen_expand() {
    local span ranges=
    for span in ${1//[!-0-9]/ }; do
        ranges+=" {${span%-*}..${span#*-}}"
    done
    eval "hpcgen_ids=($ranges)"
}

# hpcgen_place RANKS CPUS_PER_RANK divides a host's cores. Every rank works out the same answer from
#   hpcgen_cores      the allowed cores in NUMA order, each as its allowed CPUs ("48 176")
#   hpcgen_node_of    by CPU, its NUMA node
#   hpcgen_distances  by NUMA node, its distance to each node in turn
#   hpcgen_near       for each of the job's GPUs, the list of CPUs next to it
# By rank, it sets hpcgen_shares (CPUs), hpcgen_homes (its GPUs' NUMA nodes) and hpcgen_far (no core near them).
hpcgen_place() {
    local ranks=$1 wanted=$2 cores=("${hpcgen_cores[@]}") threads=(${hpcgen_cores[*]})
    local rank cpu core i start end near nodes group members lists=() rivals=() owners=() sizes=() on_node=() nobody=$1
    local -A ranks_near=() contested=()
    hpcgen_shares=() hpcgen_homes=() hpcgen_far=()

    # With fewer cores than ranks, deal threads, each as often as it takes.
    if ((${#cores[@]} < ranks)); then
        cores=()
        for cpu in "${threads[@]}"; do
            for ((i = 0; i < ranks; i += ${#threads[@]})); do
                cores+=("$cpu")
            done
        done
    fi

    # Cores that are near the same ranks are divided evenly among them. Without GPUs, all are near all.
    near=${hpcgen_cores[*]}
    for ((rank = 0; rank < ranks; rank++)); do
        if ((${#hpcgen_near[@]})); then
            hpcgen_gpu_share "$rank" "$ranks" "${#hpcgen_near[@]}"
            near=,${hpcgen_near[*]:hpcgen_first:hpcgen_count}
        fi
        [[ ${ranks_near[$near]} ]] || lists+=("$near")
        ranks_near[$near]+=" $rank"
    done
    for near in "${lists[@]}"; do
        group=${ranks_near[$near]} nodes=()
        hpcgen_expand "$near"
        for cpu in "${hpcgen_ids[@]}"; do
            rivals[cpu]=${rivals[cpu]%"$group"}$group
            [[ ${hpcgen_node_of[cpu]} ]] && nodes[hpcgen_node_of[cpu]]=1
        done
        for rank in $group; do
            hpcgen_homes[rank]=${hpcgen_near[*]+${!nodes[*]}}
        done
    done
    for core in "${!cores[@]}"; do
        cpu=${cores[core]%% *} on_node[hpcgen_node_of[cpu]]+=" $core" contested[${rivals[cpu]:-$nobody}]+=" $core"
    done
    for near in "${!contested[@]}"; do
        group=($near) members=(${contested[$near]}) i=0 end=0
        for rank in "${group[@]}"; do
            ((start = end, end = (++i * ${#members[@]} - 1) / ${#group[@]} + 1, sizes[rank] += end - start))
            for core in "${members[@]:start:end - start}"; do owners[core]=$rank; done
        done
    done

    # Small shares grow to an equal part at most before any may grow further, so no rank starves.
    local fair=$((${#cores[@]} / ranks)) need=$(((wanted * ${#cores[@]} - 1) / ${#threads[@]} + 1))
    for ((rank = 0; rank < ranks; rank++)); do
        ((sizes[rank])) || hpcgen_far[rank]=$rank
        hpcgen_top_up "$rank" $((need < fair && sizes[rank] ? need : fair))
    done
    for ((rank = 0; rank < ranks && need > fair; rank++)); do
        hpcgen_top_up "$rank" $((fair + 1))
    done
    for core in "${!cores[@]}"; do
        hpcgen_shares[owners[core]]+=" ${cores[core]}"
    done
}

# Part of hpcgen_place: grows RANK's share to GOAL cores, nearest first, from free cores and then from larger shares.
hpcgen_top_up() {
    local rank=$1 goal=$2 home=${hpcgen_homes[$1]%% *} node core steal i=0 nearest=()
    ((sizes[rank] < goal)) || return 0
    local row=(${hpcgen_distances[home]})
    # Among equally distant nodes, those with close numbers tend to share a socket.
    for node in "${!hpcgen_distances[@]}"; do
        nearest[row[i++] * 4096 + (node ^ home)]=$node
    done
    for steal in 0 1; do
        for node in "${nearest[@]}"; do
            for core in ${on_node[node]}; do
                ((owners[core] == nobody || (steal && sizes[owners[core]] > goal))) || continue
                ((sizes[owners[core]]--, owners[core] = rank, ++sizes[rank] < goal)) || return 0
            done
        done
    done
}

# Sets hpcgen_near for hpcgen_place, or fails with the GPU that it cannot find in hpcgen_lost.
hpcgen_locate_gpus() {
    local name number device node near site first last known=${#hpcgen_site_gpu_cpus[@]}
    hpcgen_buses=() hpcgen_names=()
    hpcgen_list_gpus
    [[ -z ${hpcgen_gpus_are_positions-} || ${#hpcgen_buses[@]} == "${#hpcgen_gpus[@]}" ]] || hpcgen_buses=()
    for hpcgen_lost in "${hpcgen_gpus[@]}"; do
        name=${hpcgen_lost/#MIG-GPU/GPU} node=-1 near='' site=''
        [[ $name == [0-9]* ]] || for number in "${!hpcgen_names[@]}"; do
            [[ "${hpcgen_names[number]}" == *" ${name%%/*}"* ]] && name=$number
        done
        case $name in '' | *[!0-9]* | 0?*) return 1 ;; esac
        device=${hpcgen_root-}/sys/bus/pci/devices/${hpcgen_buses[name]:-none}
        read -r node <"$device/numa_node" && read -r near <"$device/local_cpulist"
        # A cgroup renumbers the GPUs, so the site's map holds only if all of them are in sight.
        ((known == ${#hpcgen_gpus[@]} || known == ${#hpcgen_buses[@]})) && site=${hpcgen_site_gpu_cpus[name]}
        # The map stands in for a kernel that does not know, and may narrow its answer to part of the NUMA node.
        first=${site%%[-,]*} last=${site##*[-,]}
        if [[ $site ]] && ((node < 0 || (hpcgen_node_of[first] == node && hpcgen_node_of[last] == node))); then
            near=$site
        elif ((node < 0)) && [[ -z $near || ${#hpcgen_distances[@]} -gt 1 ]]; then
            return 1
        fi
        hpcgen_near+=("$near")
    done
}

# By GPU number, sets hpcgen_buses to its bus id as sysfs spells it, and hpcgen_names to its UUIDs.
hpcgen_list_gpus() {
    local IFS=$'\n' line number file text
    if [[ ${hpcgen_gpus[*]} == *MIG-[0-9a-f]* ]]; then
        # Only this listing ties a MIG device to its GPU. It has no bus ids, but the driver's folders are named by them.
        hpcgen_nvidia_smi -L
        for line in $hpcgen_reply; do
            [[ $line =~ ^GPU\ ([0-9]+): ]] && number=${BASH_REMATCH[1]}
            [[ $line =~ UUID:(\ [^\)]+) ]] && hpcgen_names[number]+=${BASH_REMATCH[1]}
        done
        for file in "${hpcgen_root-}"/proc/driver/nvidia/gpus/*/information; do
            read -rd '' text <"$file"
            [[ $text =~ GPU-[-0-9a-f]+ ]] || continue
            file=${file%/*}
            for number in "${!hpcgen_names[@]}"; do
                [[ ${hpcgen_names[number]} == *"${BASH_REMATCH[0]}"* ]] && hpcgen_buses[number]=${file##*/}
            done
        done
    else
        hpcgen_ask_nvidia_smi
        for line in $hpcgen_smi; do
            number=${line%%,*} line=${line#*,} text=${line##* }
            [[ $number == *[!0-9]* ]] && continue
            # nvidia-smi pads the PCI domain to eight digits, and sysfs to four.
            while [[ $text == 0????*:??:* ]]; do text=${text#0}; done
            hpcgen_names[number]=${line%,*} hpcgen_buses[number]=${text,,}
        done
    fi
    ((${#hpcgen_names[@]})) || hpcgen_why="nvidia-smi is missing, fails or hangs"
}

# hpcgen_announce GPUS [CORES]
hpcgen_announce() {
    set -- "$1" "${2:-$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)}"
    hpcgen_log "rank $HPCGEN_RANK of $HPCGEN_SIZE: GPU $1, cores $2"
}

# Puts the patch first on Python's path, in a folder on this host that only the user can write to.
hpcgen_patch_torch() {
    local hpcgen_patch
    hpcgen_patch=$(cksum <<<"$hpcgen_sitecustomize")
    hpcgen_patch=/tmp/hpcgen-$UID-${hpcgen_patch%% *}
    mkdir -m 700 "$hpcgen_patch" 2>/dev/null
    [[ -O $hpcgen_patch && ! -L $hpcgen_patch ]] || hpcgen_patch=$(mktemp -d) ||
        hpcgen_die "timeouts.patch_torch needs a temporary folder to write to"
    # The host's ranks all write it, so each puts a whole file in place.
    printf '%s\n' "$hpcgen_sitecustomize" >"$hpcgen_patch/$HPCGEN_RANK-$BASHPID" || exit
    mv -f "$hpcgen_patch/$HPCGEN_RANK-$BASHPID" "$hpcgen_patch/sitecustomize.py" || exit
    export PYTHONPATH=$hpcgen_patch${PYTHONPATH:+:$PYTHONPATH}
}

# Runs a rank's program. All that it starts holds a pipe open, by which this shell can wait for it.
hpcgen_run_program() {
    local hpcgen_status
    hpcgen_outlast_signals
    exec {hpcgen_alive}< <(:)
    (hpcgen_exec_program "$@")
    hpcgen_status=$?
    hpcgen_see_to_orphans
    return "$hpcgen_status"
}

hpcgen_exec_program() {
    eval "exec $hpcgen_alive>/dev/fd/$hpcgen_alive"
    hpcgen_exec "$@"
}

# A signal that has ended a shell above the program leaves the program to save. Anything else that the rank has left
# in the background would keep mpirun waiting.
hpcgen_see_to_orphans() {
    read -r -t 0 -u "$hpcgen_alive" && return
    if [[ $hpcgen_heard ]] && ((hpcgen_status > 128)); then
        cat <&"$hpcgen_alive"
    else
        hpcgen_stop_leftovers hpcgen_list_orphans
    fi
}

# One that has started a session of its own is a daemon, which other ranks may need.
hpcgen_list_orphans() {
    local hpcgen_process hpcgen_session
    hpcgen_session=$(hpcgen_session_of /proc/self)
    for hpcgen_process in /proc/[0-9]*; do
        [[ $hpcgen_process/fd/$hpcgen_alive -ef /dev/fd/$hpcgen_alive ]] || continue
        grep -qs '^flags:.*1$' "$hpcgen_process/fdinfo/$hpcgen_alive" || continue # the end for writing
        [[ $(hpcgen_session_of "$hpcgen_process") == "$hpcgen_session" ]] && echo "${hpcgen_process#/proc/}"
    done
}

hpcgen_session_of() {
    sed -En 's/.*\) . [0-9]+ [0-9]+ ([0-9]+) .*/\1/p' "$1/stat" 2>/dev/null
}

read -r HOSTNAME </proc/sys/kernel/hostname # not the submitter's
unset HPCGEN_{INDEX,RESTART,STATUS,ENDING,GPU,{,LOCAL_}{RANK,SIZE}} MASTER_{ADDR,PORT} # a job may inherit another's
hpcgen_nodes=2 hpcgen_per_node=4 hpcgen_rank_cpus=4
hpcgen_gpu_variable=CUDA_VISIBLE_DEVICES hpcgen_gpu_count=4 hpcgen_whole_node=0
hpcgen_sitecustomize='"""Makes HPCGEN_PROCESS_GROUP_TIMEOUT_SEC the default timeout of every PyTorch process group."""

import importlib.machinery
import importlib.util
import os
import sys

SECONDS = int(os.environ.get("HPCGEN_PROCESS_GROUP_TIMEOUT_SEC") or 0)


class Patch:
    def find_spec(self, name, path, target=None):
        spec = name == "torch.distributed.constants" and importlib.machinery.PathFinder.find_spec(name, path)
        if not spec:
            return None
        load = spec.loader.exec_module

        def load_and_patch(module):
            from datetime import timedelta

            load(module)
            for default in ("default_pg_timeout", "default_pg_nccl_timeout"):
                if getattr(module, default, None) is not None:
                    setattr(module, default, timedelta(seconds=SECONDS))
            sys.stderr.write(f"hpcgen: patch_torch applied: process groups time out after {SECONDS} s by default\n")

        spec.loader.exec_module = load_and_patch
        return spec


if SECONDS:
    sys.meta_path.insert(0, Patch())

# Python loads only the first sitecustomize, so load the one that this hides.
others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
if hidden and hidden.loader:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(hidden)
    hidden.loader.exec_module(sys.modules["sitecustomize"])'
hpcgen_read_allocation
# A job that was submitted from another has its options here, and srun would obey them.
unset SLURM_MEM_PER_CPU SLURM_MEM_PER_GPU SLURM_GPUS SLURM_GPUS_PER_NODE SLURM_GPUS_PER_TASK \
        SLURM_GPUS_PER_SOCKET SLURM_GPU_BIND SLURM_TRES_BIND SLURM_TRES_PER_TASK SLURM_CPUS_PER_GPU \
        SLURM_NTASKS_PER_GPU SLURM_DISTRIBUTION SLURM_HINT SLURM_CPU_BIND SLURM_MEM_PER_NODE
hpcgen_on_failure=hpcgen_await_preemption
export HPCGEN_JOB_NAME=train HPCGEN_NODES=2 HPCGEN_HOSTS="${hpcgen_hosts[*]}"
export HPCGEN_CPUS_PER_TASK=4 HPCGEN_NPROC=4 PET_NPROC_PER_NODE=4
((${#hpcgen_hosts[@]} == 2)) || hpcgen_log "warning: the job has the hosts $HPCGEN_HOSTS, but launches on 2"
hpcgen_threads=4
hpcgen_find_cpu_limit 16
hpcgen_fit_threads
hpcgen_run "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
