"""Backtests, explanations and the demo."""

import doorstep
from speed.inputs import PAST_SHIPMENTS, Inputs, later, past
from speed.measuring import COMMAND, PYTHON, Timing, call, command

# These train at once, so that what is timed is the backtest itself. The demo is one with the default models.
BASELINES = ("lane-median", "promised")


def backtesting(inputs: Inputs):
    def backtest(history):
        return doorstep.backtest(history, models=BASELINES).to_dict()

    backtest(inputs.made(past, 1000))
    models = [word for name in BASELINES for word in ("--model", name)]
    for shipments in inputs.sizes(PAST_SHIPMENTS):
        history = doorstep.read(folder := inputs.made(past, shipments))
        yield Timing("backtest two baselines", PYTHON, shipments, "shipments", call(backtest, history))
        cost = command("backtest", folder, *models, "--report", inputs.scratch() / "report.html")
        yield Timing("backtest two baselines, with a report", COMMAND, shipments, "shipments", cost)


def explaining(inputs: Inputs):
    model = doorstep.load(inputs.model)
    doorstep.explain(model, inputs.made(later, 1000), most_questions=100)
    for shipments in inputs.sizes(10_000):
        history = doorstep.read(folder := inputs.made(later, shipments))
        timing = {"size": shipments, "unit": "shipments"}
        questions, followed = shipments // 2, history.shipments["shipment_id"][0]
        yield Timing("explain", PYTHON, **timing, cost=call(doorstep.explain, model, history, most_questions=questions))
        options = "--most-questions", questions, "--report", inputs.scratch() / "report.html"
        yield Timing(
            "explain, with a report", COMMAND, **timing, cost=command("explain", inputs.model, folder, *options)
        )
        job = "explain one shipment"
        yield Timing(job, PYTHON, **timing, cost=call(doorstep.explain, model, history, shipment=followed))
        yield Timing(job, COMMAND, **timing, cost=command("explain", inputs.model, folder, "--shipment", followed))


def demo(inputs: Inputs):
    yield Timing("`demo`", COMMAND, 0, "", command("demo", "--seed", inputs.seed))
