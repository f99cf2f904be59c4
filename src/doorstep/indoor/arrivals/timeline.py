"""The default corrector, which weighs a report against the rest of its order's timeline.

A courier sets off, walks for about the usual time, waits, and taps "picked up". The arrival tap is on time, early, or
late. Expectation-maximisation learns the walks, the waits and each courier's habits together, with no labels: the
on-time taps give themselves away by piling up one walk after the entry.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from polars import col

from doorstep.arrays import Floats, Ints
from doorstep.indoor.arrivals.closing import Closing, Sightings
from doorstep.indoor.walks.legs import (
    FROM_GATE,
    KINDS,
    QUANTILES,
    SLACK_S,
    STREET,
    TAILS,
    Effects,
    length_of,
    seconds_of,
)
from doorstep.progress import track

_ROUNDS, _WALKS = 12, len(QUANTILES)
_ANY_WAIT_S, _ANY_TIME_S = np.append(0, 10 * 2 ** np.arange(0, 8.5, 0.5)), 1200
# The candidates that follow a usual walk from the start of the leg.
_AFTER_A_WALK = [*range(_WALKS), -2]
_ON_TIME, _EARLY, _LATE = range(3)
# Bins, in seconds, of the wait, of the lead of an early tap, and of the time from a late tap to the pickup.
_EDGES_S = {
    "wait": np.array([-300, -60, -15, 0, 10, 20, 40, 80, 160, 320, 640, 1280, 3600]),
    "lead": np.array([60, 120, 240, 480, 960, 1920, 3600]),
    "haste": np.array([-300, 0, 8, 16, 32, 64, 160, 480, 3600]),
}
_UNHEARD_OF = 1e-9
_HABIT_STRENGTH = 4.0
_WAY_OUT_WEIGHT = 0.5
# How often each kind of leg has a wrong start; the pickup before may have been tapped at the bike. These are not
# learned, because without labels a wrong start cannot be told from a long wait.
_MISLED = np.array([0.005, 0.015, 0.2])
# A report stands if it has at least this chance of being on time.
_BENEFIT_OF_THE_DOUBT = 0.25


class _Posterior(NamedTuple):
    walks_s: Floats  # (legs, candidates + 2); the last two are the tap itself, after a usual walk and not
    chances: Floats  # the same shape
    early: Floats  # (legs, candidates), the part of `chances` in which the tap was early
    late: Floats


@dataclass(frozen=True)
class Timeline:
    spreads: Floats  # of the length of each kind of leg
    street_length: float
    usual_habits: Floats  # the shares of taps that are on time, early and late
    habits: dict[str, list[float]]
    shares: dict[str, Floats]  # of each bin in `_EDGES_S`
    closing: Closing

    def arrivals_s(self, legs: pl.DataFrame, lengths: Floats) -> Floats:
        """The median arrival, given the expected length of each indoor leg."""
        walks_s, chances, *_ = self._posterior(legs, np.where(legs["kind"] == STREET, self.street_length, lengths))
        order = walks_s.argsort(axis=1)
        middle = (np.take_along_axis(chances, order, axis=1).cumsum(axis=1) < 0.5).sum(axis=1)
        rows = np.arange(len(legs))
        believed = chances[:, -2:].sum(axis=1) > _BENEFIT_OF_THE_DOUBT
        return legs["start"].to_numpy() + np.where(believed, walks_s[:, -1], walks_s[rows, order[rows, middle]])

    def _posterior(self, legs: pl.DataFrame, lengths: Floats) -> _Posterior:
        tap_s, pickup_s = _taps_s(legs)
        spreads, expected = self.spreads[legs["kind"].to_numpy(), None], lengths[:, None]
        couriers, courier = _couriers(legs)
        habits = np.array([self.habits.get(name, self.usual_habits) for name in couriers]).reshape(-1, 3)[
            courier, :, None
        ]
        misled = _MISLED[legs["kind"].to_numpy(), None]
        # Candidates are quantiles of the usual walk and, in case the start misleads, moments spread over the visit.
        earliest_s = legs.select(pl.coalesce(col("entered") - SLACK_S, "assigned") - col("start")).to_numpy()
        any_time_s = pickup_s - (_ANY_WAIT_S[1:] + _ANY_WAIT_S[:-1]) / 2
        walks_s = np.hstack([seconds_of(expected + spreads * QUANTILES), any_time_s])
        any_time = misled * (any_time_s > earliest_s) * np.diff(_ANY_WAIT_S) / _ANY_TIME_S
        prior = np.hstack([np.repeat((1 - misled) / _WALKS, _WALKS, axis=1), any_time])
        waited = prior * self._density("wait", pickup_s - walks_s)
        early = habits[:, _EARLY] * self._density("lead", walks_s - tap_s) * waited
        late = habits[:, _LATE] * self._density("haste", pickup_s - tap_s) * (walks_s < tap_s) * waited
        usual = 0.375 * (1 + ((length_of(tap_s) - expected) / spreads) ** 2 / TAILS) ** -2.5
        usual *= (1 - misled) * (tap_s > -SLACK_S) / (spreads * np.exp(length_of(tap_s)))
        tap_prior = np.hstack([usual, misled * (tap_s > earliest_s) / _ANY_TIME_S])
        on_time = habits[:, _ON_TIME] * tap_prior * self._density("wait", pickup_s - tap_s)
        walks_s, chances = np.hstack([walks_s, tap_s, tap_s]), np.hstack([early + late, on_time])
        scale = self.closing.likelihoods(Sightings.of(legs), walks_s)
        scale /= (scale * chances).sum(axis=1, keepdims=True)
        return _Posterior(walks_s, chances * scale, early * scale[:, :-2], late * scale[:, :-2])

    def _density(self, name: str, seconds: Floats) -> Floats:
        edges = _EDGES_S[name]
        return (np.pad(self.shares[name] / np.diff(edges), 1) + _UNHEARD_OF)[edges.searchsorted(seconds)]

    def _updated(self, legs: pl.DataFrame, posterior: _Posterior) -> "Timeline":
        tap_s, pickup_s = _taps_s(legs)
        walks_s, chances, early, late = posterior
        seen = {
            "wait": (pickup_s - walks_s, chances),
            "lead": (walks_s[:, :-2] - tap_s, early),
            "haste": (pickup_s - tap_s, late.sum(axis=1)),
        }
        shares = {}
        for name, (seconds, weights) in seen.items():
            edges = _EDGES_S[name]
            counts = np.bincount(edges.searchsorted(seconds.ravel()), weights.ravel(), len(edges) + 1)[1:-1] + 0.5
            shares[name] = counts / counts.sum()
        modes = np.column_stack([chances[:, -2:].sum(axis=1), early.sum(axis=1), late.sum(axis=1)])
        usual = (modes.sum(axis=0) + 0.5) / (len(modes) + 1.5)
        couriers, courier = _couriers(legs)
        counts = np.column_stack([np.bincount(courier, mode) for mode in modes.T]) + _HABIT_STRENGTH * usual
        habits = dict(zip(couriers, (counts / counts.sum(axis=1, keepdims=True)).tolist(), strict=True))
        closing = Closing.fit(Sightings.of(legs), walks_s, chances)
        return replace(self, usual_habits=usual, habits=habits, shares=shares, closing=closing)


def fit_timeline(legs: pl.DataFrame, ways_out: pl.DataFrame) -> tuple[Timeline, pl.DataFrame]:
    """The timeline, and the legs with the `length` and `weight` of what each showed about its walk.

    `ways_out` are legs from a gate whose `length` was seen in reverse, from the pickup to the exit.
    """
    count, kind = len(legs), legs["kind"].to_numpy()
    both = pl.concat([legs, ways_out.drop("length").with_columns(outward=True)])
    effects, outward = Effects(both), ways_out["length"].to_numpy()
    tap_s, pickup_s = _taps_s(legs)
    guesses = length_of(np.where(kind == STREET, 0, np.minimum(tap_s, pickup_s).clip(0, 300)[:, 0]))
    expected = effects.fit(np.append(guesses, outward), np.where(both["outward"], _WAY_OUT_WEIGHT, 0.05)).lengths
    # Until the taps have spoken, the way in is taken to be as long as the way out.
    if len(ways_out) and (kind == FROM_GATE).any():
        expected[:count] += (kind != STREET) * (np.median(outward) - np.median(expected[:count][kind == FROM_GATE]))
    timeline = _first_guess()
    for _ in track(range(_ROUNDS), "Learning walks and habits"):
        posterior = timeline._posterior(legs, expected[:count])
        misses = length_of(posterior.walks_s[:, _AFTER_A_WALK]) - expected[:count, None]
        chances = posterior.chances[:, _AFTER_A_WALK]
        walked = np.bincount(kind, chances.sum(axis=1), len(KINDS)) + 1
        spreads = ((np.bincount(kind, (chances * np.abs(misses)).sum(axis=1), len(KINDS)) + 0.2) / walked).clip(0.05)
        timeline = replace(timeline._updated(legs, posterior), spreads=spreads)
        steps, weights = _evidence(misses / spreads[kind, None], chances)
        outward_steps = (outward - expected[count:]).clip(-1.5 * spreads[FROM_GATE], 1.5 * spreads[FROM_GATE])
        lengths = expected + np.append(steps * spreads[kind], outward_steps)
        weights = np.append(weights, np.full(len(outward), _WAY_OUT_WEIGHT))
        expected, _, outward_length = effects.fit(lengths, weights)
    street = expected[:count][kind == STREET]
    lengths[count:] -= outward_length
    timeline = replace(timeline, street_length=float(street.mean()) if len(street) else timeline.street_length)
    return timeline, both.with_columns(length=lengths, weight=weights)


def _evidence(misses: Floats, chances: Floats) -> tuple[Floats, Floats]:
    """How far from the expected each walk was, in spreads, and how much the taps narrowed it down, from 0 to 1.

    Dividing the first by the second undoes the pull of the prior, which would otherwise take many rounds to fade.
    """
    misses, trust = misses.clip(-2.5, 2.5), chances.sum(axis=1) + _UNHEARD_OF
    chances = chances / trust[:, None]
    mean = (chances * misses).sum(axis=1)
    variance = (chances * misses**2).sum(axis=1) - mean**2
    weights = (1 - variance / QUANTILES.clip(-2.5, 2.5).var()).clip(0.2, 1)
    return mean / weights, trust * weights


def _first_guess() -> Timeline:
    masses = {name: np.where(edges[:-1] < 0, 0.02, 1.0) for name, edges in _EDGES_S.items()}
    shares = {name: mass / mass.sum() for name, mass in masses.items()}
    return Timeline(np.full(len(KINDS), 0.2), float(length_of(0)), np.array([0.5, 0.35, 0.15]), {}, shares, Closing())


def _taps_s(legs: pl.DataFrame) -> tuple[Floats, Floats]:
    """The arrival and pickup taps as columns, from the start of the leg."""
    taps_s = legs.select(col("reported", "picked_up") - col("start")).to_numpy()
    return taps_s[:, :1], taps_s[:, 1:]


def _couriers(legs: pl.DataFrame) -> tuple[list[str], Ints]:
    return legs["courier_id"].unique().sort().to_list(), legs["courier_id"].rank("dense").to_numpy() - 1
