"""What the trajectories show of each pickup: the arrival on a street, or the entry, gate and exit of a building."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from polars import col

from doorstep.arrays import Floats, Ints
from doorstep.errors import InputError
from doorstep.indoor.arrivals.closing import sight
from doorstep.indoor.doors.entries import ENTRY_COST, EXIT_COST, Approach, Detector, fit_detector
from doorstep.indoor.doors.gates import entry_fix, find_gates, through_gate
from doorstep.indoor.doors.windows import likeliest_states, stays, windows_of
from doorstep.indoor.merchants import Directory, metres
from doorstep.indoor.tracks import AT, POINT, Tracks, turning_point_s
from doorstep.progress import track

SHORT_VISIT_S = 30
_LONGEST_APPROACH_S, LONGEST_WAY_OUT_S = 7200, 900
# A pickup may be tapped a little before the entry is seen, or back at the bike.
_TAPPED_BEFORE_S, _TAPPED_AFTER_S = 30, 180
_TEACHING_TRIPS = 1200
_FAR_M = 200


@dataclass(frozen=True)
class Doors:
    detector: Detector
    gates: dict[str, Floats]  # (gates, 2) for each building


@dataclass(frozen=True)
class _Trip:
    rows: Ints
    building_id: str
    approach: Approach


def learn_doors(
    pickups: pl.DataFrame, tracks: Tracks, directory: Directory, labels: pl.DataFrame | None, seed: int
) -> Doors:
    trips = _trips(pickups, tracks, directory)
    if not trips:
        raise InputError(
            "No pickup is at a merchant with a building_id and has a trajectory. Check that merchant_id matches the "
            "history's origin_id, and that the trajectories cover the same couriers and days, in the same time zone."
        )
    labelled = set() if labels is None else set(labels["courier_id"])
    shuffled = [trips[i].approach for i in np.random.default_rng(seed).permutation(len(trips))]
    teaching = sorted(shuffled, key=lambda approach: approach.courier_id not in labelled)
    teaching = teaching[: max(_TEACHING_TRIPS, sum(approach.courier_id in labelled for approach in teaching))]
    detector = fit_detector(teaching, _kerbside(pickups, tracks), labels, seed)
    points: dict[str, list[Floats]] = {building: [] for building in directory.footprints}
    for trip, found in zip(trips, _stays(trips, detector), strict=True):
        for entered_s in np.unique(found[np.isfinite(found[:, 0]), 0]):
            points[trip.building_id].append(entry_fix(trip.approach.fixes, entered_s)[POINT])
    return Doors(detector, {name: find_gates(np.array(points[name]), directory.footprints[name]) for name in points})


def observe(pickups: pl.DataFrame, tracks: Tracks, directory: Directory, doors: Doors) -> pl.DataFrame:
    """Add what can be seen of each pickup; null where it cannot.

    `label` is the true arrival, from GPS on a street or from a short visit. `entered`, `left` and `gate` describe the
    stay in a building. The walk to the merchant began at `set_off`, from the merchant `came_from` or else from the
    gate, and `leaves` marks the last pickup of a stay. `distance_m` is from the merchant at the reported arrival.
    `seen_s` and `seen_band` list the fixes between entry and pickup.
    """
    entered, left, gate, label = np.full((4, len(pickups)), np.nan)
    trips = _trips(pickups, tracks, directory)
    for trip, found in zip(trips, _stays(trips, doors.detector), strict=True):
        footprint = directory.footprints[trip.building_id]
        gates = doors.gates.get(trip.building_id)
        for row, (entered_s, left_s) in zip(trip.rows, found, strict=True):
            if np.isfinite(entered_s):
                gate[row], entered[row], left[row] = 0, entered_s, left_s if np.isfinite(left_s) else np.nan
                if gates is not None:
                    gate[row], entered[row] = through_gate(
                        entry_fix(trip.approach.fixes, entered_s), entered_s, gates, footprint
                    )
                if left_s - entered_s < SHORT_VISIT_S:
                    label[row] = (entered_s + left_s) / 2
    seen_at = np.full((len(pickups), 2), np.nan)
    sighted: list[tuple[list[float], list[int]]] = [([], [])] * len(pickups)
    columns = pickups.select("courier_id", "assigned", "reported", "picked_up", "lat", "lon", "building_id")
    for row, (courier, assigned, reported, picked_up, lat, lon, building) in enumerate(columns.iter_rows()):
        if len(recent := tracks.between(courier, reported - 120, reported)):
            seen_at[row] = recent[-1, POINT]
        if building is None and lat is not None:
            label[row] = turning_point_s(_approaching(tracks, courier, assigned, picked_up), lat, lon)
        elif not np.isnan(entered[row]):
            times_s, bands = sight(tracks.between(courier, entered[row], picked_up), lat, lon)
            sighted[row] = (times_s.tolist(), bands.tolist())
    sightings = pl.DataFrame(sighted, {"seen_s": pl.List(pl.Float64), "seen_band": pl.List(pl.Int64)}, orient="row")
    pickups = pickups.hstack(sightings)
    distance_m = metres(seen_at, pickups.select("lat", "lon").to_numpy())
    seen = pl.DataFrame({"entered": entered, "left": left, "gate": gate, "label": label, "distance_m": distance_m})
    return _legs(pickups.hstack(seen.fill_nan(None)).with_columns(col("gate").cast(pl.Int64)))


def check_clocks(pickups: pl.DataFrame, tracks: Tracks) -> None:
    """Trajectories in the wrong time zone would put couriers far from their pickups, and all results quietly wrong."""
    sample = pickups.drop_nulls("lat").gather_every(len(pickups) // 300 + 1)
    apart_m = [
        metres(fixes[:, POINT], (lat, lon)).min()
        for courier, picked_up, lat, lon in sample["courier_id", "picked_up", "lat", "lon"].iter_rows()
        if len(fixes := tracks.between(courier, picked_up - 120, picked_up + 120))
    ]
    if len(apart_m) >= 10 and np.median(apart_m) > _FAR_M:
        raise InputError(
            f"At the moment of a pickup, the trajectories typically put the courier {np.median(apart_m):,.0f} m from "
            "the merchant. Check that they share the history's time zone and the merchants' coordinate system."
        )


def _legs(rows: pl.DataFrame) -> pl.DataFrame:
    """Orders collected together at one counter share the walk to it."""
    stay, stop = pl.struct("courier_id", "entered").rle_id(), pl.struct("courier_id", "entered", "merchant_id").rle_id()
    rows = rows.with_columns(stay=stay, stop=stop, indoors=col("building_id").is_not_null())
    follows = (col("stay") == col("stay").shift()) & col("entered").is_not_null()
    rows = rows.with_columns(
        came_from=pl.when(follows).then(col("merchant_id").shift()),
        set_off=pl.when(follows).then(col("picked_up").shift()).otherwise("entered"),
        leaves=col("stay").ne_missing(col("stay").shift(-1)) & col("left").is_not_null(),
    )
    return rows.with_columns(col("came_from", "set_off").first().over("stop")).drop("stay", "stop")


def _trips(pickups: pl.DataFrame, tracks: Tracks, directory: Directory) -> list[_Trip]:
    """A courier's orders in one building belong to one trip as long as their spans overlap."""
    rows = pickups.with_row_index().drop_nulls("building_id").sort("courier_id", "building_id", "picked_up")
    rows = rows.with_columns(
        start=pl.max_horizontal("assigned", col("picked_up") - _LONGEST_APPROACH_S) - LONGEST_WAY_OUT_S,
        end=col("picked_up") + LONGEST_WAY_OUT_S,
    )
    overlaps = (col("start") <= col("end").shift()).over("courier_id", "building_id").fill_null(False)
    spans = rows.group_by((~overlaps).cum_sum().alias("trip"), maintain_order=True).agg(
        "index", "picked_up", col("courier_id", "building_id").first(), col("start").min(), col("end").max()
    )
    trips = []
    for _, index, taps, courier, building, start, end in track(spans.rows(), "Reading trajectories"):
        if len(fixes := tracks.between(courier, start, end)):
            approach = Approach(courier, fixes, windows_of(fixes, directory.footprints[building]), np.array(taps))
            trips.append(_Trip(np.array(index), building, approach))
    return trips


