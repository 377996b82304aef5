# shellcheck shell=bash disable=SC2034

# Sets hpcgen_listed to a line "number, , bus id" for each GPU, in the order of the bus. One in the CPU is left out.
hpcgen_list_intel_gpus() {
    local _bus _count=0
    hpcgen_listed=''
    while read -r _bus; do
        [[ $_bus == 0000:00:02.0 ]] || hpcgen_listed+="$((_count++)), , $_bus"$'\n'
    done < <(find "${hpcgen_root-}"/sys/bus/pci/drivers/{i915,xe}/ -maxdepth 1 -name '*:*.0' -printf '%f\n' | sort)
} 2>/dev/null

# hpcgen_name_tiles TILES [TILE] turns the GPUs in ZE_AFFINITY_MASK into that tile of each, or else into all of theirs.
# Under the hierarchy COMPOSITE, 3 is a GPU and 3.1 a tile. Under any other, each tile has a number of its own.
hpcgen_name_tiles() {
    local IFS=$', \n' _gpu _tile _mask=()
    [[ ${ZE_FLAT_DEVICE_HIERARCHY-} != COMPOSITE || ${2-} ]] || return 0
    for _gpu in $ZE_AFFINITY_MASK; do
        for _tile in ${2:-$(seq 0 $(($1 - 1)))}; do
            case ${ZE_FLAT_DEVICE_HIERARCHY-} in
            COMPOSITE) _mask+=("$_gpu.$_tile") ;;
            *) _mask+=($((_gpu * $1 + _tile))) ;;
            esac
        done
    done
    export ZE_AFFINITY_MASK="${_mask[*]}"
}
