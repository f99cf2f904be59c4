"""A checkout knows less than the history did: no promise yet, and perhaps no carrier, service or warehouse."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars import col

import doorstep
from doorstep.promise import Checkout

# The carrier, the service, its share of the orders, and its days to a near and to a far region.
SERVICES = [("dhl", "standard", 0.5, 2, 4), ("dpd", "economy", 0.3, 6, 9), ("ups", "express", 0.2, 1, 1)]
START, POSTCODES = datetime(2025, 1, 6, tzinfo=UTC), ("10115", "80331")


@pytest.fixture(scope="module")
def model():
    """The shop's promise is nearly the answer, so a model leans on it."""
    rng, count = np.random.default_rng(0), 2000
    chosen, is_far = rng.choice(3, count, p=[one[2] for one in SERVICES]), rng.integers(2, size=count)
    days = np.array([one[3:] for one in SERVICES])[chosen, is_far]
    orders = pl.DataFrame(
        {
            "carrier": [SERVICES[k][0] for k in chosen],
            "service": [SERVICES[k][1] for k in chosen],
            "destination_postcode": [POSTCODES[k] for k in is_far],
            "second": rng.integers(90 * 86400, size=count),
            "days": days,
            "taken": (86400 * days * rng.lognormal(0, 0.1, count)).astype(int),
        }
    ).with_columns(created_at=START + pl.duration(seconds="second"), destination_country=pl.lit("DE"))
    orders = orders.with_columns(
        promised_at=col("created_at") + pl.duration(days=col("days") + 1),
        delivered=col("created_at") + pl.duration(seconds="taken"),
    )
    return doorstep.train(doorstep.read(orders.with_row_index("shipment_id")), as_of=START + timedelta(days=90))


def days_of(model, **fields):
    return Checkout(model).quote(created_at=model.trained_until, **fields)["days"]


@pytest.mark.parametrize(("carrier", "service", "_", "near", "far"), SERVICES)
def test_a_service_alone_is_enough(model, carrier, service, _, near, far):
    for postcode, days in zip(POSTCODES, (near, far), strict=True):
        alone = days_of(model, service=service, destination_postcode=postcode)
        assert alone == days_of(model, carrier=carrier, service=service, destination_postcode=postcode)
        assert alone["p50"] == pytest.approx(days, rel=0.15)


def test_with_no_service_the_forecast_covers_each_as_often_as_it_is_used(model):
    forecast = model.quote(created_at=model.trained_until, destination_postcode="80331")
    by_day = [model.trained_until + timedelta(days=days) for days in (2, 6, 14)]
    chances = [forecast.probability_by(day, if_it_arrives=True)[0] for day in by_day]
    assert chances == pytest.approx([0.2, 0.7, 1], abs=0.07)


@pytest.fixture(scope="module")
def two_warehouses():
    """From Reno a parcel takes four days, from Atlanta one, and to Canada three more. A pickup takes half a day."""
    rng, count = np.random.default_rng(0), 2000
    is_reno, is_abroad = rng.random(count) < 0.4, rng.random(count) < 0.2
    orders = pl.DataFrame(
        {
            "origin_id": np.where(is_reno, "Reno", "Atlanta"),
            "origin_postcode": np.where(is_reno, "89502", "30336"),
            "destination_postcode": np.where(is_abroad, "M5V 1A1", "10005"),
            "destination_country": np.where(is_abroad, "CA", "US"),
            "second": rng.integers(90 * 86400, size=count),
            "taken": (86400 * (1 + 3 * is_reno + 3 * is_abroad) * rng.lognormal(0, 0.1, count)).astype(int),
        }
    ).with_columns(created_at=START + pl.duration(seconds="second"), origin_country=pl.lit("US"))
    orders = orders.with_row_index("shipment_id")
    left = col("created_at") + timedelta(hours=12)
    steps = {"created": col("created_at"), "picked_up": left, "delivered": left + pl.duration(seconds="taken")}
    scans = [
        orders.select("shipment_id", occurred_at=at, status=pl.lit(status), country=pl.lit("US"))
        for status, at in steps.items()
    ]
    return doorstep.train(doorstep.read(orders, pl.concat(scans)), as_of=START + timedelta(days=90))


def test_a_warehouses_name_and_a_postcode_bring_their_places(two_warehouses):
    places = {"origin_postcode": "89502", "origin_country": "US", "destination_country": "CA"}
    short = days_of(two_warehouses, origin_id="reno", destination_postcode="M5V 1A1")
    assert short == days_of(two_warehouses, origin_id="Reno", destination_postcode="M5V 1A1", **places)
    assert short["p50"] == pytest.approx(7.5, rel=0.1)


def test_with_no_warehouse_the_forecast_covers_both(two_warehouses):
    days = days_of(two_warehouses, destination_postcode="10005")
    assert (days["p25"], days["p90"]) == pytest.approx((1.5, 4.8), rel=0.2)


def test_the_last_moment_to_ship_leaves_time_for_the_journey(two_warehouses):
    now = two_warehouses.trained_until
    fields = {"origin_id": "Reno", "destination_postcode": "10005", "deadline": now + timedelta(days=20)}
    ship_by = Checkout(two_warehouses).quote(created_at=now, **fields)["deadline"]["ship_by"]
    assert timedelta(days=4) < fields["deadline"] - ship_by < timedelta(days=6)


def test_a_mixed_quote_is_the_same_among_others(model):
    parcels = [{"destination_postcode": "80331"}, {"service": "express"}, {"destination_postcode": "10115"}]
    together = Checkout(model).cart(parcels, created_at=model.trained_until)["parcels"]
    assert [one["days"] for one in together] == [days_of(model, **parcel) for parcel in parcels]
