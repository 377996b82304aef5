# shellcheck shell=bash disable=SC2034

# Sets hpcgen_listed to a line "number, UUID, bus id" for each GPU.
# ROCr numbers the GPUs in the driver's order, less those that a cgroup makes unreadable.
hpcgen_list_amd_gpus() {
    local _nodes=${hpcgen_root-}/sys/class/kfd/kfd/topology/nodes _node _text _location _domain _bus _name _count=0
    hpcgen_listed=''
    for ((_node = 0; ; _node++)); do
        [[ -d $_nodes/$_node ]] || break
        _text=''
        read -rd '' _text <"$_nodes/$_node/properties" || :
        [[ $_text =~ simd_count\ [1-9].*location_id\ ([0-9]+) ]] || continue
        _location=${BASH_REMATCH[1]} _domain=0 _name=''
        [[ $_text =~ domain\ ([0-9]+) ]] && _domain=${BASH_REMATCH[1]}
        [[ $_text =~ unique_id\ ([0-9]+) ]] && printf -v _name 'GPU-%016x' "${BASH_REMATCH[1]}"
        # The partitions of one device differ only in the function bits.
        printf -v _bus '%04x:%02x:%02x.0' "$_domain" $((_location >> 8 & 255)) $((_location >> 3 & 31))
        hpcgen_listed+="$((_count++)), $_name, $_bus"$'\n'
    done
} 2>/dev/null

# Leaves the first list that is set, as ROCr's. HIP would apply any other to what that one leaves.
hpcgen_keep_one_filter() {
    local _name
    for _name in "$@" {ROCR,HIP,CUDA}_VISIBLE_DEVICES GPU_DEVICE_ORDINAL; do
        [[ -v $_name ]] && export ROCR_VISIBLE_DEVICES=${!_name} && break
    done
    unset HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
}
