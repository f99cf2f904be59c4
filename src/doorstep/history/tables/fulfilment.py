"""Fields that a shop fills in only when it ships.

Read as known at the order, an empty carrier would tell a model that the order gets cancelled, and every quote that
names no carrier would say so.
"""

import polars as pl
from polars import col

from doorstep.history.ledger import Ledger
from doorstep.history.schema import ARRIVALS, EVENT_COLUMNS, with_optional
from doorstep.history.tables.cleaning import in_schema

_FEWEST_UNSHIPPED, _NEARLY_ALL = 5, 0.9


def known_from_pickup(
    shipments: pl.DataFrame, events: pl.DataFrame, ledger: Ledger
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A carrier or service that shipped orders have, and the others lack, becomes a revision at the pickup."""
    for name in ("carrier", "service"):
        if name not in shipments.columns or shipments[name].null_count() < _FEWEST_UNSHIPPED:
            continue
        is_pickup = (col("status") == "picked_up") & col("occurred_at").is_not_null()
        shipped = col("shipment_id").is_in(events.filter(is_pickup)["shipment_id"].implode())
        arrivals = events.filter(col("status").is_in(ARRIVALS["delivered"]))
        unshipped = ~shipped & ~col("shipment_id").is_in(arrivals["shipment_id"].implode())
        left, stayed = shipments.filter(shipped), shipments.filter(unshipped)[name]
        lacking = stayed.null_count() >= max(_FEWEST_UNSHIPPED, _NEARLY_ALL * len(stayed))
        if lacking and left[name].count() > _NEARLY_ALL * left.height:
            filled = col("shipment_id").replace_strict(left["shipment_id"], left[name], default=None)
            events = with_optional(events, name).with_columns(col(name).fill_null(pl.when(is_pickup).then(filled)))
            shipments = shipments.with_columns(pl.when(~shipped).then(col(name)))
            ledger.notes.append(
                f"{name} is empty until an order ships, so it counts as known from the pickup. "
                "If you know it at checkout, export it for open and cancelled orders too."
            )
    return shipments, in_schema(events, EVENT_COLUMNS)
