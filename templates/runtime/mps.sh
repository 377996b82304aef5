# shellcheck shell=bash disable=SC2154

# The MPS daemons live as long as their input is open. The lifeline holds it until this shell stops it or is gone.
hpcgen_prepare_mps() {
    local hpcgen_supervisor=$BASHPID
    hpcgen_mps_folder=/tmp/hpcgen-mps-$HPCGEN_JOB_ID-$RANDOM$RANDOM
    exec {hpcgen_mps_output}< <(:)
    exec {hpcgen_mps_input}< <(tail --pid="$hpcgen_supervisor" -f /dev/null 2>/dev/null & echo "$!")
    read -r -u "$hpcgen_mps_input" hpcgen_mps_lifeline
}

hpcgen_start_mps() {
    local hpcgen_line hpcgen_ready=0
    {
        (
            hpcgen_reset_shell
            hpcgen_mark 0
            hpcgen_serve_mps_everywhere
        ) <&"$hpcgen_mps_input" &
    } >|"/dev/fd/$hpcgen_mps_output"
    disown "$!" 2>/dev/null || : # or a plain `wait` in the job would never return
    while ((hpcgen_ready < hpcgen_nodes)); do
        read -r -t 300 -u "$hpcgen_mps_output" hpcgen_line || hpcgen_line="MPS is down"
        # A site's task prolog may print lines of its own.
        case $hpcgen_line in
        *"MPS is ready") hpcgen_ready=$((hpcgen_ready + 1)) ;;
        *"MPS is down") hpcgen_die "MPS did not start on every host" ;;
        esac
    done
}

hpcgen_stop_mps() {
    kill "$hpcgen_mps_lifeline" 2>/dev/null
    while read -r -t 20 -u "$hpcgen_mps_output" _; do :; done
}

# On each host: starts a daemon for every hpcgen_mps_gpus GPUs, and keeps them until standard input ends.
hpcgen_serve_mps() {
    local IFS=, hpcgen_first
    type -P nvidia-cuda-mps-control >/dev/null || hpcgen_die "gpu.mps needs nvidia-cuda-mps-control, which is missing"
    mkdir -m 700 "$hpcgen_mps_folder" || hpcgen_die "cannot make a folder for MPS"
    for ((hpcgen_first = 0; hpcgen_first < ${#hpcgen_gpus[@]}; hpcgen_first += hpcgen_mps_gpus)); do
        export CUDA_MPS_{PIPE,LOG}_DIRECTORY="$hpcgen_mps_folder/$hpcgen_first"
        export CUDA_VISIBLE_DEVICES="${hpcgen_gpus[*]:hpcgen_first:hpcgen_mps_gpus}"
        hpcgen_mps_pipes+=("$CUDA_MPS_PIPE_DIRECTORY")
        mkdir "$CUDA_MPS_PIPE_DIRECTORY"
        timeout -k 5 30 nvidia-cuda-mps-control -d </dev/null &>"$CUDA_MPS_LOG_DIRECTORY/start.log" &&
            for _ in {1..200}; do
                hpcgen_signal_mps 0 "$CUDA_MPS_PIPE_DIRECTORY" && continue 2
                sleep 0.1
            done
        hpcgen_die "the MPS daemon did not start: $(cat "$CUDA_MPS_LOG_DIRECTORY"/*.log)"
    done
    echo "MPS is ready"
    read -r -t 99999999 _ || : # without -t, a login's TMOUT would end the wait
    trap : HUP INT TERM # a signal that has just ended the job could reach us now, and cut the EXIT trap off
}

# hpcgen_signal_mps SIGNAL FOLDER fails if no daemon runs in that folder.
hpcgen_signal_mps() {
    kill "-$1" "$(<"$2/nvidia-cuda-mps-control.pid")"
} 2>/dev/null

# The EXIT trap. It reports success, or srun would kill the other hosts' shells before they stop their daemons.
hpcgen_quit_mps() {
    local hpcgen_pipe
    trap '' HUP INT TERM PIPE
    for hpcgen_pipe in "${hpcgen_mps_pipes[@]}"; do
        echo quit | CUDA_MPS_PIPE_DIRECTORY=$hpcgen_pipe timeout -s KILL 15 nvidia-cuda-mps-control >/dev/null ||
            hpcgen_signal_mps TERM "$hpcgen_pipe" &
    done
    wait
    ((${#hpcgen_mps_pipes[@]} == 0)) || rm -rf "$hpcgen_mps_folder"
    echo "MPS is down"
    exit 0
} 2>/dev/null

# A client that finds no daemon would run without MPS and say nothing.
hpcgen_find_mps() {
    local first
    hpcgen_mps_pipes=()
    for ((first = 0; first < ${#hpcgen_gpus[@]}; first += hpcgen_mps_gpus)); do
        hpcgen_signal_mps 0 "$hpcgen_mps_folder/$first" || hpcgen_die "the MPS daemon is gone"
        hpcgen_mps_pipes+=("$hpcgen_mps_folder/$first")
    done
}
