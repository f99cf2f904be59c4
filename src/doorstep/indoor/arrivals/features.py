"""The nine features of an arrival report, each from what was known at the moment of the tap."""

import numpy as np
import polars as pl
from polars import col

from doorstep.arrays import Floats

FEATURES = {
    "AT": "Hour of accepting",
    "RRT": "Time from accepting to the report",
    "DM": "Distance to the merchant",
    "CO": "Orders in hand",
    "TB": "Time left to the deadline",
    "NHOP": "Past orders at this merchant",
    "NHO": "Past orders",
    "HAEP": "Mean past error at this merchant",
    "HAEA": "Mean past error",
}


def experience_of(visits: pl.DataFrame) -> pl.DataFrame:
    """Each order's reporting error as far as it shows without a model, known from its pickup on.

    Indoors that is the time by which the report came before the courier could have arrived.
    """
    evident = pl.coalesce(col("label") - col("reported"), (col("set_off") - col("reported")).clip(0))
    return visits.select("shipment_id", "courier_id", "merchant_id", "picked_up", error_s=evident)


def with_features(visits: pl.DataFrame, experience: pl.DataFrame) -> pl.DataFrame:
    rows = visits.with_row_index().sort("reported")
    for keys, count, mean in ((["courier_id", "merchant_id"], "NHOP", "HAEP"), (["courier_id"], "NHO", "HAEA")):
        running = experience.sort("picked_up", "shipment_id").select(
            *keys,
            col("picked_up").cum_count().over(keys).alias(count),
            (col("error_s").fill_null(0).cum_sum() / col("error_s").cum_count()).over(keys).alias(mean),
            known="picked_up",
        )
        # An order is not part of its own past, even when its arrival was tapped after its pickup.
        before = pl.min_horizontal("reported", "picked_up").alias("known")
        rows = rows.with_columns(before).sort("known")
        rows = rows.join_asof(running, on="known", by=keys, allow_exact_matches=False, check_sortedness=False)
    changes = pl.concat(
        visits.select("courier_id", reported=time, change=pl.lit(change))
        for time, change in (("assigned", 1), ("delivered", -1))
    )
    load = changes.sort("reported", "change").select(
        "courier_id", "reported", CO=col("change").cum_sum().over("courier_id")
    )
    rows = rows.sort("reported").join_asof(load, on="reported", by="courier_id", check_sortedness=False)
    return (
        rows.sort("index")
        .drop("index", "known")
        .with_columns(
            col("NHOP", "NHO").fill_null(0),
            # Solar time serves every time zone.
            AT=(col("assigned") / 3600 + col("lon") / 15) % 24,
            RRT=col("reported") - col("assigned"),
            DM="distance_m",
            TB=col("deadline") - col("reported"),
        )
    )


def matrix_of(rows: pl.DataFrame) -> Floats:
    """(rows, 9), with NaN for what is unknown."""
    return rows.select(col(*FEATURES).cast(pl.Float64)).to_numpy()


def importance(rows: pl.DataFrame, seed: int) -> dict[str, float]:
    """Each feature's share of the impurity that a random forest removes from the labelled reporting errors."""
    from sklearn.ensemble import RandomForestRegressor

    labelled = rows.drop_nulls("label")
    if len(labelled) < 20:
        return {}
    forest = RandomForestRegressor(
        30, min_samples_leaf=5, max_features=3, max_samples=min(len(labelled), 3000), random_state=seed
    )
    forest.fit(matrix_of(labelled), (labelled["label"] - labelled["reported"]).to_numpy())
    shares = forest.feature_importances_
    return {list(FEATURES)[i]: float(shares[i]) for i in np.argsort(-shares)}
