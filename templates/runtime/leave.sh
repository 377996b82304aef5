# shellcheck shell=bash

# Exits while what the job has declared is still in place. After a return it would be gone.
hpcgen_leave() {
    "${hpcgen_before_exit:-:}"
    exit "$1"
}
