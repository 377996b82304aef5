# shellcheck shell=bash disable=SC1090,SC1091

# Sets up `module`, and loads any modules. They are not written for `set -e`, which is off on the left of `||`.
hpcgen_load() {
    for _file in "${MODULESHOME:-/usr/share/Modules}/init/bash" /etc/profile.d/{modules,lmod,z00_lmod}.sh; do
        type module &>/dev/null || [[ ! -r $_file ]] || source "$_file" || :
    done
    for _name; do # Environment Modules swaps versions only when told to, and before 4 it never reports a failure
        type module &>/dev/null || hpcgen_die "there is no module command; set it up in init or use shell: /bin/bash -l"
        module load "$_name" || { [[ :${LOADEDMODULES-} == *:"${_name%/*}"/* ]] && hpcgen_log "switching to $_name" &&
            module switch "$_name"; } && [[ ${MODULE_VERSION-} != 3* || ${LOADEDMODULES-} == *"${_name%/default}"* ]] ||
            hpcgen_die "cannot load the module $_name"
    done
}

# `activate` needs a shell function that a batch shell lacks. It is not written for `set -e`, which `||` turns off.
hpcgen_activate_conda() {
    local hpcgen_name=$1 hpcgen_tool=conda
    shift
    if declare -F conda __conda_activate >/dev/null; then
        :
    elif type "${CONDA_EXE:-conda}" &>/dev/null; then
        eval "$("${CONDA_EXE:-conda}" shell.bash hook)" || :
    elif type "${MAMBA_EXE:-micromamba}" &>/dev/null; then
        hpcgen_tool=${MAMBA_EXE:-micromamba}
        eval "$("$hpcgen_tool" shell hook --shell bash)" || :
    else
        hpcgen_die "there is no conda; load it with modules or init"
    fi
    # A new environment takes an active one's place in PATH, which is behind the job's modules.
    for _ in $(seq "${CONDA_SHLVL:-0}"); do
        "${hpcgen_tool##*/}" deactivate || :
    done
    "${hpcgen_tool##*/}" activate "$hpcgen_name" || hpcgen_die "cannot activate the conda environment $hpcgen_name"
}

hpcgen_activate_venv() {
    source "$1/bin/activate" || hpcgen_die "cannot activate the virtual environment $1"
    # A moved environment activates without complaint, and leaves the system's Python on PATH.
    [[ -d ${VIRTUAL_ENV:-$1} ]] || hpcgen_die "the virtual environment $1 was made in $VIRTUAL_ENV, which is gone"
}

# If a folder is missing, the schedulers run the job in /tmp and say nothing.
hpcgen_cd() {
    CDPATH='' cd -- "${1:?the working folder has an empty name}" || hpcgen_die "cannot enter the folder $1"
}

# hpcgen_interpret COUNT WORD... runs the text on descriptor 3 as a file, named after the first COUNT words.
hpcgen_interpret() (
    # In a folder of its own, since Python would import from the one that holds it.
    hpcgen_private=$(mktemp -d) || exit
    trap 'rm -rf "$hpcgen_private"' EXIT
    cat <&3 >"$hpcgen_private/script" || exit
    "${@:2:$1}" "$hpcgen_private/script" "${@:$1+2}" 3<&-
)
