"""A backtest as a summary for the terminal and as a page. A new section is one function, listed here."""

from collections.abc import Callable, Sequence

from doorstep.evaluation.pages import (
    breakdowns,
    calibration,
    journey,
    promises,
    representation,
    trips,
    verdict,
    worst_lanes,
)
from doorstep.evaluation.pages.figures import scope
from doorstep.evaluation.result import Backtest
from doorstep.reporting import Page, Section

# A section that has nothing to say about a history returns None.
Part = Callable[[Backtest], Section | None]

SUMMARY: Sequence[Part] = (
    verdict.verdict,
    verdict.scoreboard,
    breakdowns.stage_tables,
    promises.promise_length,
    promises.late_alerts,
    trips.trip_scores,
)
REPORT: Sequence[Part] = (
    verdict.verdict,
    verdict.scoreboard,
    promises.promise_length,
    promises.late_alerts,
    calibration.calibration,
    breakdowns.by_stage,
    breakdowns.by_carrier,
    breakdowns.by_week,
    worst_lanes.worst_lanes,
    trips.trip_scores,
    trips.trip_errors,
    representation.representation,
    journey.sample_shipments,
    verdict.method,
)


def page(result: Backtest, parts: Sequence[Part], *, title: str = "") -> Page:
    subtitle = f"{scope(result.questions)}, in {len(result.folds)} fold{'s' * (len(result.folds) > 1)}."
    return Page(
        title or f"Backtest of {result.names[0]}", subtitle, [found for part in parts if (found := part(result))]
    )
