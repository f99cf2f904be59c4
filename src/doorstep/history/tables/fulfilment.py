"""Fields that a shop fills in only when it ships.

Read as known at the order, an empty carrier would tell a model that the order gets cancelled, and every quote that
names no carrier would say so.
"""

import polars as pl
from polars import col

from doorstep.history.schema import ARRIVALS, EVENT_COLUMNS, REVISABLE_COLUMNS, with_optional
from doorstep.history.tables.cleaning import in_schema

_FEWEST_UNSHIPPED, _NEARLY_ALL = 5, 0.9


def is_filled_on_shipping(left: pl.Series, stayed: pl.Series) -> bool:
    """From a field's values in the orders that have left, and in those that have not."""
    lacking = stayed.null_count() >= max(_FEWEST_UNSHIPPED, _NEARLY_ALL * len(stayed))
    return lacking and left.count() > _NEARLY_ALL * len(left)


def known_from_pickup(
    shipments: pl.DataFrame, events: pl.DataFrame, notes: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A field that shipped orders have, and the others lack, becomes a revision at the pickup."""
    # Where couriers are assigned, an event already says from when they count.
    is_assigned = (events["status"] == "assigned").any()
    for name in (name for name in REVISABLE_COLUMNS if name != "courier_id" or not is_assigned):
        if name not in shipments.columns or shipments[name].null_count() < _FEWEST_UNSHIPPED:
            continue
        is_pickup = (col("status") == "picked_up") & col("occurred_at").is_not_null()
        shipped = col("shipment_id").is_in(events.filter(is_pickup)["shipment_id"].implode())
        arrivals = events.filter(col("status").is_in(ARRIVALS["delivered"]))
        unshipped = ~shipped & ~col("shipment_id").is_in(arrivals["shipment_id"].implode())
        left = shipments.filter(shipped)
        if is_filled_on_shipping(left[name], shipments.filter(unshipped)[name]):
            filled = col("shipment_id").replace_strict(left["shipment_id"], left[name], default=None)
            events = with_optional(events, name).with_columns(col(name).fill_null(pl.when(is_pickup).then(filled)))
            events = in_schema(events, EVENT_COLUMNS)
            shipments = shipments.with_columns(pl.when(~shipped).then(col(name)))
            notes.append(
                f"{name} is empty until an order ships, so it counts as known from the pickup. "
                "If you know it at checkout, export it for open and cancelled orders too."
            )
    return shipments, events
