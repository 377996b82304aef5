# shellcheck shell=bash disable=SC2154

# Makes MPI_Init fail in an MPI that hpcgen_mpi does not suit, where each rank would go on as a world of its own.
hpcgen_forbid_other_mpis() {
    [[ $hpcgen_mpi == pmix* ]] || export PMIX_MCA_gds=this-MPI-needs-the-plug-in-pmix
    if [[ $hpcgen_mpi == @(pmix*|none) && -z ${I_MPI_PMI_LIBRARY-} ]]; then
        export PMI_PORT=this-MPI-needs-the-plug-in-pmi2
    fi
}

hpcgen_run_mpi() {
    hpcgen_outlast_signals
    (hpcgen_exec "$@") && return
    set -- $?
    [[ $hpcgen_heard || -z ${hpcgen_mpi_is_guessed-} ]] || hpcgen_log "if MPI_Init failed: srun had --mpi=$hpcgen_mpi," \
        "but Open MPI needs pmix and MPICH pmi2. Name it in launcher_args"
    return "$1"
}