def _stays(trips: list[_Trip], detector: Detector) -> list[Floats]:
    """For each trip, the entry and exit round each of its pickups, (pickups, 2); NaN where there is none."""
    found = []
    for trip, log_odds in zip(trips, detector.log_odds_along([trip.approach for trip in trips]), strict=True):
        taps = trip.approach.picked_up_s
        spans = np.full((len(taps), 2), np.nan)
        # The courier did go in, so where no stay is plain a faint one will do: that is how short visits are found.
        for costs in ((ENTRY_COST, EXIT_COST), (0.0, 0.0)):
            for entered_s, left_s in stays(trip.approach.windows.middles_s, likeliest_states(log_odds, *costs))[::-1]:
                fits = (taps > entered_s - _TAPPED_BEFORE_S) & (
                    taps < min(left_s, trip.approach.fixes[-1, AT] + 1800) + _TAPPED_AFTER_S
                )
                spans[fits & np.isnan(spans[:, 0])] = entered_s, left_s
            if not np.isnan(spans).any():
                break
        found.append(spans)
    return found


def _approaching(tracks: Tracks, courier_id: str, assigned_s: float, picked_up_s: float) -> Floats:
    return tracks.between(courier_id, max(assigned_s, picked_up_s - _LONGEST_APPROACH_S) - 60, picked_up_s + 20)


def _kerbside(pickups: pl.DataFrame, tracks: Tracks) -> Floats:
    """Windows in which a courier pulls up and walks over to a street-side merchant."""
    streets = pickups.filter(col("building_id").is_null()).drop_nulls("lat").head(_TEACHING_TRIPS)
    features = [windows_of(np.empty((0, 5)), np.zeros((1, 2))).features]
    for courier, assigned, picked_up, lat, lon in streets["courier_id", "assigned", "picked_up", "lat", "lon"].rows():
        fixes = _approaching(tracks, courier, assigned, picked_up)
        windows = windows_of(fixes, np.array([[lat, lon]]))
        features.append(windows.features[np.abs(windows.middles_s - turning_point_s(fixes, lat, lon)) < 40])
    return np.vstack(features)
