# shellcheck shell=bash disable=SC2016

# The DEBUG trap of cleanup. Its last argument only keeps $_ as it was.
hpcgen_before_command() {
    [[ $1 == *\$* ]] || return 0
    set +T # or the subshell would inherit this trap
    (hpcgen_guard_paths "${@:1:$#-1}") || exit 1
    set -T
}

# hpcgen_guard_paths COMMAND ARG... fails if an empty variable would turn one of the command's paths into another,
# as in `rm -r "$OUT"/*`. It runs before each command of cleanup, also in functions and sourced files.
hpcgen_guard_paths() {
    hpcgen_reset_shell
    local hpcgen_command=$1 hpcgen_rest=$1 hpcgen_name
    local hpcgen_reference='\$(\{([A-Za-z_][A-Za-z_0-9]*\[[A-Za-z_0-9@$]+\])|\{?([A-Za-z_][A-Za-z_0-9]*|[1-9]))(.*)'
    shift
    while [[ $hpcgen_rest =~ $hpcgen_reference ]]; do
        hpcgen_name=${BASH_REMATCH[2]}${BASH_REMATCH[3]} hpcgen_rest=${BASH_REMATCH[4]}
        if [[ -z ${!hpcgen_name} ]] && hpcgen_is_in_path "${hpcgen_name%%[*}" "$hpcgen_command"; then
            hpcgen_log "error: cleanup stops, since \$$hpcgen_name is unset or empty in: $hpcgen_command" 2>&9
            return 1
        fi
    done
}

# hpcgen_is_in_path NAME COMMAND: whether the variable starts a path, is a whole part of one, or is a folder to enter,
# search or copy to. One that has a default does not count, nor one in single quotes or in a command of its own.
hpcgen_is_in_path() {
    set -- "\"?\\\$($1\\b|\\{$1(\\[[^]]*\\])?([%#/^,][^}]*)?\\})\"?" "$2"
    set -- "$1" "$(sed -zE -e "s/<<'.*//" -e 's/\\.//g' -e "s/(\"[^\"]*\")|'[^']*'/\\1/g" \
        -e ':a; s/\$\([^()]*\)/_/; ta' <<<"$2")"
    grep -Eq -e "(^|[ =:<>(])$1[^ :]*[/*]" -e "/$1([/* ]|$)" \
        -e "^(cd|pushd|find) (-[^ ]* )*$1( |$)" -e "^(cp|mv|rsync) .* $1( [0-9&]*>.*)?$" <<<"$2"
}
