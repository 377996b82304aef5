# shellcheck shell=bash disable=SC2034,SC2154

# LSF names its MPS daemon instead of the GPUs, and the daemon numbers the job's GPUs from 0.
hpcgen_number_mps_gpus() {
    if [[ -z ${!CUDA_MPS_PIPE_DIRECTORY*} ]]; then
        ((${HPCGEN_LOCAL_RANK:-0})) || hpcgen_log "warning: LSF names no MPS daemon here, so the job may run without MPS"
    elif [[ -z ${CUDA_VISIBLE_DEVICES+set} ]]; then
        hpcgen_gpus_are_positions=1
        CUDA_VISIBLE_DEVICES=$(seq -s , 0 $((hpcgen_gpu_count - 1)))
    fi
}

# With a daemon for each GPU or socket, LSF has a variable for each slot, from 1 on. So each daemon is named repeatedly.
hpcgen_find_mps() {
    local name slot=1
    hpcgen_mps_pipes=()
    while name=CUDA_MPS_PIPE_DIRECTORY$((slot++)) && [[ ${!name} ]]; do
        [[ " ${hpcgen_mps_pipes[*]} " == *" ${!name} "* ]] || hpcgen_mps_pipes+=("${!name}")
    done
}
