"""What a team would build instead: seven LightGBM quantile models of 150 trees, on plain features of each scan."""

from pathlib import Path

import numpy as np
import polars as pl
from polars import col

LEVELS, TREES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95), 150
NAME = "LightGBM"


def features(history) -> np.ndarray:
    """A row for each event."""
    return _matrix(history.events.join(history.shipments, on="shipment_id"))


def train(history) -> dict:
    import lightgbm

    arrivals = history.outcomes().filter("arrived").select("shipment_id", "ended_at")
    rows = history.events.join(history.shipments, on="shipment_id").join(arrivals, on="shipment_id")
    rows = rows.filter(col("occurred_at") < col("ended_at"))
    data = lightgbm.Dataset(_matrix(rows), (rows["ended_at"] - rows["occurred_at"]).dt.total_minutes().to_numpy() / 60)
    settings = {"objective": "quantile", "learning_rate": 0.08, "num_leaves": 31, "verbose": -1}
    return {f"p{level * 100:02.0f}": lightgbm.train(settings | {"alpha": level}, data, TREES) for level in LEVELS}


def load(folder: Path) -> dict:
    import lightgbm

    return {file.stem: lightgbm.Booster(model_file=file) for file in sorted(folder.glob("p*.txt"))}


def answer(boosters: dict, matrix: np.ndarray, **options) -> dict:
    return {name: booster.predict(matrix, **options) for name, booster in boosters.items()}


def _matrix(rows: pl.DataFrame) -> np.ndarray:
    scanned = col("occurred_at")
    return rows.select(
        *(col(name).hash() % 50 for name in ("carrier", "service", "origin_id", "status")),
        pl.selectors.numeric().fill_null(0),
        weekday=scanned.dt.weekday(),
        hour=scanned.dt.hour(),
        elapsed=(scanned - col("created_at")).dt.total_minutes(),
        promise_left=(col("promised_at") - scanned).dt.total_minutes(),
    ).to_numpy(order="c")
