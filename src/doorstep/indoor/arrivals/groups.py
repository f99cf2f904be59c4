"""Couriers compared by the Kolmogorov-Smirnov statistic between their reporting errors."""

import numpy as np
import polars as pl
from polars import col

from doorstep.arrays import Floats

GROUPS = 10
_LEAST_ERRORS, _LANDMARKS = 3, 200
_CRITICAL_AT_5_PERCENT = 1.358


def group_couriers(rows: pl.DataFrame, seed: int) -> dict[str, int]:
    """Groups from 1 up, by k-means on each courier's distances to the others. A courier with few labels gets none.

    Two couriers seldom share a merchant more than once in a week, so their errors are pooled over merchants.
    """
    from scipy.spatial.distance import cdist
    from sklearn.cluster import KMeans

    labelled = rows.drop_nulls("label").select("courier_id", error_s=col("label") - col("reported"))
    couriers = labelled.filter(pl.len().over("courier_id") >= _LEAST_ERRORS).group_by("courier_id").all()
    couriers = couriers.sort("courier_id")
    if len(couriers) < 3 * GROUPS:
        return {}
    cuts = np.quantile(labelled["error_s"].to_numpy(), np.linspace(0, 1, 50))
    curves = np.array([_cumulative(np.array(errors), cuts) for errors in couriers["error_s"].to_list()])
    distances = cdist(curves, curves[:: -(-len(curves) // _LANDMARKS)], "chebyshev")
    clusters = KMeans(min(GROUPS, len(np.unique(distances, axis=0))), n_init=3, random_state=seed).fit_predict(
        distances
    )
    return dict(zip(couriers["courier_id"], (clusters + 1).tolist(), strict=True))


def consistency_of(rows: pl.DataFrame) -> pl.DataFrame:
    """A courier's `error_s` indoors is `consistent` with that outdoors unless `statistic` passes `critical`."""
    error_s = col("error_s")
    samples = rows.group_by("courier_id").agg(inside=error_s.filter("indoors"), outside=error_s.filter(~col("indoors")))
    tests = []
    for courier, inside, outside in samples.sort("courier_id").iter_rows():
        if min(len(inside), len(outside)) >= _LEAST_ERRORS:
            cuts = np.array(inside + outside)
            statistic = np.abs(_cumulative(np.array(inside), cuts) - _cumulative(np.array(outside), cuts)).max()
            tests.append((courier, statistic, _CRITICAL_AT_5_PERCENT * np.sqrt(1 / len(inside) + 1 / len(outside))))
    table = pl.DataFrame(tests, {"courier_id": str, "statistic": float, "critical": float}, orient="row")
    return table.with_columns(consistent=col("statistic") < col("critical"))


def _cumulative(values: Floats, cuts: Floats) -> Floats:
    return np.sort(values).searchsorted(cuts, side="right") / len(values)
