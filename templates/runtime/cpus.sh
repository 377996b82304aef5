# shellcheck shell=bash disable=SC2034,SC2154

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
