"""Joining weather and postcodes to a history."""

import logging
from dataclasses import replace
from typing import Any

import polars as pl
from polars import col

from doorstep.errors import InputError
from doorstep.history.history import History
from doorstep.history.surroundings import geo
from doorstep.history.surroundings.postcodes import Postcodes, placed, read_postcodes
from doorstep.history.surroundings.weather import read_weather

log = logging.getLogger("doorstep")


def with_weather(history: History, source: Any) -> History:
    if isinstance(source, str) and source == "meteostat":
        source = geo.meteostat_weather(history.shipments, history.last_moment)
    weather = read_weather(source)
    first, last = history.shipments.select(pl.min("created_at").dt.date()).item(), history.last_moment.date()
    if not weather["date"].is_between(first, last).any():
        log.warning(f"The weather has no day from {first} to {last}, the period of the history.")
    return replace(history, weather=weather)


def placed_by(history: History, postcodes: Postcodes | None) -> History:
    if postcodes is None:
        return history
    shipments, events = (placed(table, postcodes) for table in (history.shipments, history.events))
    return replace(history, shipments=shipments, events=events, postcodes=postcodes)


def with_postcodes(history: History, source: Any) -> History:
    ends = [end for end in ("origin", "destination") if f"{end}_postcode" in history.shipments]
    if not ends:
        raise InputError("The history has no postcodes to place. Name them with --column destination_postcode=THEIRS.")
    if isinstance(source, str) and source == "geonames":
        source = geo.geonames_postcodes(history.shipments)
    history = placed_by(history, read_postcodes(source))
    for end in ends:
        if len(lost := history.shipments.filter(col(f"{end}_lat").is_null())[f"{end}_postcode"].drop_nulls()):
            log.warning(
                f'The postcode table lacks the {end} of {len(lost):,} shipments, such as "{lost[0]}". '
                "Their regions are learned from the prefixes."
            )
    return history
