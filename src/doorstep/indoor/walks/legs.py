"""Legs: noisy sightings of how long a walk takes, and the additive model that pools them.

A time is held as its *length*, log(seconds + 60). The log makes pace and delays proportional, and the minute leaves
room for a walk that seems to take less than no time, because its start was seen late.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from polars import col
from scipy.special import stdtrit

from doorstep.arrays import Floats
from doorstep.indoor.merchants import Directory, metres

SLACK_S = 60.0
STREET, FROM_GATE, FROM_MERCHANT = KINDS = range(3)
# Lengths scatter like Student's t with four degrees of freedom, whose mean absolute value is 1.
TAILS = 4
QUANTILES = stdtrit(TAILS, (np.arange(32) + 0.5) / 32)
_SHRINKAGE, _PACE_SCALE, _UNSHRUNK = 3.0, 0.7, 10.0


def length_of(seconds: Any) -> Any:
    return np.log(np.maximum(seconds + SLACK_S, 5))


def seconds_of(length: Any) -> Any:
    return np.exp(length) - SLACK_S


def legs_of(rows: pl.DataFrame, directory: Directory, gates: dict[str, Floats]) -> pl.DataFrame:
    """The pickups whose walk has a known start, with `row`, `kind`, `start` and the straight line's `apart_m`.

    On a street the start is the GPS arrival, and the walk from it is short.
    """
    kind = (
        pl.when(~col("indoors")).then(STREET).when(col("came_from").is_null()).then(FROM_GATE).otherwise(FROM_MERCHANT)
    )
    start = pl.when("indoors").then("set_off").otherwise("label")
    legs = rows.with_row_index("row").with_columns(kind=kind, start=start).drop_nulls("start")
    ends = legs.select("lat", "lon").to_numpy()
    starts = ends.copy()
    for i, (building, gate, came_from) in enumerate(legs.select("building_id", "gate", "came_from").iter_rows()):
        if came_from is not None:
            starts[i] = directory.by_id[came_from][1:3]
        elif building in gates:
            starts[i] = gates[building][gate]
    return legs.with_columns(apart_m=metres(starts, ends), outward=False)


class Fit(NamedTuple):
    lengths: Floats  # expected of each leg
    paces: dict[str, float]  # what each courier adds to a length
    outward: float  # what it adds that a leg was seen on the way out


class Effects:
    """Length as a sum of shrunken effects: kind and distance, start, merchant, the pair of them, and courier."""

    def __init__(self, legs: pl.DataFrame):
        from scipy import sparse

        kinds = legs["kind"].to_numpy()[:, None] == KINDS
        start = pl.struct("building_id", "came_from", pl.when(col("kind") == FROM_GATE).then("gate"))
        merchant = pl.struct("kind", pl.when("indoors").then("merchant_id"))
        pair = pl.struct(start.alias("start"), merchant.alias("end"))
        self._couriers, courier = np.unique(legs["courier_id"].to_numpy().astype(str), return_inverse=True)
        dense = [legs.select("outward").to_numpy(), kinds, kinds * (length_of(legs.select("apart_m").to_numpy()) - 5)]
        blocks = [sparse.csr_array(_UNSHRUNK * np.hstack(dense))]
        codes = [legs.select(key.rank("dense")).to_series().to_numpy() for key in (start, merchant, pair)]
        scales = [*[np.ones(len(legs))] * len(codes), _PACE_SCALE * legs["indoors"].to_numpy()]
        for code, scale in zip([*codes, courier], scales, strict=True):
            blocks.append(sparse.csr_array((scale, (np.arange(len(legs)), code))))
        self._design = sparse.hstack(blocks, format="csr")

    def fit(self, lengths: Floats, weights: Floats) -> Fit:
        from sklearn.linear_model import Ridge

        ridge = Ridge(_SHRINKAGE, solver="sparse_cg").fit(self._design, lengths, weights)
        paces = _PACE_SCALE * ridge.coef_[-len(self._couriers) :]
        by_courier = dict(zip(self._couriers.tolist(), paces.tolist(), strict=True))
        return Fit(ridge.predict(self._design), by_courier, _UNSHRUNK * ridge.coef_[0])
