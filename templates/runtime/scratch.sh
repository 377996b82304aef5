# shellcheck shell=bash disable=SC2034

# Opens a private file that has no name, so that nothing is left, and sets hpcgen_scratch to a path for it.
hpcgen_open_scratch() {
    local hpcgen_file hpcgen_descriptor
    hpcgen_file=$(mktemp -p /tmp 2>/dev/null || mktemp) || hpcgen_die "cannot make a temporary file"
    exec {hpcgen_descriptor}<"$hpcgen_file"
    rm -f "$hpcgen_file"
    hpcgen_scratch=/dev/fd/$hpcgen_descriptor
}
