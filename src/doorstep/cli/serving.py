"""`serve` and `export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from doorstep.cli.options import AlertBelow
from doorstep.errors import InputError

if TYPE_CHECKING:
    from doorstep.service.clock import Clock
    from doorstep.service.tracker import Tracker
    from doorstep.service.upkeep import Chore

DATABASE = "doorstep.db"
Database = Annotated[
    str, typer.Option(metavar="URL", envvar="DOORSTEP_DATABASE", help="A SQLite file, or a postgresql:// URL.")
]
Port = Annotated[int, typer.Option(metavar="N", help="Where to serve; 0 takes any free port.")]
Now = Annotated[str | None, typer.Option(metavar="TIME", help="Start the clock here, to replay the past.")]
LiveModel = Annotated[
    Path | None,
    typer.Argument(metavar="MODEL", help="A folder that 'train' wrote. Default: the database's live model."),
]
RetentionDays = Annotated[
    float | None, typer.Option(metavar="DAYS", help="Delete shipments so long after they end. Default: never.")
]


def serve(
    model: LiveModel = None,
    database: Database = DATABASE,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs DOORSTEP_API_KEY.")
    ] = "127.0.0.1",
    port: Port = 8000,
    history: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Store this history first; 'import' writes one.")
    ] = None,
    retention_days: RetentionDays = None,
    alert_below: AlertBelow = 0.5,
    now: Now = None,
    max_requests: Annotated[int, typer.Option(metavar="N", min=1, help="Answer 503 beyond so many at once.")] = 512,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log every request.")] = False,
    indoor: Annotated[Path | None, typer.Option(metavar="MODEL", help="Also locate couriers; see 'indoor'.")] = None,
) -> None:
    """Serve quotes, live tracking and the operations view."""
    from doorstep.service import app
    from doorstep.service.api.access import Keys
    from doorstep.service.webhooks.settings import Webhooks

    keys, webhooks = Keys.from_environment(), Webhooks.from_environment()
    with app.listen(host, port, keys) as listener:
        tracker, chores = open_tracker(
            model, database, retention_days=retention_days, alert_below=alert_below, now=now, history=history
        )
        service = app.create_app(
            tracker,
            keys,
            chores=chores,
            most_requests=max_requests,
            access_log=access_log,
            indoor_model=indoor,
            webhooks=webhooks,
        )
        print(f"Serving on {app.address_of(listener)}", flush=True)
        app.run(service, listener)


def open_tracker(
    model: Path | None,
    database: str,
    *,
    retention_days: float | None,
    alert_below: float,
    now: str | None,
    history: Path | None = None,
) -> "tuple[Tracker, list[Chore]]":
    """How every process that writes to the store starts: warm, up to date, and with the chores that it should run."""
    from doorstep.history import read
    from doorstep.models.bundle import load
    from doorstep.promise.alerts import checked_threshold
    from doorstep.service.store import Store, versions
    from doorstep.service.tracker import Tracker
    from doorstep.service.upkeep import chores_of

    if retention_days is not None and not retention_days >= 1:
        raise InputError(f"--retention-days is 1 or more, not {retention_days}. Leave it out to keep everything.")
    checked_threshold(alert_below)
    given = load(model) if model else None
    store = Store(database, create=given is not None)
    version = versions.start_with(store, given) if given else None
    if version is None:
        version = versions.live(store)
        if given:
            print(
                f"Using version {version}, which 'doorstep {version.chosen_by}' made live, and not {model}. "
                f"To change that: doorstep deploy {model}",
                file=sys.stderr,
            )
    loaded = versions.load(store, version)
    clock = clock_at(now, loaded.survey.timezone)
    tracker = Tracker(store, loaded, version=version.number, clock=clock, alert_below=alert_below)
    if history and (rejected := tracker.preload(read(history, timezone=loaded.survey.timezone))):
        print(f"{len(rejected):,} rows of {history} were not stored. {rejected[0].note}", file=sys.stderr)
    tracker.catch_up()
    return tracker, chores_of(tracker, retention_days)


def export(
    out: Annotated[Path, typer.Option(metavar="HISTORY", help="The folder to write the two tables to.")],
    database: Database = DATABASE,
) -> None:
    """Write all that the service has stored as a history."""
    from contextlib import closing

    from doorstep.service.store import Store
    from doorstep.service.store.histories import read_history

    with closing(Store(database, create=False)) as store, store.reading() as connection:
        history = read_history(connection)
    history.write(out)
    print(f"{len(history.shipments):,} shipments and {len(history.events):,} events, saved in {out}")


def clock_at(start: str | None, timezone: str | None) -> "Clock":
    from doorstep.history import parse_moment
    from doorstep.service.clock import clock_from, wall_clock

    return wall_clock if start is None else clock_from(parse_moment(start, timezone))
