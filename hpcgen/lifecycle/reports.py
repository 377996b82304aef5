"""What `status` and `--wait` say of jobs."""

import datetime
from collections.abc import Callable, Iterable, Sequence

from hpcgen.errors import HpcgenError, counted, printable
from hpcgen.lifecycle import watching
from hpcgen.lifecycle.recalling import Recalling
from hpcgen.lifecycle.submissions import OnDamage
from hpcgen.model import Plan, Scheduler
from hpcgen.schedulers.client import Client, Record
from hpcgen.shell import quoting
from hpcgen.spec.ids import JobId
from hpcgen.units import divide_up, format_duration, format_size

_COLUMNS = ("id", "name", "state", "status", "queue", "hosts", "reason")


def records_of(scheduler: Scheduler, client: Client, jobs: Sequence[JobId], on_damage: OnDamage) -> list[Record]:
    """With none named, all of the user's that the scheduler remembers."""
    client = Recalling(scheduler, client, members=True, on_damage=on_damage)
    found = watching.known(client, jobs).values() if jobs else [client.records([])]
    return watching.in_order(record for records in found for record in records)


def outcome(
    client: Client, plans: dict[JobId, Plan], on_trouble: Callable[[HpcgenError], object] = lambda error: None
) -> list[Record]:
    """Waits until the jobs have ended."""
    client = Recalling(next(iter(plans.values())).scheduler, client)
    records = []
    for job, ended in watching.wait(watching.Poller(client, on_trouble), list(plans)).items():
        records += ended
        # A scheduler may keep no record of an element that is cancelled while it waits.
        array = plans[job].array
        if array and (missing := array.size - len(ended)) > 0 and not watching.exit_status(ended):
            records.append(
                Record(str(job), plans[job].name, "cancelled", f"{counted(missing, 'element')} left no record")
            )
    return records


def as_json(record: Record) -> dict[str, object]:
    started = record.started and datetime.datetime.fromtimestamp(record.started).astimezone().isoformat()
    plain = {field: getattr(record, field) for field in (*_COLUMNS, "output", "error")}
    return {field: None if value == "" else value for field, value in plain.items()} | {
        "index": record.own_index,
        "values": dict(record.values) or None,
        "started": started,
        "elapsed": record.elapsed,
        "restarts": record.restarts,
        "peak_memory": record.peak_memory,
    }


def _cells(record: Record) -> dict[str, object]:
    return {column: getattr(record, column) for column in _COLUMNS} | {
        "index": record.own_index,
        "elapsed": None if record.elapsed is None else format_duration(record.elapsed),
        "restarts": record.restarts or None,
        "peak_memory": record.peak_memory and format_size(divide_up(record.peak_memory, 1 << 20)),
        "values": " ".join(f"{name}={quoting.quote(value)}" for name, value in record.values),
    }


def as_table(records: Iterable[Record]) -> str:
    """Plain columns, one job to a line however wide, so that grep and awk can read them."""
    known = [{column: cell for column, cell in _cells(each).items() if cell not in (None, "")} for each in records]
    columns = [name for name in _cells(Record("", "", "done")) if name in _COLUMNS or any(name in row for row in known)]
    rows = [[column.upper() for column in columns]]
    rows += [[printable(str(row.get(column, "-"))) for column in columns] for row in known]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)
