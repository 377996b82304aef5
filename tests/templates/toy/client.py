"""Toy's commands: toysub, toystat and toydel."""

import re

from hpcgen.schedulers.client import Client, Record
from hpcgen.schedulers.commands import ask


class ToyClient(Client):
    accepted = re.compile(r"^queued (?P<job>\S+)$", re.MULTILINE)

    def records(self, jobs):
        rows = (line.split("\t") for line in ask(["toystat"]).checked().splitlines())
        return [Record(id, name, state, status=int(status), output=log) for id, name, state, status, log in rows]

    def cancel(self, jobs):
        ask(["toydel", *map(str, jobs)]).checked()


CLIENT = ToyClient()
