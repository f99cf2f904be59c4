"""A quote that names no carrier or service is for any that the shipment may get, each as often as it is used."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from doorstep.features.encoding import Row
from doorstep.features.offers import CHOICE, COUNTRIES, Offer, choices_for
from doorstep.features.rows import Rows
from doorstep.forecast import Forecast

MOST_MIXED, _MOST_REMEMBERED = 12, 10_000
Quoting = Callable[[Sequence[Row], Sequence[Sequence[Row]], Sequence[float]], tuple[Forecast, Rows]]


class Mixer:
    def __init__(self, offers: Sequence[Offer]) -> None:
        self._offers, self._known = offers, dict[tuple[str | None, ...], list[tuple[Offer, float]]]()

    def quotes(
        self, quote: Quoting, shipments: Sequence[Row], scans: Sequence[Sequence[Row]], as_of: Sequence[float]
    ) -> tuple[Forecast, Rows]:
        """`quote` answers shipments as they are. A mixed forecast is described by its most used choice."""
        if not self._offers:
            return quote(shipments, scans, as_of)
        filled, parts, owners, uses = list(shipments), [], [], []
        for index, shipment in enumerate(shipments):
            choices = [] if all(name in shipment for name in CHOICE) else self._choices(shipment)
            if len(choices) == 1:
                filled[index] = {**shipment, **choices[0][0]}
                continue
            for choice, count in choices:
                parts.append({**shipment, **choice})
                owners.append(index)
                uses.append(count)
        if not parts:
            return quote(filled, scans, as_of)
        whole, order = len(filled), [*range(len(filled)), *owners]
        forecast, rows = quote(filled + parts, [scans[k] for k in order], [as_of[k] for k in order])
        if len(forecast.curves.hours) > 1:
            # Knots that were placed for one row's own distribution cannot hold a mixture.
            return forecast[:whole], rows.take(slice(whole))
        mixed, firsts = np.unique(owners, return_index=True)
        described = np.arange(whole)
        described[mixed] = whole + firsts
        curves = forecast.mixed(np.array(owners), np.array(uses))
        ids, questions = forecast.shipment_ids[:whole], forecast.questions[:whole]
        return replace(forecast, shipment_ids=ids, questions=questions, curves=curves), rows.take(described)

    def _choices(self, shipment: Row) -> list[tuple[Offer, float]]:
        key = tuple(map(shipment.get, (*CHOICE, *COUNTRIES)))
        if (choices := self._known.get(key)) is None:
            choices = choices_for(shipment, self._offers)[:MOST_MIXED]
            if len(self._known) < _MOST_REMEMBERED:
                self._known[key] = choices
        return choices
