# shellcheck shell=bash disable=SC2034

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
