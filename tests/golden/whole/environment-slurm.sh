#!/bin/bash
#SBATCH --job-name=solver
#SBATCH --partition=a100
#SBATCH --account=proj42
#SBATCH --time=12:00:00
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --gres=gpu:4
#SBATCH --output=solver-%j.out
#SBATCH --open-mode=append
#SBATCH --mail-type=END,FAIL
#SBATCH --ignore-pbs
#SBATCH --hint=nomultithread

# Written by hpcgen VERSION for the profile slurm. Start it with: sbatch FILE
# shellcheck disable=SC1090,SC1091,SC2016,SC2034,SC2046,SC2064,SC2153,SC2154,SC2206,SC2317,SC2329

hpcgen_job() {
    set -eo pipefail
    trap 'hpcgen_stop $? $LINENO' ERR
    cd "$HPCGEN_SUBMIT_DIR" || hpcgen_die "cannot enter the folder where the job was submitted"
    hpcgen_load cuda/12.4 openmpi
    export OMP_NUM_THREADS=8
    export CUDA_DEVICE_ORDER=PCI_BUS_ID # as the scheduler and nvidia-smi number them
    export NCCL_DEBUG=INFO
    export OUT="${HOME:?}/runs/${HPCGEN_JOB_ID?}"
    set -a
    mkdir -p "$OUT"
    set +a
    hpcgen_save_setup
    hpcgen_end_setup 'the launch'
    hpcgen_launch_shell './solver input.nml' "$@"
}

hpcgen_cleanup() {
    tar czf results.tgz "$OUT"
}

# ---- The rest supports the lines above. The script starts at its end. ----

hpcgen_run() {
    hpcgen_run_id=$BASHPID$RANDOM$RANDOM hpcgen_running=setup
    exec {hpcgen_causes}<> <(:)
    hpcgen_options=$SHELLOPTS # the job's, from the #! line
    hpcgen_reset_shell
    hpcgen_prepare_cleanup
    hpcgen_supervise 'HUP INT TERM USR1 USR2' "$@"
    hpcgen_clean_up 1 "$@"
    hpcgen_stop_leftovers
    hpcgen_name_cause
    return "$hpcgen_status"
}

hpcgen_cleanups() {
    hpcgen_isolate hpcgen_cleanup "$@"
}

hpcgen_start() {
    hpcgen_hold_back_gpus
    hpcgen_pack
    hpcgen_choose_mpi_plugin srun
    hpcgen_forbid_other_mpis
    hpcgen_run_mpi srun --nodes=2 --ntasks=8 --ntasks-per-node=4 --cpus-per-task=8 --export=ALL \
        --kill-on-bad-exit=1 --cpu-bind=none --mpi="$hpcgen_mpi" "${hpcgen_enter[@]}" hpcgen_rank
}

