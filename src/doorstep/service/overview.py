"""What operations needs to see, as of now."""

from typing import Any

from sqlalchemy import Connection, Select, case, func, select

from doorstep.features.rounds import ROUND_HOURS
from doorstep.history.schema import ARRIVALS
from doorstep.promise.steady import COVERAGE
from doorstep.service.etas import moment_of
from doorstep.service.store.tables import changes, emergencies, etas, positions, shipments
from doorstep.service.tracker import Tracker

LISTED, ACCURACY_DAYS, LANE_DAYS = 25, 30, 14
_FEWEST_ON_A_LANE = 5
_MOMENTS = {"at", "promised_at", "expected", "scanned_at"}
_OPEN = etas.c.due_at.is_not(None) & (etas.c.state == "open")
_ARRIVED = etas.c.state.in_(ARRIVALS["first-attempt"]) & etas.c.ended_at.is_not(None)


def overview(tracker: Tracker) -> dict[str, Any]:
    now = tracker.now
    stuck, overdue = etas.c.stuck_at < now, etas.c.promised_at < now
    counts = select(
        func.count().label("open"),
        _count(etas.c.at_risk & ~overdue).label("at_risk"),
        _count(overdue).label("overdue"),
        _count(stuck).label("stuck"),
    )
    listed = select(*etas.c["shipment_id", "status", "scanned_at", "expected", "promised_at"], shipments.c.token)
    listed = listed.add_columns(etas.c.chance.label("chance_on_time")).where(_OPEN).limit(LISTED)
    listed = listed.join(shipments, shipments.c.shipment_id == etas.c.shipment_id)
    queries = {
        "emergencies": select(*emergencies.c["courier_id", "at", "lat", "lon", "note"])
        .where(emergencies.c.resolved_at.is_(None))
        .order_by(emergencies.c.at.desc())
        .limit(LISTED),
        "likely_to_miss": listed.where(~overdue).order_by(etas.c.chance, etas.c.promised_at, etas.c.shipment_id),
        "overdue": listed.where(overdue).order_by(etas.c.promised_at.desc()),
        "stuck": listed.where(stuck).order_by(etas.c.stuck_at),
        "slow_lanes": _slow_lanes(now),
        "couriers": select(positions).where(positions.c.at > now - ROUND_HOURS).order_by(positions.c.at).limit(200),
    }
    with tracker.store.reading() as connection:
        found = {name: _rows(connection, query) for name, query in queries.items()}
        totals, accuracy = (_rows(connection, query)[0] for query in (counts.where(_OPEN), _accuracy(now)))
    return {"as_of": moment_of(now), "counts": totals, "accuracy": {**accuracy, "aim": COVERAGE}, **found}


def _first_promises(*columns: Any) -> Select[Any]:
    """With what became of them. A shipment that failed or went stale has no arrival to judge."""
    joined = changes.join(etas, etas.c.shipment_id == changes.c.shipment_id)
    return select(*columns).select_from(joined).where(changes.c.lane.is_not(None), _ARRIVED | _OPEN)


def _accuracy(now: float) -> Select[Any]:
    """Only windows that have passed are judged, or the fast shipments would be counted before the slow."""
    ended_at, judged = etas.c.ended_at, func.nullif(func.count(), 0)
    return _first_promises(
        func.count().label("windows"),
        (_count(ended_at.between(changes.c.earliest, changes.c.latest)) / judged).label("coverage"),
        (_count(ended_at <= changes.c.latest) / judged).label("by_latest"),
        func.avg(func.abs(ended_at - changes.c.expected)).label("mean_miss_hours"),
    ).where(changes.c.latest.between(now - 24 * ACCURACY_DAYS, now))


def _slow_lanes(now: float) -> Select[Any]:
    """Half of all shipments come after their expected time. A slow lane is two standard errors above that."""
    delay, count = func.coalesce(etas.c.ended_at, now) - changes.c.expected, func.count()
    surplus = 2 * _count(delay > 0) - count
    return (
        _first_promises(changes.c.lane, count.label("shipments"), _count(delay > 0).label("late"))
        .add_columns(func.avg(delay).label("mean_delay_hours"))
        .where(changes.c.latest > now - 24 * LANE_DAYS, changes.c.expected < now)
        .group_by(changes.c.lane)
        .having(count >= _FEWEST_ON_A_LANE, surplus > 0, surplus * surplus >= 4 * count)
        .order_by((surplus * surplus / count).desc())
        .limit(LISTED)
    )


def _count(condition: Any) -> Any:
    return func.count(case((condition, 1)))


def _rows(connection: Connection, query: Select[Any]) -> list[dict[str, Any]]:
    rows = [{str(name): value for name, value in row.items()} for row in connection.execute(query).mappings()]
    for row in rows:
        row |= {name: moment_of(row[name]) for name in _MOMENTS & row.keys()}
        row |= {name: float(row[name]) for name in ("coverage", "by_latest") if row.get(name) is not None}
        if "token" in row:
            row["tracking_path"] = f"/track/{row.pop('token')}"
    return rows
