"""Finding the faults of a hand-written script."""