hpcgen_rank() {
    trap 'hpcgen_end_rank $?' EXIT
    hpcgen_number_rank SLURM_PROCID SLURM_LOCALID
    hpcgen_take_back_gpus
    hpcgen_find_gpus
    hpcgen_give_gpus own "$HPCGEN_LOCAL_RANK" "$HPCGEN_LOCAL_SIZE"
    hpcgen_bind
    hpcgen_announce "$hpcgen_own" "$hpcgen_cpus"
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

# Module systems are not written for `set -e`, which is off on the left of `||`.
hpcgen_load() {
    local hpcgen_file hpcgen_module
    for hpcgen_file in "${MODULESHOME:-/usr/share/Modules}/init/bash" /etc/profile.d/{modules,lmod,z00_lmod}.sh; do
        type module &>/dev/null || [[ ! -r $hpcgen_file ]] || source "$hpcgen_file" || :
    done
    type module &>/dev/null || hpcgen_die "there is no module command; set it up in init, or use shell: /bin/bash -l"
    for hpcgen_module; do
        module load "$hpcgen_module" || hpcgen_die "cannot load the module $hpcgen_module"
        # Environment Modules 3 reports success whatever happens.
        [[ ${MODULE_VERSION-} != 3.* || ${LOADEDMODULES-} == *"${hpcgen_module%/default}"* ]] ||
            hpcgen_die "cannot load the module $hpcgen_module"
    done
}

# Prints the names of the variables that have the attributes $1, a pattern, less those that bash sets by itself.
hpcgen_list_names() {
    declare -p | sed -En "s/^declare -$1 ([A-Za-z_][A-Za-z_0-9]*)(=.*)?$/\2/p" |
        grep -Evx -e 'BASH(_[A-Z_0-9]+|OPTS|PID)?|_|DIRSTACK|EPOCH(SECONDS|REALTIME)|E?UID|FUNCNAME|GROUPS|HISTCMD' \
            -e 'HOSTNAME|LINENO|OPTIND|PIPESTATUS|PPID|PWD|S?RANDOM|SECONDS|SHELLOPTS|SHLVL'
}

# hpcgen_describe_options SHELLOPTS prints the commands that set this shell's options in another.
hpcgen_describe_options() {
    echo "shopt -u extglob; shopt -s ${BASHOPTS//:/ } 2>/dev/null; set -o ${1//:/ -o }"
}

# hpcgen_launch_shell CODE ARG... has each rank run the code in a shell like this one.
hpcgen_launch_shell() (
    hpcgen_shell=$SHELLOPTS
    set +x # or the log would get every variable
    hpcgen_shell=$(hpcgen_describe_for_ranks "$hpcgen_shell" "$1")
    ((${#hpcgen_shell} < 100000)) || hpcgen_die "the arrays that the command names are too large for Linux's 128 kB"
    export hpcgen_shell
    hpcgen_outlast_signals
    hpcgen_launch bash --norc -c $'eval "$hpcgen_shell"\n'"$1" command "${@:2}" || exit
)

# What the environment cannot carry: arrays, what is not exported, traps and options.
hpcgen_describe_for_ranks() {
    local hpcgen_fields hpcgen_names hpcgen_functions hpcgen_text
    printf -v hpcgen_fields 'IFS=%q' "${IFS-$' \t\n'}"
    hpcgen_reset_shell
    hpcgen_names=$(hpcgen_list_names '(x?[^x ][^ ]*)' | grep -v ^hpcgen_)
    hpcgen_functions=$(declare -F | sed -n 's/^declare -f[^x ]* //p' | grep -v ^hpcgen_)
    hpcgen_text=$(hpcgen_declare)
    if ((${#hpcgen_text} > 30000)); then
        hpcgen_log "too much is not exported, so ranks get only those arrays and the like that the command names"
        hpcgen_functions=$(grep -owF "$hpcgen_functions" <<<"$2")
        hpcgen_names=$(grep -owF "$hpcgen_names" <<<"$2 $(declare -fx; hpcgen_names='' hpcgen_declare)" | sort -u)
        hpcgen_text=$(hpcgen_declare)
    fi
    printf '%s\n' "unset hpcgen_shell; shopt -s extglob" "$hpcgen_text" "$hpcgen_fields"
    grep -v hpcgen_ <<<"${hpcgen_traps-}"
    grep "^trap -- '' " <<<"${hpcgen_kill_traps-}" # the others run once, in the batch shell
    hpcgen_describe_options "$1"
}

# shellcheck disable=SC2086
hpcgen_declare() {
    [[ -z $hpcgen_names ]] || declare -p $hpcgen_names 2>/dev/null
    [[ -z $hpcgen_functions ]] || declare -f $hpcgen_functions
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

# Opens a private file that has no name, so that nothing is left, and sets hpcgen_scratch to a path for it.
hpcgen_open_scratch() {
    local hpcgen_file hpcgen_descriptor
    hpcgen_file=$(mktemp -p /tmp 2>/dev/null || mktemp) || hpcgen_die "cannot make a temporary file"
    exec {hpcgen_descriptor}<"$hpcgen_file"
    rm -f "$hpcgen_file"
    hpcgen_scratch=/dev/fd/$hpcgen_descriptor
}

# The job's shell may be gone when cleanup starts. So it leaves its variables, functions and options in a file.
hpcgen_prepare_cleanup() {
    hpcgen_open_scratch
    hpcgen_saved_shell=$hpcgen_scratch
}

# After setup. An EXIT trap from there is put off until after cleanup, whose files it may remove.
hpcgen_save_setup() {
    eval "set -- $(trap -p EXIT)"
    hpcgen_job_folder=$PWD hpcgen_exit_trap=${3-}
    (hpcgen_write_shell "$SHELLOPTS") || hpcgen_die "cannot write a temporary file"
    trap - EXIT
}

# From here on, what the job assigns is saved too.
hpcgen_save_at_exit() {
    hpcgen_before_exit=hpcgen_save_again
    trap hpcgen_save_again EXIT
}

hpcgen_save_again() {
    [[ $BASHPID != "$hpcgen_job_shell" ]] || (hpcgen_write_shell "$SHELLOPTS") || :
}

hpcgen_write_shell() {
    trap '' HUP INT TERM USR1 USR2
    local hpcgen_limit hpcgen_text
    hpcgen_reset_shell
    hpcgen_text=$(
        echo "shopt -s extglob"
        declare -p $(hpcgen_list_names '([^ ]*)') 2>/dev/null
        declare -f
        umask -p
        for hpcgen_limit in c l n s u v; do
            echo "ulimit -S -$hpcgen_limit $(ulimit -S "-$hpcgen_limit")"
        done
        hpcgen_describe_options "$1"
    )
    echo "$hpcgen_text" >"$hpcgen_saved_shell"
}

# hpcgen_clean_up STRICT ARG...
hpcgen_clean_up() {
    local hpcgen_outcome
    if [[ $hpcgen_running == setup ]]; then
        hpcgen_log "cleanup is skipped, since setup has not finished"
        return
    fi
    trap '' HUP INT TERM USR1 USR2
    export HPCGEN_STATUS=$hpcgen_status HPCGEN_ENDING=$hpcgen_ending
    (hpcgen_in_saved_shell "$@")
    hpcgen_outcome=$?
    ((hpcgen_outcome)) || return 0
    hpcgen_log "cleanup ended with status $hpcgen_outcome"
    if (($1)) && [[ $hpcgen_ending == @(done|requeued) ]]; then
        hpcgen_status=$hpcgen_outcome hpcgen_ending=failed hpcgen_running=cleanup hpcgen_causes=''
    fi
}

hpcgen_in_saved_shell() {
    local hpcgen_strict=$1 hpcgen_failed=0
    shift
    hpcgen_mark 0
    unset $(hpcgen_list_names '([^ ]*x[^ ]*)' | grep -Evx 'HPCGEN_(STATUS|ENDING)') 2>/dev/null
    source "$hpcgen_saved_shell" 2>/dev/null
    set +eu
    cd -- "${hpcgen_job_folder:?}" || return
    hpcgen_cleanups "$@"
    if [[ $hpcgen_exit_trap ]]; then hpcgen_isolate eval "$hpcgen_exit_trap"; fi
    return "$hpcgen_failed"
}

# Runs one cleanup, which starts with the job's status in $?. Its failure is kept for later, and skips no other.
hpcgen_isolate() {
    (
        ((hpcgen_strict == 0)) || set -eo pipefail
        set -T
        trap '{ hpcgen_before_command "$BASH_COMMAND" "$@" "$_"; } 9>&2 2>/dev/null' DEBUG # unseen by `set -x`
        (exit "$HPCGEN_STATUS") && :
        "$@"
    )
    hpcgen_failed=$((hpcgen_failed ? hpcgen_failed : $?))
}

# The DEBUG trap of cleanup. Its last argument only keeps $_ as it was.
hpcgen_before_command() {
    [[ $1 == *\$* ]] || return 0
    set +T # or the subshell would inherit this trap
    (hpcgen_guard_paths "${@:1:$#-1}") || exit 1
    set -T
}

# hpcgen_guard_paths COMMAND ARG... fails if an empty variable would turn one of the command's paths into another,
# as in `rm -r "$OUT"/*`. It runs before each command of cleanup, also in functions and sourced files.
hpcgen_guard_paths() {
    hpcgen_reset_shell
    local hpcgen_command=$1 hpcgen_rest=$1 hpcgen_name
    local hpcgen_reference='\$(\{([A-Za-z_][A-Za-z_0-9]*\[[A-Za-z_0-9@$]+\])|\{?([A-Za-z_][A-Za-z_0-9]*|[1-9]))(.*)'
    shift
    while [[ $hpcgen_rest =~ $hpcgen_reference ]]; do
        hpcgen_name=${BASH_REMATCH[2]}${BASH_REMATCH[3]} hpcgen_rest=${BASH_REMATCH[4]}
        if [[ -z ${!hpcgen_name} ]] && hpcgen_is_in_path "${hpcgen_name%%[*}" "$hpcgen_command"; then
            hpcgen_log "error: cleanup stops, since \$$hpcgen_name is unset or empty in: $hpcgen_command" 2>&9
            return 1
        fi
    done
}

# hpcgen_is_in_path NAME COMMAND: whether the variable starts a path, is a whole part of one, or is a folder to enter,
# search or copy to. One that has a default does not count, nor one in single quotes or in a command of its own.
hpcgen_is_in_path() {
    set -- "\"?\\\$($1\\b|\\{$1(\\[[^]]*\\])?([%#/^,][^}]*)?\\})\"?" "$2"
    set -- "$1" "$(sed -zE -e "s/<<'.*//" -e 's/\\.//g' -e "s/(\"[^\"]*\")|'[^']*'/\\1/g" \
        -e ':a; s/\$\([^()]*\)/_/; ta' <<<"$2")"
    grep -Eq -e "(^|[ =:<>(])$1[^ :]*[/*]" -e "/$1([/* ]|$)" \
        -e "^(cd|pushd|find) (-[^ ]* )*$1( |$)" -e "^(cp|mv|rsync) .* $1( [0-9&]*>.*)?$" <<<"$2"
}

# hpcgen_supervise SIGNALS ARG... runs the job in a subshell, so that neither its traps nor a signal can skip what
# follows. It sets hpcgen_status, and hpcgen_ending to done, failed or killed.
hpcgen_supervise() {
    hpcgen_deadline='' hpcgen_killed=''
    exec {hpcgen_set_up}<> <(:)
    wait # while a <(...) of ours lives, a plain `wait` in the job would wait for what the job has disowned
    hpcgen_spawn "$1" hpcgen_marked_job "${@:2}"
    hpcgen_status=0
    while hpcgen_is_running && hpcgen_has_time; do
        if [[ $hpcgen_deadline ]]; then sleep 0.1; else wait "$hpcgen_reporter"; fi
    done
    # A signal for all may reach this shell last.
    for _ in {1..10}; do
        [[ -z $hpcgen_heard && $hpcgen_status == @(130|140|143) ]] || break
        sleep 0.05
    done
    hpcgen_has_time
    if [[ -z $hpcgen_killed && $hpcgen_heard && $hpcgen_status -gt 128 ]]; then
        # The signal was no scheduler's, and has ended the shell. The program must follow.
        hpcgen_killed=$hpcgen_heard hpcgen_deadline=$((SECONDS + 24))
        [[ $hpcgen_heard_by_all ]] || kill $(hpcgen_list_marked 1) 2>/dev/null
    fi
    hpcgen_ending='done'
    ((hpcgen_status == 0)) || hpcgen_ending=failed
    read -r -t 0 -u "$hpcgen_set_up" && read -r -u "$hpcgen_set_up" hpcgen_running
    hpcgen_await_killed_program
}

hpcgen_marked_job() {
    hpcgen_job_shell=$BASHPID
    hpcgen_mark 0
    eval "set -o ${hpcgen_options//:/ -o }"
    hpcgen_job "$@"
}

# hpcgen_end_setup WHAT, where WHAT runs from now on. Its processes get a mark of their own.
hpcgen_end_setup() {
    echo "$1" >"/dev/fd/$hpcgen_set_up"
    hpcgen_mark 1
}

# After the scheduler's kill signal, the program has four fifths of the grace. The rest is for what follows.
hpcgen_has_time() {
    local hpcgen_grace='' hpcgen_now=$SECONDS
    if [[ $hpcgen_heard_by_all && $hpcgen_heard_by_all != "$hpcgen_killed" ]]; then
        hpcgen_grace=$(hpcgen_find_grace "$hpcgen_heard_by_all")
    fi
    if [[ $hpcgen_grace ]]; then
        hpcgen_killed=$hpcgen_heard_by_all hpcgen_grace=$((hpcgen_now + hpcgen_grace * 4 / 5))
        ((${hpcgen_deadline:-hpcgen_grace} < hpcgen_grace)) || hpcgen_deadline=$hpcgen_grace
    fi
    [[ -z $hpcgen_deadline ]] || ((SECONDS < hpcgen_deadline))
}

hpcgen_await_killed_program() {
    hpcgen_has_time
    [[ $hpcgen_killed ]] || return 0
    # A program that saves and exits with 0 has not finished.
    ((hpcgen_status)) || hpcgen_status=$((128 + $(kill -l "$hpcgen_killed")))
    hpcgen_ending=killed
    while [[ $(hpcgen_list_marked 1) ]]; do
        if ! hpcgen_has_time; then
            hpcgen_log "warning: the program is still running, but the scheduler's grace is nearly over"
            break
        fi
        sleep 0.1
    done
}

# hpcgen_spawn SIGNALS COMMAND... starts a command in the background, since a trap would wait behind one in the
# foreground, and passes the signals on to it. The command waits until that is in place.
hpcgen_spawn() {
    local hpcgen_name
    hpcgen_heard='' hpcgen_heard_by_all=''
    exec {hpcgen_gate}<> <(:) && wait "$!" 2>/dev/null # before 4.4, bash cannot wait for these, and says so
    exec {hpcgen_report}<> <(:) && wait "$!" 2>/dev/null
    # Bash loses a child's status if a trap interrupts `wait` as it ends. So one that has no traps waits, and reports.
    (
        trap - INT QUIT
        (
            trap - INT QUIT
            read -r -t 60 -u "$hpcgen_gate" _ || exit
            "${@:2}"
        ) <&0 &
        trap '' HUP INT TERM USR1 USR2
        echo "$!" >"/dev/fd/$hpcgen_report"
        wait "$!" 2>/dev/null
        echo "$?" >"/dev/fd/$hpcgen_report"
    ) <&0 &
    hpcgen_reporter=$!
    read -r -t 60 -u "$hpcgen_report" hpcgen_pid || hpcgen_die "cannot start a subshell"
    # A witness, which prints a line for each signal that reaches it too.
    coproc hpcgen_witness {
        trap : HUP INT TERM USR1 USR2
        while ! cat; do
            kill -0 $$ || break
            echo
        done
    } 2>/dev/null
    for hpcgen_name in $1; do
        trap "hpcgen_pass_on $hpcgen_name" "$hpcgen_name"
    done
    echo >"/dev/fd/$hpcgen_gate"
}

# Fails, with hpcgen_status set, once the command has ended. Until then, a `wait` for hpcgen_reporter is safe.
hpcgen_is_running() {
    kill -0 "$hpcgen_reporter" 2>/dev/null && ! read -r -t 0 -u "$hpcgen_report" && return
    hpcgen_status=137 # unless it has reported, it was killed
    read -r -t 0 -u "$hpcgen_report" && read -r -u "$hpcgen_report" hpcgen_status
    return 1
}

# Schedulers send a kill signal to every process, and a second copy would cut the program's handler short.
# It polls, since a `read -t` in a trap would take the timer of one that the signal has interrupted.
hpcgen_pass_on() {
    local hpcgen_before=$hpcgen_heard
    hpcgen_heard=$1
    [[ $1 != TERM || $hpcgen_before != TERM ]] || return 0
    for _ in {1..20}; do
        if read -r -t 0 -u "${hpcgen_witness[0]}" && read -r -u "${hpcgen_witness[0]}" _; then
            hpcgen_heard_by_all=$1
            return
        fi
        sleep 0.05
    done
    kill -s "${hpcgen_pass_as:-$1}" "$hpcgen_pid"
} 2>/dev/null

# Prints the seconds from the signal $1 to SIGKILL, if that is how Slurm ends a job.
hpcgen_find_grace() {
    [[ $1 == TERM ]] || return 0
    set -- "$(timeout 2 scontrol show config 2>/dev/null | sed -n 's/^KillWait *= *\([0-9]*\).*/\1/p')"
    echo "${1:-30}"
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

# With an --mpi plug-in that does not suit it, an MPI makes each rank a world of its own and reports success.
# Sets hpcgen_mpi to the plug-in for the MPI that the program links, else for the one on PATH, else to the cluster's.
hpcgen_choose_mpi_plugin() {
    local wanted offered
    hpcgen_mpi=${SLURM_MPI_TYPE:-$(timeout 20 scontrol show config 2>/dev/null | sed -n 's/^MpiDefault *= *//p')}
    [[ $hpcgen_mpi == [a-z]* ]] || hpcgen_mpi=none
    # An image has an MPI of its own, which the cluster's default is likelier to suit than this host's.
    [[ ${hpcgen_in_image-} && $hpcgen_mpi != none ]] && return
    [[ ${hpcgen_in_image-} ]] || wanted=$(hpcgen_list_programs | xargs -r -d '\n' ldd 2>/dev/null | hpcgen_plugin_for)
    if [[ -z $wanted ]]; then
        hpcgen_mpi_is_guessed=1
        [[ ${SLURM_MPI_TYPE-}${CRAY_MPICH_DIR-} ]] && return
        wanted=$(timeout 20 "$(type -P mpirun || type -P mpiexec)" --version 2>&1 | hpcgen_plugin_for)
    fi
    [[ -z $wanted || $wanted == default || $hpcgen_mpi == "$wanted"* ]] && return
    offered=$("$1" --mpi=list 2>&1)
    if [[ $offered == *"$wanted"* ]]; then
        hpcgen_mpi=$wanted
    elif [[ -z $hpcgen_mpi_is_guessed ]]; then
        hpcgen_die "the program's MPI needs srun's plug-in $wanted, which is missing; use launcher: openmpi or mpich"
    fi
}

# Prints the programs among the words of the launch, and among those of any shell script there.
hpcgen_list_programs() {
    local file
    printf '%s\n' "${hpcgen_program[@]}" | hpcgen_find_programs | while read -r file; do
        echo "$file"
        [[ $(head -c 2 "$file" | tr -d '\0') != '#!' ]] || head -c 20000 "$file" | hpcgen_find_programs
    done
}

hpcgen_find_programs() {
    local word name
    tr -d "\"'{}" | tr -s ' \t;&|()<>=' '\n' | awk '!seen[$0]++ && ++count <= 300' | while read -r word; do
        for _ in 1 2 3; do
            [[ $word =~ ^(.*)\$([A-Za-z_][A-Za-z_0-9]*)(.*)$ ]] || break
            name=${BASH_REMATCH[2]}
            word=${BASH_REMATCH[1]}${!name}${BASH_REMATCH[3]}
        done
        word=$(type -P -- "${word/#\~/$HOME}") && [[ -f $word && -x $word ]] && echo "$word"
    done
}

# Reads the output of ldd or of mpirun --version. Cray's MPI, and Intel's with a library named, suit the cluster's own.
hpcgen_plugin_for() {
    case $(cat) in
    *libmpi_cray* | *libmpi_gnu* | */opt/cray/*libmpi*) echo default ;;
    *libopen-pal* | *libmpi.so.[248]0* | *"Open MPI"* | *OpenRTE*) echo pmix ;;
    *libmpi*libpmix* | *--with-pmix*) echo pmix ;;
    *libmpich* | *libmpi.so.12* | *HYDRA* | *"Intel(R) MPI"*)
        if [[ ${I_MPI_PMI_LIBRARY-} ]]; then echo default; else echo pmi2; fi
        ;;
    esac
}

# Makes MPI_Init fail in an MPI that hpcgen_mpi does not suit, where each rank would go on as a world of its own.
hpcgen_forbid_other_mpis() {
    [[ $hpcgen_mpi == pmix* ]] || export PMIX_MCA_gds=this-MPI-needs-the-plug-in-pmix
    if [[ $hpcgen_mpi == @(pmix*|none) && -z ${I_MPI_PMI_LIBRARY-} ]]; then
        export PMI_PORT=this-MPI-needs-the-plug-in-pmi2
    fi
}

hpcgen_run_mpi() {
    hpcgen_outlast_signals
    (hpcgen_exec "$@") && return
    set -- $?
    [[ $hpcgen_heard || -z ${hpcgen_mpi_is_guessed-} ]] || hpcgen_log "if MPI_Init failed: srun had --mpi=$hpcgen_mpi," \
        "but Open MPI needs pmix and MPICH pmi2. Name it in launcher_args"
    return "$1"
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

# Takes the names of this launcher's variables. Those of an outer launcher linger, and are wrong.
hpcgen_number_rank() {
    [[ ${!1} =~ ^[0-9]+$ && ${!2} =~ ^[0-9]+$ ]] || hpcgen_die "the launcher did not set $1 and $2; is it another kind?"
    ((${!2} < hpcgen_per_node)) || hpcgen_die "the launcher put more than $hpcgen_per_node ranks on this host"
    export HPCGEN_RANK=${!1} HPCGEN_SIZE=$((hpcgen_nodes * hpcgen_per_node))
    export HPCGEN_LOCAL_RANK=${!2} HPCGEN_LOCAL_SIZE=$hpcgen_per_node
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
unset HPCGEN_{INDEX,RESTART,STATUS,ENDING,GPU,{,LOCAL_}{RANK,SIZE}} # a job may inherit another's
hpcgen_nodes=2 hpcgen_per_node=4 hpcgen_rank_cpus=8
hpcgen_gpu_variable=CUDA_VISIBLE_DEVICES hpcgen_gpu_count=4 hpcgen_whole_node=0
hpcgen_read_allocation
# A job that was submitted from another has its options here, and srun would obey them.
unset SLURM_MEM_PER_CPU SLURM_MEM_PER_GPU SLURM_GPUS SLURM_GPUS_PER_NODE SLURM_GPUS_PER_TASK \
        SLURM_GPUS_PER_SOCKET SLURM_GPU_BIND SLURM_TRES_BIND SLURM_TRES_PER_TASK SLURM_CPUS_PER_GPU \
        SLURM_NTASKS_PER_GPU SLURM_DISTRIBUTION SLURM_CPU_BIND
hpcgen_on_failure=hpcgen_await_preemption
export HPCGEN_JOB_NAME=solver HPCGEN_NODES=2 HPCGEN_HOSTS="${hpcgen_hosts[*]}"
export HPCGEN_CPUS_PER_TASK=8 HPCGEN_NPROC=4 PET_NPROC_PER_NODE=4
((${#hpcgen_hosts[@]} == 2)) || hpcgen_log "warning: the job has the hosts $HPCGEN_HOSTS, but launches on 2"
hpcgen_run "$@"
# Checksum SUM: hpcgen replaces this file only while it is unedited.
