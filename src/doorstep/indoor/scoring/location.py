"""How well each method follows couriers through the mall.

A *leg* runs from a courier's true entry, or previous pickup, to the true pickup. All methods are asked every 10 s of
it, and a method that has nothing new repeats its last answer.
"""

from typing import Any

import polars as pl
from polars import col

from doorstep.indoor.live.playback import Playback, places_table
from doorstep.indoor.live.progress import NEAR_S
from doorstep.indoor.scoring import baselines
from doorstep.indoor.tracks import seconds

TICK_S = 10
_WAIT_BEGINS_S, _STILL_OUTSIDE_S = 60, 60


def ticks_of(legs: pl.DataFrame, nearest: pl.DataFrame) -> pl.DataFrame:
    """`shipment_id`, `courier_id`, `at`, `after_arrival_s` and the `true_id` of the nearest merchant."""
    steps = pl.int_ranges((col("set_off") // TICK_S + 1).cast(int), (col("picked_up") // TICK_S + 1).cast(int))
    ticks = legs.with_columns(at=steps).filter(col("at").list.len() > 0).explode("at")
    ticks = ticks.with_columns(col("at") * float(TICK_S)).sort("at", "shipment_id")
    ticks = ticks.select(
        "shipment_id", "courier_id", "at", pickup_id="merchant_id", after_arrival_s=col("at") - col("arrived")
    )
    return latest(ticks, nearest.rename({"merchant_id": "true_id"}), "courier_id")


def latest(rows: pl.DataFrame, changes: pl.DataFrame, by: str) -> pl.DataFrame:
    return rows.sort("at", maintain_order=True).join_asof(changes.sort("at"), on="at", by=by, check_sortedness=False)


def follow(playback: Playback, ticks: pl.DataFrame) -> pl.DataFrame:
    """The ticks, with the locator's `merchant_id` and `confidence`."""
    places = [
        playback.locator.place(courier, playback.until(at)) for courier, at in ticks["courier_id", "at"].iter_rows()
    ]
    answers = places_table([place for place in places if place]).select("merchant_id", "confidence")
    return ticks.filter(pl.Series([place is not None for place in places])).hstack(answers)


def score_locations(
    playback: Playback, legs: pl.DataFrame, trajectories: pl.DataFrame, truth: dict[str, pl.DataFrame]
) -> dict[str, Any]:
    nearest = truth["nearest"].select("courier_id", "merchant_id", at=seconds("since"))
    ticks = ticks_of(legs, nearest)
    outside = legs.filter(col("entered") == col("set_off")).select("courier_id", at=col("entered") - _STILL_OUTSIDE_S)
    asked = follow(playback, pl.concat([ticks, outside], how="diagonal").sort("at", maintain_order=True))
    followed, too_soon = asked.drop_nulls("shipment_id"), asked.filter(col("shipment_id").is_null())
    reported = baselines.by_position(_during(legs, trajectories), playback.locator.model.directory)
    reported["fingerprint"] = baselines.by_fingerprint(_during(legs, truth["scans"]), truth["survey"])
    answers = {"transloc": followed}
    answers |= {
        name: latest(ticks, rows.select("shipment_id", "at", "merchant_id"), "shipment_id")
        for name, rows in reported.items()
    }
    answers["pickup_only"] = ticks.with_columns(merchant_id="pickup_id")
    passes = nearest.drop_nulls().join(legs.rename({"merchant_id": "pickup_id"}), on="courier_id")
    passes = passes.filter(col("at").is_between(col("set_off") - 0.01, "arrived"))
    passes = passes.group_by("shipment_id", "merchant_id", "pickup_id").agg(col("at").min())
    scores = {name: _score(rows, passes, truth["walks"]) for name, rows in answers.items()}
    by_measure = {measure: {name: score[measure] for name, score in scores.items()} for measure in scores["transloc"]}
    return by_measure | {
        "placed_inside_too_soon": too_soon["merchant_id"].is_not_null().mean(),
        "confidence": _reliability(_with_walk(followed, truth["walks"])),
    }


def _score(answers: pl.DataFrame, passes: pl.DataFrame, walks: pl.DataFrame) -> dict[str, float | None]:
    """A merchant is passed when it becomes the nearest, and detected when it is first named."""
    first = (
        answers.drop_nulls("merchant_id")
        .group_by("shipment_id", "merchant_id")
        .agg(col("after_arrival_s").min(), named=col("at").min())
    )
    passes = passes.join(first, on=["shipment_id", "merchant_id"], how="left")
    error_s, on_the_way = (col("named") - col("at")).abs(), col("merchant_id") != col("pickup_id")
    by_pass = passes.select(
        location_error_s=error_s.mean(),
        detected=col("named").is_not_null().mean(),
        error_without_waits_s=error_s.filter(col("after_arrival_s") < _WAIT_BEGINS_S).mean(),
        detected_on_the_way=col("named").filter(on_the_way).is_not_null().mean(),
    )
    by_tick = _with_walk(answers, walks).select(
        walk_off_s=col("walk_s").mean(),
        walk_off_while_walking_s=col("walk_s").filter(col("after_arrival_s") < 0).mean(),
    )
    return by_pass.row(0, named=True) | by_tick.row(0, named=True)


def _with_walk(answers: pl.DataFrame, walks: pl.DataFrame) -> pl.DataFrame:
    """The ticks that have an answer, with the true walk from it to the right one."""
    return answers.join(walks, left_on=["merchant_id", "true_id"], right_on=["from_id", "to_id"])


def _reliability(answers: pl.DataFrame) -> list[dict[str, Any]]:
    bands = answers.group_by((col("confidence") * 4).floor().clip(0, 3).alias("band")).agg(
        stated=col("confidence").mean(), right=(col("walk_s") <= NEAR_S).mean(), answers=pl.len()
    )
    return bands.sort("band").drop("band").to_dicts()


def _during(legs: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    spans = legs.select("courier_id", "shipment_id", "picked_up", at="set_off")
    rows = rows.with_columns(at=seconds("recorded_at")).filter(col("at") >= spans["at"].min())
    return latest(rows, spans, "courier_id").filter(col("at") <= col("picked_up"))
