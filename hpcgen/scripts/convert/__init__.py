"""Turning a hand-written script into a job file."""
