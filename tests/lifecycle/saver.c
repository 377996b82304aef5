/* As saver.py, for MPI. The ranks stop together, and only once every one of them has had the signal. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t warned;

static void warn(int number) { warned = number; }

/* MPICH 4.0 over TCP sometimes hangs in MPI_Finalize, whatever started it. */
static void give_up(int number) {
    (void)number;
    _exit(write(STDOUT_FILENO, "MPI_Finalize hung\n", 18) < 0);
}

static void tell(const char *tag, int restart, int rank, const char *rest) {
    FILE *events = fopen("events", "a");
    fprintf(events, "%s %d %d %s\n", tag, restart, rank, rest);
    fclose(events);
    printf("%s %d %d %s\n", tag, restart, rank, rest);
    fflush(stdout);
}

int main(int argc, char **argv) {
    int rank, restart = atoi(getenv("HPCGEN_RESTART"));
    char state[32], saved[32] = "nothing";
    FILE *file;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(state, sizeof state, "state-%d", rank);
    if (restart) {
        if ((file = fopen(state, "r")) && fgets(saved, sizeof saved, file)) fclose(file);
        tell("resumed", restart, rank, saved);
    } else {
        signal(SIGUSR1, warn);
        tell("ready", restart, rank, "");
        while (!warned) usleep(50000);
        MPI_Barrier(MPI_COMM_WORLD);
        file = fopen(state, "w");
        fputs("from-0", file);
        fclose(file);
        tell("saved", restart, rank, "USR1");
    }
#ifdef MPICH
    signal(SIGALRM, give_up);
    alarm(3);
#endif
    MPI_Finalize();
    return 0;
}
