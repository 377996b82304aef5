"""CPU time, for tests of how work grows with its input."""

import time
import timeit


def cpu_seconds(work):
    """timeit turns the garbage collector off, whose cost depends on what earlier tests have left on the heap."""
    return timeit.timeit(work, timer=time.process_time, number=1)
