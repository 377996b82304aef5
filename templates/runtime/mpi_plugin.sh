# shellcheck shell=bash disable=SC2034,SC2154

# With an --mpi plug-in that does not suit it, an MPI makes each rank a world of its own and reports success.
# Sets hpcgen_mpi to the plug-in for the MPI that the program links, else for the one on PATH, else to the cluster's.
hpcgen_choose_mpi_plugin() {
    local wanted offered
    hpcgen_mpi=${SLURM_MPI_TYPE:-$(timeout 20 scontrol show config 2>/dev/null | sed -n 's/^MpiDefault *= *//p')}
    [[ $hpcgen_mpi == [a-z]* ]] || hpcgen_mpi=none
    # An image has an MPI of its own, which the cluster's default is likelier to suit than this host's.
    [[ ${hpcgen_in_image-} && $hpcgen_mpi != none ]] && return
    [[ ${hpcgen_in_image-} ]] || wanted=$(hpcgen_list_programs | xargs -r -d '\n' ldd 2>/dev/null | hpcgen_plugin_for)
    if [[ -z $wanted ]]; then
        hpcgen_mpi_is_guessed=1
        [[ ${SLURM_MPI_TYPE-}${CRAY_MPICH_DIR-} ]] && return
        wanted=$(timeout 20 "$(type -P mpirun || type -P mpiexec)" --version 2>&1 | hpcgen_plugin_for)
    fi
    [[ -z $wanted || $wanted == default || $hpcgen_mpi == "$wanted"* ]] && return
    offered=$("$1" --mpi=list 2>&1)
    if [[ $offered == *"$wanted"* ]]; then
        hpcgen_mpi=$wanted
    elif [[ -z $hpcgen_mpi_is_guessed ]]; then
        hpcgen_die "the program's MPI needs srun's plug-in $wanted, which is missing; use launcher: openmpi or mpich"
    fi
}

# Prints the programs among the words of the launch, and among those of any shell script there.
hpcgen_list_programs() {
    local file
    printf '%s\n' "${hpcgen_program[@]}" | hpcgen_find_programs | while read -r file; do
        echo "$file"
        [[ $(head -c 2 "$file" | tr -d '\0') != '#!' ]] || head -c 20000 "$file" | hpcgen_find_programs
    done
}

hpcgen_find_programs() {
    local word name
    tr -d "\"'{}" | tr -s ' \t;&|()<>=' '\n' | awk '!seen[$0]++ && ++count <= 300' | while read -r word; do
        for _ in 1 2 3; do
            [[ $word =~ ^(.*)\$([A-Za-z_][A-Za-z_0-9]*)(.*)$ ]] || break
            name=${BASH_REMATCH[2]}
            word=${BASH_REMATCH[1]}${!name}${BASH_REMATCH[3]}
        done
        word=$(type -P -- "${word/#\~/$HOME}") && [[ -f $word && -x $word ]] && echo "$word"
    done
}

# Reads the output of ldd or of mpirun --version. Cray's MPI, and Intel's with a library named, suit the cluster's own.
hpcgen_plugin_for() {
    case $(cat) in
    *libmpi_cray* | *libmpi_gnu* | */opt/cray/*libmpi*) echo default ;;
    *libopen-pal* | *libmpi.so.[248]0* | *"Open MPI"* | *OpenRTE*) echo pmix ;;
    *libmpi*libpmix* | *--with-pmix*) echo pmix ;;
    *libmpich* | *libmpi.so.12* | *HYDRA* | *"Intel(R) MPI"*)
        if [[ ${I_MPI_PMI_LIBRARY-} ]]; then echo default; else echo pmi2; fi
        ;;
    esac
}
