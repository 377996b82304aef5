# shellcheck shell=bash disable=SC2034

# hpcgen_place SHOWN RANKS CPUS_PER_RANK 'NEAR;...' takes the CPUs next to each GPU, and reads the host's layout. It
# prints CPUS:NUMA_NODE:FAR_RANKS for the ranks shown. Every rank works out the same answer, so they need not talk.
hpcgen_place() {
    awk -F ':\t?|/system/' -v OFS=: -v shown="$1" -v ranks="$2" -v wanted="$3" -v lists="$4" '
    function has(list, id,    span, s, i) { # whether a list such as 0-3,8 holds the id
        for (s = expanded[list]++ ? 0 : split(list, span, ","); s > 0; s--)
            for (i = span[s] + 0; span[s] != "" && i <= substr(span[s], index(span[s], "-") + 1) + 0; i++) set[list, i]
        return (list, id) in set
    }
    function give(core, rank) {
        size[owner[core]]--
        size[owner[core] = rank]++
    }
    function grow(rank, goal,    home, cost, step, n, best, c) { # nearest first: free cores, then from larger shares
        split(text["node/node" number[home = node_of[near[rank] + 0]] "/distance"], cost, " ")
        for (step = 1; step < nodes; step *= 2) # of equally distant nodes, those with close numbers share a socket
            for (n = 1; n <= nodes; n++) cost[n] += (int((n - 1) / step) + int((home - 1) / step)) % 2 * step / 1e4
        for (step = 0; step < 2 * nodes && size[rank] < goal; step++) {
            for (n = best = 1; n <= nodes; n++) if (cost[n] < cost[best]) best = n
            cost[best] += 1000
            for (c = 1; c <= cores && size[rank] < goal; c++)
                if (node_of[cpus[c] + 0] == best && (!owner[c] || step >= nodes && size[owner[c]] > goal)) give(c, rank)
        }
    }
    { text[$(NF - 1)] = $NF }
    /siblings_list:/ { first[cpu = substr($(NF - 1), 8) + 0] = $NF + 0 }
    cpu >= last { last = cpu + 0 }
    END {
        for (cpu = last; cpu >= 0; cpu--) # a core is its allowed threads, as in "48,176,", and goes by its first
            if (cpu in first && has(text["Cpus_allowed_list"], cpu)) core[first[cpu]] = cpu "," core[first[cpu]]
        for (n = 0; n < 1024; n++) if (("node/node" n "/distance") in text) number[++nodes] = n
        for (n = 1; n <= nodes; n++) for (cpu = 0; cpu <= last; cpu++)
            if (has(text["node/node" number[n] "/cpulist"], cpu) && (node_of[cpu] = n)) all = all " " core[cpu]
        if (!(threads = gsub(/,/, ",", all))) exit
        for (n = 0; n < ranks; n += threads) copies = copies " &"
        if (split(all, cpus, " ") < ranks) gsub(/[0-9]+,/, copies, all) # deal threads, each as often as it takes
        fair = int((cores = split(all, cpus, " ")) / ranks)
        need = int((wanted * cores - 1) / threads) + 1
        for (r = 1; r <= ranks; r++) near[r] = next_to[int((r - 1) * (split(lists, next_to, ";") - 1) / ranks) + 1]
        for (c = 1; c <= cores; count[rivals[c++]]++) # cores that are near the same ranks are divided evenly among them
            for (r = 1; r <= ranks; r++) if (has(near[r], cpus[c] + 0)) rivals[c] = rivals[c] " " r
        for (c = 1; c <= cores; c++)
            if ((n = split(rivals[c], group, " "))) give(c, group[int(dealt[rivals[c]]++ * n / count[rivals[c]]) + 1])
        for (r = 1; r <= ranks; r++) if (!size[r]) far[1] = far[1] " " (r - 1) # for the first rank to report
        for (r = 1; r <= ranks; r++) grow(r, need < fair && size[r] ? need : fair) # no further yet: none may starve
        for (r = 1; r <= ranks && need > fair; r++) grow(r, fair + 1)
        for (c = 1; c <= cores; c++) share[owner[c]] = share[owner[c]] cpus[c]
        for (r = 1; r <= ranks; r++) if (has(shown, r - 1)) {
            for (c = 0; c <= last; c++) if (has(share[r], c) && !(has(share[r], c - 1) && has(share[r], c + 1)))
                ranges[r] = ranges[r] (has(share[r], c - 1) ? "-" : ",") c
            home = nodes > 1 && near[r] ~ /^[0-9]/ ? node_of[near[r] + 0] : 0
            for (n = split(near[r], ends, /[-,]/); n > 0; n--) if (ends[n] != "" && node_of[ends[n]] != home) home = 0
            print substr(ranges[r], 2), has(text["Mems_allowed_list"], number[home]) ? number[home] : "", far[r]
        }
    }'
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
    local _from _to
    tr , '\n' <<<"$1" | while IFS=- read -r _from _to; do
        [[ -z $_from ]] || seq "$_from" "${_to:-$_from}"
    done
}

# Whether all of the first list is in the second.
hpcgen_lies_within() {
    ! hpcgen_expand "$1" | grep -qvxFf <(hpcgen_expand "$2")
}

# hpcgen_place_all RANKS CPUS_PER_RANK 'NEAR;...' prints each rank's first GPU and count, then its share, for `plan`.
hpcgen_place_all() {
    local _rank _gpus=${3//[!;]/}
    for ((_rank = 0; _rank < $1; _rank++)); do
        hpcgen_share_gpus "$_rank" "$1" ${#_gpus}
        echo "$hpcgen_first $hpcgen_count"
    done
    ((${#_gpus} <= $1)) || set -- "$1" "$2" "$(hpcgen_near_ranks "$1" "$3")"
    hpcgen_place "0-$1" "$@"
}
