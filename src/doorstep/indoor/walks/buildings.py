"""Walking times between a building's gates and merchants, and each courier's pace."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from polars import col

from doorstep.arrays import Floats, Ints
from doorstep.indoor.merchants import Directory, Merchant, metres
from doorstep.indoor.tracks import WALKING_MPS
from doorstep.indoor.walks.completion import Sparse, complete
from doorstep.indoor.walks.graph import parents_from, path_to, steps_between
from doorstep.indoor.walks.legs import FROM_GATE, Effects, length_of, seconds_of


@dataclass(frozen=True)
class Building:
    """Its places are numbered: first the gates, then the merchants."""

    merchant_ids: list[str]
    points: Floats  # (places, 2) latitude and longitude
    walk_s: Floats  # (places, places) at the usual pace
    sightings: Floats  # (places, places) 0 where the time was filled in

    @property
    def gates(self) -> int:
        return len(self.points) - len(self.merchant_ids)

    def place_of(self, merchant: Merchant) -> int:
        """A new merchant stands in the place of the nearest known one."""
        if (place := self._places.get(merchant.merchant_id)) is not None:
            return place
        return self.gates + int(metres(self.points[self.gates :], (merchant.lat, merchant.lon)).argmin())

    def parents(self, source: int) -> Ints:
        if source not in self._graphs:
            self._graphs[source] = parents_from(source, self.walk_s[source], self._steps_s, self.gates)
        return self._graphs[source]

    def path(self, start: int, end: int) -> tuple[list[int], Floats]:
        """The places on the way, and the seconds to each. The way out is the way in, reversed."""
        source, other = (end, start) if end < self.gates else (start, end)
        places = path_to(other, self.parents(source))
        times_s = self.walk_s[source, places]
        return (places, times_s) if source == start else (places[::-1], times_s[-1] - times_s[::-1])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.merchant_ids, self.gates)}

    @cached_property
    def _steps_s(self) -> Floats:
        straight_s = metres(self.points[:, None], self.points) / WALKING_MPS
        return steps_between(self.walk_s, self.sightings, straight_s, self.gates)

    @cached_property
    def _graphs(self) -> dict[int, Ints]:
        return {}


@dataclass(frozen=True)
class Walks:
    buildings: dict[str, Building]
    paces: dict[str, float] = field(default_factory=dict)  # added to a length; a new courier adds nothing
    usual_length: float = 0.0
    spread: float = 0.25

    def at_pace(self, courier_id: str, walk_s: float) -> float:
        return max(float(seconds_of(length_of(walk_s) + self.paces.get(courier_id, 0))), 0) if walk_s else 0.0

    def lengths(self, legs: pl.DataFrame, directory: Directory) -> Floats:
        """The expected length of each leg. In a building that is new, it is that of any walk from a gate."""
        lengths = np.array([self.usual_length + self.paces.get(courier, 0) for courier in legs["courier_id"]])
        for name, (rows, starts, ends) in self.cells(legs, directory).items():
            lengths[rows] += length_of(self.buildings[name].walk_s[starts, ends]) - self.usual_length
        return lengths

    def cells(self, legs: pl.DataFrame, directory: Directory) -> dict[str, Ints]:
        """For each building, (3, legs): its rows of `legs`, and the places at which they start and end."""
        found: dict[str, list[tuple[int, int, int]]] = {name: [] for name in self.buildings}
        for row, (name, gate, came_from, merchant) in enumerate(
            legs["building_id", "gate", "came_from", "merchant_id"].rows()
        ):
            if building := self.buildings.get(name):
                start = gate if came_from is None else building.place_of(directory.by_id[came_from])
                found[name].append((row, start, building.place_of(directory.by_id[merchant])))
        return {name: np.array(cells, int).reshape(-1, 3).T for name, cells in found.items()}

    def table(self, courier_id: str = "") -> pl.DataFrame:
        """The completed matrices in long form, for one courier or the usual pace. Gates are `gate 1` and so on."""
        rows = []
        for name, building in self.buildings.items():
            names = [*(f"gate {gate + 1}" for gate in range(building.gates)), *building.merchant_ids]
            for start, end in np.ndindex(building.walk_s.shape):
                if end >= building.gates and start != end:
                    walk_s, via = (
                        self.at_pace(courier_id, building.walk_s.item(start, end)),
                        names[building.parents(start)[end]],
                    )
                    rows.append((name, names[start], names[end], walk_s, via, bool(building.sightings[start, end])))
        return pl.DataFrame(rows, ["building_id", "from", "to", "walk_s", "by_way_of", "observed"], orient="row")


def fit_walks(legs: pl.DataFrame, directory: Directory, gates: dict[str, Floats], seed: int) -> Walks:
    """From indoor legs with a `length` and a `weight`."""
    lengths, weights = legs["length"].to_numpy(), legs["weight"].to_numpy()
    expected, paces, _ = Effects(legs).fit(lengths, weights)
    lengths = lengths - np.array([paces[courier] for courier in legs["courier_id"]])
    empty = {}
    for name, footprint in directory.footprints.items():
        points = np.vstack([gates[name], footprint])
        merchant_ids = directory.table.filter(building_id=name)["merchant_id"].to_list()
        empty[name] = Building(merchant_ids, points, *np.zeros((2, len(points), len(points))))
    sparse = []
    for building, (rows, starts, ends) in zip(
        empty.values(), Walks(empty).cells(legs, directory).values(), strict=True
    ):
        sums, totals = np.zeros((2, *building.walk_s.shape))
        for cells in ((starts, ends), (ends, starts)):
            np.add.at(sums, cells, weights[rows] * lengths[rows])
            np.add.at(totals, cells, weights[rows])
        sparse.append(
            Sparse(building.gates, metres(building.points[:, None], building.points), sums / totals.clip(1e-9), totals)
        )
    buildings = {
        name: Building(building.merchant_ids, building.points, seconds_of(full).round(3), seen.weights)
        for (name, building), seen, full in zip(empty.items(), sparse, complete(sparse, seed), strict=True)
    }
    spread = np.average(np.abs(legs["length"].to_numpy() - expected), weights=weights)
    usual = legs.filter(col("kind") == FROM_GATE)["length"].to_numpy().mean()
    return Walks(buildings, paces, float(usual), max(float(spread), 0.05))
