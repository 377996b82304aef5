# shellcheck shell=bash disable=SC2034,SC2154

# Takes [--nodes N] [--tasks N] [--] PROGRAM ARG..., and sets the size and the program of a launch.
hpcgen_size_launch() {
    local hpcgen_all_nodes=$hpcgen_nodes hpcgen_tasks='' hpcgen_nodes_given=''
    while [[ $1 == -* ]]; do
        [[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
        case $1 in
        --nodes) hpcgen_nodes=$2 ;;
        --tasks) hpcgen_tasks=$2 ;;
        --) shift && break ;;
        *) hpcgen_die "launch takes --nodes and --tasks, not $1; the launcher's options go in launcher_args" ;;
        esac
        [[ $2 =~ ^[1-9][0-9]{0,8}$ ]] || hpcgen_die "launch $1 takes a number above zero, not '$2'"
        hpcgen_nodes_given+=${1#--tasks}
        shift 2
    done
    (($#)) || hpcgen_die "launch needs a program"
    if [[ $hpcgen_tasks ]]; then
        # Without --nodes, take the fewest nodes that hold the tasks evenly.
        if [[ -z $hpcgen_nodes_given ]]; then
            hpcgen_nodes=$(((hpcgen_tasks - 1) / hpcgen_per_node + 1))
            while ((hpcgen_tasks % hpcgen_nodes && hpcgen_nodes < hpcgen_all_nodes)); do
                hpcgen_nodes=$((hpcgen_nodes + 1))
            done
        fi
        if ((hpcgen_tasks % hpcgen_nodes || hpcgen_tasks > hpcgen_per_node * hpcgen_nodes)); then
            hpcgen_die "launch: $hpcgen_tasks tasks do not fit evenly on $hpcgen_nodes nodes of $hpcgen_per_node"
        fi
        hpcgen_per_node=$((hpcgen_tasks / hpcgen_nodes))
    fi
    ((hpcgen_nodes <= hpcgen_all_nodes)) || hpcgen_die "launch needs $hpcgen_nodes nodes; the job has $hpcgen_all_nodes"
    export HPCGEN_NODES=$hpcgen_nodes
    [[ -z $hpcgen_tasks ]] || export HPCGEN_NPROC=$hpcgen_per_node PET_NPROC_PER_NODE=$hpcgen_per_node
    hpcgen_program=("$@")
}
