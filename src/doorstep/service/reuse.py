"""Carriers use a tracking number again after some months.

The newest shipment goes by the number, so that feeds and look-ups find it. An older one becomes `A1#2025-01-14`, by
the day of its creation, and keeps its events, its ETAs and its tracking link.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

import orjson
from sqlalchemy import Connection, delete, select, update

from doorstep.calendars import to_datetime
from doorstep.history.tables.reuse import APART
from doorstep.service.store import locks, tables
from doorstep.service.store.dossiers import Dossier, Row, in_hours, load, lock_couriers

# In microseconds. A scan can come a little before its own shipment.
_APART, _EARLY = APART // timedelta(microseconds=1), timedelta(days=1) // timedelta(microseconds=1)
_UNCLAIMED = "earlier"
_SUFFIX = re.compile(rf"#(\d{{4}}-\d\d-\d\d|{_UNCLAIMED})")


def lock_numbers(connection: Connection, shipment_ids: Iterable[str]) -> None:
    """All the uses of a number share one lock, since events move between them."""
    if locks.are_needed(connection):
        locks.lock_each(connection, locks.SHIPMENTS, [_SUFFIX.sub("", one) for one in shipment_ids])


def separate(
    connection: Connection, dossiers: dict[str, Dossier], shipments: list[Row], events: list[Row]
) -> list[Row]:
    """Give new rows the id of the use that they belong to, and bring `dossiers` into line.

    Before it changes anything it locks the couriers of them all, the older uses included.
    Returns the stored events that were under a wrong id, taken out of the store, to be added again.
    """
    creations: dict[str, list[int]] = defaultdict(list)
    for row in shipments:
        creations[row["shipment_id"]].append(row["created_at"])
    for number, times in creations.items():
        if stored := dossiers[number].shipment:
            times.append(stored["created_at"])
    suspects = {number for number, times in creations.items() if max(times) - min(times) > _APART}
    newest = {number: max(times) for number, times in creations.items()}
    for row in (*events, *(row for number in creations for row in dossiers[number].events.values())):
        number, stored = row["shipment_id"], dossiers[row["shipment_id"]].shipment
        created_at = newest.get(number) or (stored["created_at"] if stored else 0)
        if "occurred_at" in row and row["occurred_at"] < created_at - _EARLY:
            suspects.add(number)

    older = (one for number in suspects for one in _older_ids(connection, number))
    everyone = load(connection, older) | dossiers
    lock_couriers(connection, everyone, (*shipments, *events))
    new_rows = defaultdict(list)
    for row in (*shipments, *events) if suspects else ():
        new_rows[row["shipment_id"]].append(row)
    return [
        row
        for number in suspects
        for row in _regroup(connection, dossiers, number, creations[number], new_rows[number])
    ]


def _regroup(
    connection: Connection, dossiers: dict[str, Dossier], number: str, creations: list[int], new_rows: list[Row]
) -> list[Row]:
    family = load(connection, [number, *_older_ids(connection, number)])
    starts: list[int] = []
    for created_at in sorted([*creations, *(one.shipment["created_at"] for one in family.values() if one.shipment)]):
        if not starts or created_at - starts[-1] > _APART:
            starts.append(created_at)

    def name(row: Row) -> str:
        moment = row.get("created_at") or row.get("occurred_at") or starts[-1]
        start = max((start for start in starts if start - _EARLY <= moment), default=starts[0])
        if moment < start - _APART:
            return f"{number}#{_UNCLAIMED}"
        return number if start == starts[-1] else f"{number}#{to_datetime(in_hours(start)):%Y-%m-%d}"

    if (stored := family[number].shipment) and name(stored) != number:
        stored["shipment_id"] = name(stored)
        own = update(tables.shipments).filter_by(shipment_id=number)
        connection.execute(own.values(shipment_id=stored["shipment_id"], fields=orjson.dumps(stored).decode()))
        for table in (tables.etas, tables.changes, tables.holdings, tables.outbox):
            connection.execute(update(table).filter_by(shipment_id=number).values(shipment_id=stored["shipment_id"]))
    moved = []
    connection.execute(update(tables.etas).where(tables.etas.c.shipment_id.in_(family)).values(revision=None))
    for shipment_id, dossier in family.items():
        for digest, row in dossier.events.items():
            if name(row) != shipment_id:
                connection.execute(delete(tables.events).filter_by(shipment_id=shipment_id, digest=digest))
                moved.append(row)
    for row in (*new_rows, *moved):
        row["shipment_id"] = name(row)
    dossiers |= load(connection, {number, *(row["shipment_id"] for row in (*new_rows, *moved))})
    return moved


def _older_ids(connection: Connection, number: str) -> list[str]:
    columns = (table.c.shipment_id for table in (tables.shipments, tables.events))
    near = {
        one
        for ids in columns
        for one in connection.scalars(select(ids).where(ids >= f"{number}#1", ids <= f"{number}#f"))
    }
    return [one for one in near if _SUFFIX.fullmatch(one.removeprefix(number))]
