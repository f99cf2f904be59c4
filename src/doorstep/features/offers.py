"""The carriers and services that a network has lately used, for a quote that leaves them open."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from polars import col

CHOICE, COUNTRIES = ("carrier", "service"), ("origin_country", "destination_country")
# Those of CHOICE and COUNTRIES that some shipments had, and their `uses`, which fade with age.
Offer = dict[str, Any]
_HALF_LIFE_DAYS, _MOST_KEPT, _FEWEST_USES = 45, 2000, 0.5


def offers_in(shipments: pl.DataFrame, labels: Mapping[str, list[str]]) -> list[Offer]:
    """The most used first."""
    names = [name for name in (*CHOICE, *COUNTRIES) if name in shipments.columns]
    if not any(labels[name] for name in CHOICE if name in names):
        return []
    age_days = (col("created_at").max() - col("created_at")).dt.total_days()
    rows = shipments.lazy().select(*names, uses=0.5 ** (age_days / _HALF_LIFE_DAYS))
    rows = rows.filter(*(col(name).is_in(labels[name]).fill_null(True) for name in names if name in CHOICE))
    offers = rows.group_by(names).agg(col("uses").sum().round(3)).filter(col("uses") >= _FEWEST_USES)
    kept = offers.sort(-col("uses"), *names).head(_MOST_KEPT).collect().to_dicts()
    return [{name: value for name, value in row.items() if value is not None} for row in kept]


def choices_for(shipment: Mapping[str, Any], offers: Sequence[Offer]) -> list[tuple[Offer, float]]:
    """The pairs of carrier and service that fit a shipment, and their uses between its countries, the most first."""
    for names in ((*CHOICE, *COUNTRIES), CHOICE):
        given, uses = {name: shipment[name] for name in names if name in shipment}.items(), Counter[Any]()
        for offer in (offer for offer in offers if given <= offer.items()):
            uses[tuple((name, offer[name]) for name in CHOICE if name in offer)] += offer["uses"]
        if uses:
            return [(dict(choice), count) for choice, count in uses.most_common()]
    return []
