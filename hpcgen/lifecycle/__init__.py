"""Carrying a job from submission to its end, with the scheduler's own commands and no database."""

from hpcgen.lifecycle.logs import read_log
from hpcgen.lifecycle.sending import Submitted, submit
from hpcgen.lifecycle.watching import cancel, exit_status, look_up, wait

__all__ = ["Submitted", "cancel", "exit_status", "look_up", "read_log", "submit", "wait"]
