"""Tracking JSON from EasyPost, Shippo and AfterShip, as rows in our columns."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import dropwhile
from typing import Any

from doorstep.history.cells.wording import status_of

JsonObject = dict[str, Any]
_ENVELOPES = ("result", "data", "msg", "tracking")
_ON_THE_WAY = ("in_transit", "exception", "unknown")

_EASYPOST = {
    "pre_transit": "created",
    "in_transit": "in_transit",
    "out_for_delivery": "out_for_delivery",
    "delivered": "delivered",
    "available_for_pickup": "ready_for_collection",
    "return_to_sender": "returning",
    "failure": "exception",
    "error": "exception",
    "cancelled": "cancelled",
}
_SHIPPO = {
    "PRE_TRANSIT": "created",
    "TRANSIT": "in_transit",
    "DELIVERED": "delivered",
    "RETURNED": "returning",
    "FAILURE": "exception",
}
_AFTERSHIP = {
    "Pending": "created",
    "InfoReceived": "created",
    "InTransit": "in_transit",
    "OutForDelivery": "out_for_delivery",
    "AttemptFail": "attempt_failed",
    "Delivered": "delivered",
    "AvailableForPickup": "ready_for_collection",
    "Exception": "exception",
}


@dataclass(frozen=True)
class Tracked:
    """Untyped rows, ready for `clean_shipments` and `clean_events`."""

    provider: str
    shipment: JsonObject
    events: list[JsonObject]


def tracking_rows(payload: Any) -> Tracked | None:
    """The rows in a provider's webhook or API response; None if it is not a tracking payload.

    A provider's current estimate changes on the way, so it revises the promise from the newest scan and not before.
    """
    for _ in _ENVELOPES:
        if not isinstance(payload, dict):
            break
        for provider, (scans_key, marks, reader) in _READERS.items():
            if isinstance(payload.get(scans_key), list) and any(mark in payload for mark in marks):
                shipment, events, estimate = reader(payload, [s for s in payload[scans_key] if isinstance(s, dict)])
                if events:
                    by_time = sorted(events, key=_when)
                    shipment["created_at"] = by_time[0]["occurred_at"] or shipment["created_at"]
                    by_time[-1]["promised_at"] = _day_if_midnight(estimate)
                    for event in dropwhile(lambda event: event["status"] != "returning", by_time):
                        event["status"] = "returned" if event["status"] == "delivered" else event["status"]
                shipment["promised_at"] = _day_if_midnight(shipment.get("promised_at"))
                events = [_filled({"shipment_id": shipment["shipment_id"]} | event) for event in events]
                return Tracked(provider, _filled(shipment), events)
        payload = next((payload[key] for key in _ENVELOPES if isinstance(payload.get(key), dict)), None)
    return None


def _easypost(tracker: JsonObject, scans: list[JsonObject]) -> tuple[JsonObject, list[JsonObject], Any]:
    shipment = {
        "shipment_id": _at(tracker, "tracking_code"),
        "created_at": _at(tracker, "created_at"),
        "carrier": _at(tracker, "carrier"),
        "service": _at(tracker, "carrier_detail.service"),
        "weight_kg": _weight(_at(tracker, "weight"), "oz"),
        **_address(tracker, "carrier_detail.origin_tracking_location", "origin_"),
        **_address(tracker, "carrier_detail.destination_tracking_location", "destination_"),
    }
    events = [
        {
            "occurred_at": _at(scan, "datetime"),
            "status": _status(_EASYPOST, _at(scan, "status"), _at(scan, "message"), _at(scan, "status_detail")),
            "reason": _at(scan, "status_detail"),
            "city": _at(scan, "tracking_location.city"),
            **_address(scan, "tracking_location", ""),
        }
        for scan in scans
    ]
    return shipment, events, _at(tracker, "carrier_detail.est_delivery_date_local", "est_delivery_date")


def _shippo(track: JsonObject, scans: list[JsonObject]) -> tuple[JsonObject, list[JsonObject], Any]:
    registered = min((str(seen) for scan in scans if (seen := _at(scan, "object_created"))), default=None)
    shipment = {
        "shipment_id": _at(track, "tracking_number"),
        "created_at": registered or _at(track, "tracking_status.object_created"),
        "carrier": _at(track, "carrier"),
        "service": _at(track, "servicelevel.token", "servicelevel.name"),
        "promised_at": _at(track, "original_eta"),
        **_address(track, "address_from", "origin_"),
        **_address(track, "address_to", "destination_"),
    }
    events = [
        {
            "occurred_at": _at(scan, "status_date"),
            "received_at": _unless_backfilled(_at(scan, "object_created"), registered),
            "status": _status(_SHIPPO, _at(scan, "status"), _at(scan, "substatus.code"), _at(scan, "status_details")),
            "reason": _at(scan, "substatus.code"),
            "city": _at(scan, "location.city"),
            **_address(scan, "location", ""),
        }
        for scan in scans
    ]
    return shipment, events, _at(track, "eta")


def _aftership(tracking: JsonObject, scans: list[JsonObject]) -> tuple[JsonObject, list[JsonObject], Any]:
    registered = min((str(seen) for scan in scans if (seen := _at(scan, "created_at"))), default=None)
    weight = _at(tracking, "shipment_weight.value", "shipment_weight")
    shipment = {
        "shipment_id": _at(tracking, "tracking_number"),
        "created_at": _at(tracking, "created_at"),
        "carrier": _at(tracking, "slug"),
        "service": _at(tracking, "shipment_type"),
        "order_id": _at(tracking, "order_id"),
        "weight_kg": _weight(weight, _at(tracking, "shipment_weight.unit", "shipment_weight_unit")),
        "promised_at": _at(
            tracking, "order_promised_delivery_date.promised_delivery_date", "order_promised_delivery_date"
        ),
        "origin_country": _at(tracking, "origin_country_region", "origin_country_iso3"),
        "origin_postcode": _at(tracking, "origin_postal_code"),
        "destination_country": _at(tracking, "destination_country_region", "destination_country_iso3"),
        "destination_postcode": _at(tracking, "destination_postal_code", "tracking_postal_code"),
    }
    events = [
        {
            "occurred_at": _at(scan, "checkpoint_time"),
            "received_at": _unless_backfilled(_at(scan, "created_at"), registered),
            "status": _status(_AFTERSHIP, _at(scan, "tag"), _at(scan, "subtag")),
            "reason": _at(scan, "subtag"),
            "city": _at(scan, "city"),
            "postcode": _at(scan, "postal_code", "zip"),
            "country": _at(scan, "country_region", "country_iso3"),
            "lat": _at(scan, "coordinate.latitude"),
            "lon": _at(scan, "coordinate.longitude"),
        }
        for scan in scans
    ]
    return (
        shipment,
        events,
        _at(tracking, "courier_estimated_delivery_date.estimated_delivery_date", "expected_delivery"),
    )


# The key of each provider's scans, and other keys that tell its payload from a user's own JSON.
_READERS: dict[str, tuple[str, tuple[str, ...], Callable[..., tuple[JsonObject, list[JsonObject], Any]]]] = {
    "easypost": ("tracking_details", ("tracking_code",), _easypost),
    "shippo": ("tracking_history", ("tracking_status", "servicelevel", "address_to"), _shippo),
    "aftership": ("checkpoints", ("slug", "tag"), _aftership),
}


def _status(vocabulary: dict[str, str], status: Any, *details: Any) -> str:
    """The provider's status decides whether a parcel was delivered; details only say more about one that was not."""
    broad = vocabulary.get(status, "unknown")
    finer = [status_of(str(detail)) for detail in details if detail]
    if broad == "delivered" and "returned" in finer:
        return "returned"
    if broad in _ON_THE_WAY:
        vague = {"delivered", "in_transit", "unknown"} | ({"created"} if broad != "unknown" else set())
        vague |= {"cancelled", "lost"} if broad == "in_transit" else set()
        return next((status for status in finer if status not in vague), broad)
    return broad


