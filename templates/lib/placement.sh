# shellcheck shell=bash disable=SC2034,SC2154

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

# Prints the numbers in a list such as 0-3,8.
hpcgen_expand() {
    local IFS=, _span _id
    for _span in $1; do
        for ((_id = ${_span%-*}; _id <= ${_span#*-}; _id++)); do
            echo "$_id"
        done
    done
}

# Prints this process's status, less the CPUs in the list $1 and their twins.
hpcgen_less_reserved() {
    local IFS=$' \t\n' _cpu _key _list _twins=''
    for _cpu in $(hpcgen_expand "$1"); do
        read -r _list <"${hpcgen_root-}/sys/devices/system/cpu/cpu$_cpu/topology/thread_siblings_list" &&
            _twins+=$_list,
    done 2>/dev/null
    while read -r _key _list; do
        [[ $_key != Cpus_allowed_list: ]] ||
            _list=$(hpcgen_expand "$_list" | grep -vxFf <(hpcgen_expand "$_twins") | paste -sd ,)
        echo "$_key $_list"
    done 2>/dev/null <"${hpcgen_root-}/proc/self/status"
}

# Whether all of the first list is in the second.
hpcgen_lies_within() {
    ! grep -qvxFf <(hpcgen_expand "$2") <(hpcgen_expand "$1")
}

# hpcgen_place_all RANKS CPUS_PER_RANK 'NEAR;...' prints each rank's first GPU and count, then its share, for `plan`.
hpcgen_place_all() {
    local _rank _gpus=${3//[!;]/}
    for ((_rank = 0; _rank < $1; _rank++)); do
        hpcgen_share_gpus "$_rank" "$1" ${#_gpus}
        echo "$hpcgen_first $hpcgen_count"
    done
    ((${#_gpus} <= $1)) || set -- "$1" "$2" "$(hpcgen_near_ranks "$1" "$3")"
    hpcgen_place 0 $(($1 - 1)) "$@" -
}
