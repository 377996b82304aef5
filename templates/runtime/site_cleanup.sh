# shellcheck shell=bash disable=SC2030,SC2031

# The site's lines stand around the job's. If they fail before they get there, the job's still run.
hpcgen_cleanups() {
    exec {hpcgen_own_outcome}<> <(:)
    hpcgen_isolate hpcgen_cleanup "$@"
    read -r -t 0 -u "$hpcgen_own_outcome" || hpcgen_run_own_cleanup "$@"
    read -r -u "$hpcgen_own_outcome" hpcgen_outcome
    hpcgen_failed=$((hpcgen_outcome ? hpcgen_outcome : hpcgen_failed))
}

hpcgen_run_own_cleanup() {
    (
        set +e
        hpcgen_failed=0
        hpcgen_isolate hpcgen_own_cleanup "$@"
        echo "$hpcgen_failed" >"/dev/fd/$hpcgen_own_outcome"
    )
}
