# shellcheck shell=bash disable=SC2154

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
