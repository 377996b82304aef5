# shellcheck shell=bash disable=SC2154

# hpcgen_blaunch FUNCTION BLAUNCH OPTION... runs FUNCTION HOST on each host.
# One blaunch for all hosts would wait for the rest after a failure.
hpcgen_blaunch() {
    hpcgen_function=$1 hpcgen_agent=("${@:2}")
    ((${#hpcgen_hosts[@]} >= hpcgen_nodes)) || hpcgen_die "LSF gave the job too few hosts: ${hpcgen_hosts[*]}"
    hpcgen_pack_functions
    hpcgen_run_each host hpcgen_blaunch_on "${hpcgen_hosts[@]:0:hpcgen_nodes}"
}

hpcgen_blaunch_on() {
    trap '' INT USR2 # LSF sends these to the tasks too, and only blaunch can tell when those have ended
    hpcgen_exec "${hpcgen_agent[@]}" "$1" "$(printf "'%s' " "${hpcgen_enter[@]}" "$hpcgen_function" "$1")"
}
