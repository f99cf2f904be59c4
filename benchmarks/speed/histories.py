"""Start-up, the simulators, and reading exports."""

from datetime import datetime
from pathlib import Path

import polars as pl
from polars import col

import doorstep
from doorstep import simulate
from doorstep.simulate.mall import simulate_mall
from speed.inputs import Inputs
from speed.measuring import COMMAND, PYTHON, Peer, Timing, call, command, python

ZONE = "Europe/Berlin"
SCANS = ("Label created", "Picked up", "Arrived", "Departed", "Arrived", "Departed", "Out For Delivery", "Delivered")
LAYOUTS = {"ISO": "%F %T", "UTC": "%FT%TZ", "day-first": "%d/%m/%Y %H:%M:%S"}
READ_CSV = "import sys, polars; tables = [polars.read_csv(path, try_parse_dates=True) for path in sys.argv[1:]]"


def start_up(inputs: Inputs):
    def best(run, *arguments):
        return min(run(*arguments) for _ in range(5))

    peer = Peer("importing Typer", best(python, "-c", "import typer").seconds)
    yield Timing("`--help`", COMMAND, 0, "", best(command, "--help"), peer, most_s=0.3)
    yield Timing("`models`", COMMAND, 0, "", command("models"))


def simulating(inputs: Inputs):
    simulators = {
        "network": (simulate.network, "shipments", 100_000),
        "last-mile": (simulate.last_mile, "shipments", 325_000),
        "mall": (simulate_mall, "orders", 4000),
    }
    for run, option, _ in simulators.values():
        run(**{option: 100})
    for sizes in zip(*(inputs.sizes(large) for *_, large in simulators.values()), strict=True):
        for (name, (run, option, _)), size in zip(simulators.items(), sizes, strict=True):
            job = f"simulate {name}"
            yield Timing(job, PYTHON, size, option, call(run, seed=inputs.seed, **{option: size}))
            options = f"--{option}", size, "--seed", inputs.seed, "--out", inputs.scratch()
            yield Timing(job, COMMAND, size, option, command("simulate", name, *options))


def importing(inputs: Inputs):
    doorstep.read(inputs.made(export, 1000, "ISO"), timezone=ZONE)
    for events in inputs.sizes(1_000_000):
        out = inputs.scratch()
        for layout in LAYOUTS:
            files = sorted(inputs.made(export, events, layout).glob("*.csv"))
            peer = Peer("`polars.read_csv`", python("-c", READ_CSV, *files).seconds)
            cost = command("import", *files, "--timezone", ZONE, "--out", out)
            yield Timing(f"import CSV, {layout} times", COMMAND, events, "events", cost, peer)
        files = sorted(inputs.made(export, events, "ISO").glob("*.csv"))
        cost = call(doorstep.read, *files, timezone=ZONE)
        peer = Peer("`polars.read_csv`", sum(call(pl.read_csv, file, try_parse_dates=True).seconds for file in files))
        yield Timing("read CSV, ISO times", PYTHON, events, "events", cost, peer)
        peer = Peer("`polars.read_parquet`", sum(call(pl.read_parquet, file).seconds for file in out.glob("*.parquet")))
        yield Timing("read Parquet", PYTHON, events, "events", call(doorstep.read, out), peer)


def other_formats(inputs: Inputs):
    for events in inputs.sizes(100_000):
        for job, suffix, read in (("JSON Lines", "jsonl", pl.read_ndjson), ("xlsx", "xlsx", pl.read_excel)):
            files = sorted(inputs.made(documents, events).glob(f"*.{suffix}"))
            cost = call(doorstep.read, *files, timezone=ZONE)
            peer = Peer(f"`polars.{read.__name__}`", sum(call(read, file).seconds for file in files))
            yield Timing(f"read {job}", PYTHON, events, "events", cost, peer)


def export(folder: Path, seed: int, events: int, layout: str) -> None:
    for name, table in _tables(seed, events).items():
        table.sink_csv(folder / f"{name}.csv", datetime_format=LAYOUTS[layout])


def documents(folder: Path, seed: int, events: int) -> None:
    for name, table in _tables(seed, events).items():
        table.sink_ndjson(folder / f"{name}.jsonl")
        table.collect().write_excel(folder / f"{name}.xlsx")


def _tables(seed: int, events: int) -> dict[str, pl.LazyFrame]:
    """A year of parcels in Berlin's clock time, with carriers' wording and one scan in a hundred sent twice."""
    number, step = col("number"), col("step")
    shipments = pl.LazyFrame().select(number=pl.int_range(events // len(SCANS)))
    shipments = shipments.with_columns(
        shipment_id=pl.format("1Z{}", (number.hash(seed) % 10**16).cast(pl.String).str.zfill(16)),
        created_at=datetime(2025, 1, 1) + pl.duration(seconds=number * 365 * 86_400 // pl.len()),
        carrier=pl.format("carrier {}", number % 5),
        destination_postcode=(number.hash(seed + 1) % 99_999).cast(pl.String).str.zfill(5),
        weight_kg=(number.hash(seed + 2) % 2000) / 100,
    )
    scans = shipments.join(pl.LazyFrame({"status": SCANS}).with_row_index("step"), how="cross").select(
        "shipment_id",
        occurred_at=col("created_at") + pl.duration(seconds=(step + 1) * (10_000 + number.hash(seed + 3) % 30_000)),
        status="status",
        location_id=pl.format("HUB-{}", (number + step).hash(seed + 4) % 400),
    )
    scans = pl.concat([scans, scans.gather_every(101)]).sort("occurred_at")
    return {"shipments": shipments.drop("number"), "events": scans}
