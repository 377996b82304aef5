# shellcheck shell=bash disable=SC2154

# Ends the log of a job that has failed. A launch that failed with the same status has left its cause in a pipe.
hpcgen_name_cause() {
    local hpcgen_noted='' hpcgen_who="$hpcgen_running on $HOSTNAME"
    ((hpcgen_status)) || return 0
    if [[ ${hpcgen_causes-} ]] && read -r -t 0 -u "$hpcgen_causes"; then
        read -r -u "$hpcgen_causes" hpcgen_noted
    fi
    [[ $hpcgen_noted != "$hpcgen_status "* ]] || hpcgen_who=${hpcgen_noted#* }
    hpcgen_log "${hpcgen_killed:+killed by SIG$hpcgen_killed; }first failure: $hpcgen_who, status $hpcgen_status"
}
