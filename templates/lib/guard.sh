# shellcheck shell=bash disable=SC2016

# hpcgen_guard COMMAND ARG... runs before each command of cleanup. Its last argument only keeps $_ as it was.
hpcgen_guard() {
    [[ $1 == *\$* ]] || return 0
    set +T # or the subshell would inherit this trap
    (hpcgen_check_paths "${@:1:$#-1}") || exit 1
    set -T
}

# Fails if an empty variable starts a path, as in `rm -r "$OUT"/*`, is a whole part of one, or is a folder to enter,
# search or copy to. One that has a default does not count, nor one in single quotes or in a command of its own.
hpcgen_check_paths() {
    hpcgen_reset_shell
    local _command=$1 _rest=$1 _name _word
    shift
    while [[ $_rest =~ \$(\{([A-Za-z_][A-Za-z_0-9]*\[[A-Za-z_0-9@$]+\])|\{?([A-Za-z_][A-Za-z_0-9]*|[1-9]))(.*) ]]; do
        _name=${BASH_REMATCH[2]}${BASH_REMATCH[3]} _rest=${BASH_REMATCH[4]}
        _word="\"?\\\$(${_name%%[*}\\b|\\{${_name%%[*}(\\[[^]]*\\])?([%#/^,][^}]*)?\\})\"?"
        [[ ${!_name} ]] || ! sed -zE -e "s/<<'.*//" -e 's/\\.//g' -e "s/(\"[^\"]*\")|'[^']*'/\\1/g" \
            -e :a -e 's/\$\([^()]*\)/_/' -e ta <<<"$_command" | grep -Eq -e "(^|[ =:<>(])${_word}[^ :]*[/*]" \
            -e "/$_word([/* ]|$)|^(cd|pushd|find) (-[^ ]* )*$_word( |$)|^(cp|mv|rsync) .* $_word( [0-9&]*>.*)?$" ||
            hpcgen_die "cleanup stops, since \$$_name is unset or empty in: $_command" 2>&9
    done
}