def _when(event: JsonObject) -> str:
    """Sorts scans by their instants, and those with no offset by their clocks."""
    text = str(event["occurred_at"] or "~")
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment.astimezone(UTC).isoformat()
    return text


def _at(record: JsonObject, *paths: str) -> Any:
    """The first plain value at any of these paths."""
    for path in paths:
        value: Any = record
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value not in (None, "") and not isinstance(value, dict | list):
            return value
    return None


def _address(record: JsonObject, path: str, prefix: str) -> JsonObject:
    return {f"{prefix}postcode": _at(record, f"{path}.zip"), f"{prefix}country": _at(record, f"{path}.country")}


def _weight(amount: Any, unit: Any) -> str | None:
    return f"{amount} {unit}" if amount and unit else None


def _unless_backfilled(received: Any, registered: str | None) -> Any:
    """The first fetch brings all the older scans at once, which says nothing about how late the feed runs."""
    return None if str(received) == registered else received


def _day_if_midnight(estimate: Any) -> Any:
    """Providers write an estimate that is only a day as midnight UTC."""
    return estimate and re.sub(r"T00:00:00(\.0+)?(Z|\+00:00)?$", "", str(estimate))


def _filled(row: JsonObject) -> JsonObject:
    return {key: value for key, value in row.items() if value is not None or key in ("occurred_at", "created_at")}
