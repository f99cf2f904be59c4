"""Describe what both simulators make at full size."""

from functools import partial

from polars import col

from doorstep import History, simulate

CASES = {
    "network, 3,000": partial(simulate.network, 3_000),
    "network, 1,000,000": partial(simulate.network, 1_000_000),
    "network, 200,000, long sequences": partial(simulate.network, 200_000, long_sequences=True),
    "last-mile, 500,000": partial(simulate.last_mile, 500_000),
    "last-mile, 3,250,000": partial(simulate.last_mile, 3_250_000),
}


def describe_network(history: History) -> str:
    counts = history.events["shipment_id"].value_counts()["count"]
    return (
        f"{history.shipments['carrier'].n_unique()} carriers, {counts.mean():.1f} events a shipment, "
        f"{counts.is_between(10, 30).mean():.1%} with 10 to 30, {(counts > 30).mean():.1%} with more"
    )


def describe_last_mile(history: History) -> str:
    loaded = history.events.filter(status="out_for_delivery").select("shipment_id", left_at="occurred_at")
    rows = history.outcomes().filter("arrived").join(loaded, on="shipment_id")
    hours = rows.select((col("ended_at") - col("left_at")).dt.total_seconds() / 3600).to_series()
    by_depot = history.shipments["origin_id"].value_counts(sort=True, normalize=True)["proportion"]
    return (
        f"{len(by_depot)} depots, {by_depot[:10].sum():.0%} in the ten busiest, "
        f"{history.shipments['destination_postcode'].n_unique():,} delivery points, "
        f"mean {hours.mean():.2f} h, median {hours.median():.2f} h, variance {hours.var():.2f}"
    )


if __name__ == "__main__":
    for name, run in CASES.items():
        print(f"{name}: {(describe_network if name.startswith('network') else describe_last_mile)(run())}")
