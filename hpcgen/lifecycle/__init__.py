"""Carrying a job from submission to its end, with the scheduler's own commands and no database."""
