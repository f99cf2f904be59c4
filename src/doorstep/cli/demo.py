"""`doorstep demo`: the whole path on a simulated network."""

import sys
from typing import Annotated

import typer

from doorstep.cli.evaluating import Report
from doorstep.cli.modelling import Seed
from doorstep.cli.serving import Port, serve_replay

SHIPMENTS, DAYS = 6000, 120


def demo(
    report: Report = None,
    seed: Seed = 0,
    serve: Annotated[bool, typer.Option("--serve", help="Then serve it, alive with simulated parcels.")] = False,
    port: Port = 8000,
) -> None:
    """Simulate a network, backtest on it, and follow one parcel."""
    from doorstep import simulate
    from doorstep.evaluation.backtesting import backtest
    from doorstep.evaluation.pages import backtest as backtest_page
    from doorstep.evaluation.pages import verdict
    from doorstep.evaluation.pages.journey import narrowing
    from doorstep.reporting import check_destination

    check_destination(report)
    history = simulate.network(SHIPMENTS, days=DAYS, seed=seed)
    print(
        f"Simulated {len(history.shipments):,} shipments and {len(history.events):,} events over {DAYS} days, with "
        "weekends, customs, slowdowns and late scans.\nEvery figure below is simulated.\n",
        flush=True,
    )
    print("Training on the past, then testing on what came next. A first run also compiles.\n", file=sys.stderr)
    result = backtest(history, folds=1, seed=seed)
    print(backtest_page.page(result, [verdict.verdict, verdict.scoreboard, narrowing]))
    if report:
        backtest_page.page(result, backtest_page.REPORT, title="Backtest on a simulated network").write(report)
        print(f"\nWrote the report to {report}", file=sys.stderr)
    print("\nThat was a simulation. To see the same on your own export: doorstep backtest FILE --report report.html")
    if serve:
        serve_replay(result.runs[result.names[0]][0].model, history, port)
