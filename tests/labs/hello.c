/* One line per rank. The sum of the ranks shows that they form one world and can talk. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* MPICH 4.0 over TCP sometimes hangs in MPI_Finalize, whatever started it. */
static void give_up(int number) {
    (void)number;
    _exit(write(STDOUT_FILENO, "MPI_Finalize hung\n", 18) < 0);
}

int main(int argc, char **argv) {
    int rank, size, sum;
    char host[256];
    const char *gpus = getenv("CUDA_VISIBLE_DEVICES");

    /* Open MPI 4.1 can, rarely, crash in MPI_Init. Keep it from the optional parts in which that is known to happen. */
    setenv("PMIX_MCA_gds", "hash", 0);
    setenv("OMPI_MCA_pml", "ob1", 0);
    setenv("OMPI_MCA_btl", "self,tcp", 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    gethostname(host, sizeof host);
    printf("hello rank=%d size=%d sum=%d host=%s gpus=%s\n", rank, size, sum, host, gpus ? gpus : "unset");
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
#ifdef MPICH
    signal(SIGALRM, give_up);
    alarm(3);
#endif
    MPI_Finalize();
    return 0;
}
