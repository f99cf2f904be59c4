"""Daily weather as a table, for the whole network or by place."""

from pathlib import Path
from typing import Any

import polars as pl
from polars import col

from doorstep.errors import InputError
from doorstep.history.schema import NUMBER, TEXT, TIME
from doorstep.history.side_tables import read_table

WEATHER = ("temperature_c", "rain_mm", "snow_cm", "snow_on_ground_cm")
WEATHER_PLACE = {"place": TEXT, "lat": NUMBER, "lon": NUMBER}
# The headers of weatherstats.ca, whose units are ours.
_ALSO_CALLED = dict(zip(WEATHER, ("avg_temperature", "rain", "snow", "snow_on_ground"), strict=True))
# Beyond the records, a value is in another unit or is a code for "missing".
_RANGES = dict(zip(WEATHER, ((-90, 60), (0, 2000), (0, 300), (0, 1200)), strict=True))
_RANGES |= {"lat": (-90, 90), "lon": (-180, 180)}


def read_weather(source: Any) -> pl.DataFrame:
    """From a file or a frame: `date`, the columns of WEATHER_PLACE and those of WEATHER, null where not given."""
    name = str(source) if isinstance(source, str | Path) else "The weather"
    columns = {"date": TEXT, **WEATHER_PLACE, **dict.fromkeys([*WEATHER, *_ALSO_CALLED.values()], NUMBER)}
    table = read_table(source, columns, required=("date",))
    table = table.rename({theirs: ours for ours, theirs in _ALSO_CALLED.items() if ours not in table}, strict=False)
    if not set(WEATHER) & set(table.columns):
        raise InputError(f"{name} has none of the columns {', '.join(WEATHER)}. Rename those that you have.")
    # A day is local, so a time or an offset written after it must not move it.
    days = table.select(col("date").str.replace(r"^(\d{4}-\d\d-\d\d)[T ].*", "$1"))
    table = table.select(
        read_table(days, {"date": TIME}, timezone="UTC")["date"].dt.date(),
        *(
            col(column) if column in table else pl.lit(None, columns[column]).alias(column)
            for column in (*WEATHER_PLACE, *WEATHER)
        ),
    ).fill_nan(None)
    for column, (low, high) in _RANGES.items():
        for day, value in table.filter(~col(column).is_between(low, high)).select("date", column).head(1).rows():
            raise InputError(
                f"{name}, {day}: {column} is {value:g}, and lies between {low} and {high}. "
                "Convert it to that unit, or leave the cell empty if it is missing."
            )
    table = table.drop_nulls("date").unique(maintain_order=True)
    for day in table.filter(pl.struct("date", *WEATHER_PLACE).is_duplicated())["date"].head(1):
        raise InputError(
            f"{name} has several rows for {day}. Give one row a day, or tell them apart by place, or by lat and lon."
        )
    return table
