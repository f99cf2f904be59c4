"""Batches of JSON rows, and the providers' payloads."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest

import doorstep
from doorstep.history import clean_events, clean_shipments, tracking_rows

NOON = "2025-03-04T12:00:00Z"


def test_each_bad_row_is_set_aside_alone_with_its_reason():
    good = {"shipment_id": 7, "occurred_at": NOON, "status": "Out For Delivery", "colour": "red"}
    faults = {
        "no time zone": {"occurred_at": "2025-03-04 12:00"},
        "--date-order": {"occurred_at": "03/04/2025 12:00Z"},
        "before 1990": {"occurred_at": "1970-01-01T00:00:00Z"},
        "occurred_at is empty": {"occurred_at": None},
        "status is empty": {"status": ""},
        "no shipment id": {"shipment_id": " "},
        "merge parcels": {"shipment_id": 9.4001e21},
        "not one value": {"city": ["Bonn"]},
        "limit": {"city": "x" * 200_000},
    }
    batch = clean_events(
        [*(good | fault for fault in faults.values()), "text", good | {"occurred_at": "13/04/2025 12:00Z"}, good]
    )
    for index, reason in enumerate([*faults, "not a JSON object"]):
        assert reason in batch.set_aside[index]
    assert batch.indexes == [10, 11]
    assert batch.frame.row(1) == ("7", datetime(2025, 3, 4, 12, tzinfo=UTC), "out_for_delivery")
    assert batch.ignored == ["colour"]


def test_a_batch_is_cleaned_as_a_file_is(export):
    row = {"shipment_id": "A", "created_at": "2025-03-04 09:00", "promised_at": "2025-03-06", "attr_price": 5}
    rows = [
        row | {"destination_country": "Japan", "weight_kg": "2 lb"},
        row | {"shipment_id": "B", "origin_lat": 0, "origin_lon": 0},
    ]
    batch = clean_shipments(rows, "Europe/Berlin")
    assert batch.frame.equals(doorstep.read(export(json.dumps(rows), "a.json"), timezone="Europe/Berlin").shipments)
    assert batch.frame["attr_price"].dtype == pl.Float64
    assert list(batch.repaired) == [1]


def test_an_empty_batch_is_typed():
    assert (
        clean_events([]).frame.schema
        == clean_events([{"shipment_id": "A", "occurred_at": NOON, "status": "DL"}]).frame.schema
    )


def easypost(status, detail):
    scan = {"datetime": NOON, "status": status, "status_detail": detail}
    return {"description": "tracker.updated", "result": {"tracking_code": "A", "tracking_details": [scan]}}


def shippo(status, detail):
    scan = {"status_date": NOON, "status": status, "substatus": {"code": detail}}
    return {
        "event": "track_updated",
        "data": {"tracking_number": "A", "tracking_status": scan, "tracking_history": [scan]},
    }


def aftership(status, detail):
    scan = {"checkpoint_time": NOON, "tag": status, "subtag": detail}
    return {"event": "tracking_update", "msg": {"tracking_number": "A", "slug": "dhl", "checkpoints": [scan]}}


@pytest.mark.parametrize(
    ("payload", "status"),
    [
        (easypost("pre_transit", "label_created"), "created"),
        (easypost("in_transit", "departed_origin_facility"), "departed_hub"),
        (easypost("in_transit", "weather_delay"), "exception"),
        (easypost("in_transit", "cancelled"), "in_transit"),
        (easypost("delivered", "arrived_at_destination"), "delivered"),
        (easypost("available_for_pickup", "arrived_at_pickup_location"), "ready_for_collection"),
        (easypost("return_to_sender", "return"), "returning"),
        (easypost("failure", "lost"), "lost"),
        (shippo("TRANSIT", "out_for_delivery"), "out_for_delivery"),
        (shippo("TRANSIT", "delivery_attempted"), "attempt_failed"),
        (shippo("TRANSIT", "pickup_available"), "ready_for_collection"),
        (shippo("TRANSIT", "delivered"), "in_transit"),
        (shippo("FAILURE", "package_lost"), "lost"),
        (shippo("RETURNED", "package_unclaimed"), "returning"),
        (aftership("InTransit", "InTransit_002"), "picked_up"),
        (aftership("Exception", "Exception_011"), "returned"),
        (aftership("AttemptFail", "AttemptFail_002"), "attempt_failed"),
        (aftership("Expired", "Expired_001"), "unknown"),
    ],
)
def test_provider_statuses(payload, status):
    tracked = tracking_rows(payload)
    assert clean_events(tracked.events).frame["status"].to_list() == [status]
    assert clean_shipments([tracked.shipment]).indexes == [0]


def test_a_providers_estimate_counts_only_from_the_newest_scan(export):
    first = easypost("in_transit", None)
    first["result"]["est_delivery_date"] = "2025-03-06T00:00:00Z"
    second = json.loads(json.dumps(first).replace("03-06", "03-09"))
    second["result"]["tracking_details"].append({"datetime": "2025-03-05T12:00:00Z", "status": "in_transit"})
    history = doorstep.read(export(f"{json.dumps(second)}\n{json.dumps(first)}", "hooks.jsonl"), timezone="UTC")
    assert "promised_at" not in history.shipments.columns
    assert history.events.sort("occurred_at")["promised_at"].dt.to_string("%d %T").to_list() == [
        "06 23:59:59",
        "09 23:59:59",
    ]


@pytest.mark.parametrize(
    ("name", "shipment", "statuses"),
    [
        ("easypost_webhook", {"carrier": "FedEx", "weight_kg": 17.418}, ["created", "picked_up", "arrived_at_hub"]),
        (
            "shippo_track",
            {"service": "usps_priority", "destination_postcode": "94705"},
            ["created", "created", "picked_up"],
        ),
        ("aftership_tracking", {"origin_country": "NL", "weight_kg": 1.16}, ["created", "created", "in_transit"]),
    ],
)
def test_the_providers_own_fixtures(shared_data, name, shipment, statuses):
    history = doorstep.read(shared_data / "payloads" / f"{name}.json")
    assert history.shipments.select(list(shipment)).to_dicts() == [pytest.approx(shipment, abs=0.001)]
    assert history.events["status"].to_list()[:3] == statuses
    assert history.summary.rows_kept == history.summary.rows_read
    assert history.outcomes()["arrived"].item() == (name == "shippo_track")


def test_a_days_scans_may_be_listed_newest_first():
    times = "2025-03-04T09:00:00-08:00", "2025-03-04T11:00:00-05:00"
    scans = [{"datetime": at, "status": "in_transit"} for at in times]
    tracked = tracking_rows({"tracking_code": "A", "tracking_details": scans, "est_delivery_date": "2025-03-07"})
    assert tracked.shipment["created_at"] == times[1]
    assert ["promised_at" in event for event in tracked.events] == [True, False]
