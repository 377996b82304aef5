# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154

# Moves the hosts that are least in use to the front of hpcgen_hosts, from where a launch takes its own.
# The ledger has a line for each launch: its process and its hosts. A launch that has ended no longer counts.
hpcgen_take_hosts() {
    local hpcgen_lock hpcgen_owner hpcgen_taken hpcgen_host hpcgen_live='' hpcgen_first=${hpcgen_hosts[0]}
    local hpcgen_before=${hpcgen_hosts[*]:0:hpcgen_nodes}
    local -A hpcgen_use=()
    exec {hpcgen_lock}<"$hpcgen_ledger"
    flock "$hpcgen_lock"
    while read -r -u "$hpcgen_lock" hpcgen_owner hpcgen_taken; do
        hpcgen_is_alive "$hpcgen_owner" || continue
        hpcgen_live+="$hpcgen_owner $hpcgen_taken"$'\n'
        for hpcgen_host in $hpcgen_taken; do
            hpcgen_use[$hpcgen_host]+=x
        done
    done
    if [[ $hpcgen_live ]] && ((hpcgen_nodes < ${#hpcgen_hosts[@]})); then
        mapfile -t hpcgen_hosts < <(
            # An address that the job has chosen is the first host's.
            [[ -z ${MASTER_ADDR-} ]] || hpcgen_use[$hpcgen_first]=''
            for hpcgen_host in "${hpcgen_hosts[@]}"; do
                echo "${#hpcgen_use[$hpcgen_host]} $hpcgen_host"
            done | sort -sn | cut -d ' ' -f 2
        )
    fi
    hpcgen_taken=${hpcgen_hosts[*]:0:hpcgen_nodes}
    echo "$hpcgen_live$BASHPID $hpcgen_taken" >"$hpcgen_ledger"
    exec {hpcgen_lock}<&-
    export HPCGEN_HOSTS=${hpcgen_hosts[*]}
    [[ $hpcgen_taken == "$hpcgen_before" ]] || hpcgen_moved=1
    [[ ${hpcgen_hosts[0]} == "$hpcgen_first" ]] || hpcgen_leader=${hpcgen_hosts[0]}
    for hpcgen_host in $hpcgen_taken; do
        [[ ${hpcgen_use[$hpcgen_host]} ]] || continue
        hpcgen_log "warning: this launch shares the GPUs and cores of $hpcgen_host with another"
        break
    done
}
