"""Time every feature through each interface, on a small input and one ten times as large, and print a Markdown table.

    python benchmarks/bench.py [FEATURE...] [--seed N] [--scale FACTOR] [--json] [--folder KEPT]

`make bench ARGS=...` runs this too. `serve` needs wrk, `postgres` needs PostgreSQL, and `worker` nats-server as well.
Exits with 1 if a bar is missed or a feature fails. `scale.py` has the bars at full size, which take longer.
"""

import argparse
import json
import secrets
import sys
import time
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import print_exc

from speed.inputs import Inputs
from speed.measuring import Timing, apart
from speed.table import LEGEND, markdown, misses, rows_of

FEATURES = {
    "help": "histories.start_up",
    "simulate": "histories.simulating",
    "import": "histories.importing",
    "json-xlsx": "histories.other_formats",
    "train": "forecasting.training",
    "predict": "forecasting.predicting",
    "quote": "forecasting.quoting",
    "backtest": "evaluating.backtesting",
    "explain": "evaluating.explaining",
    "demo": "evaluating.demo",
    "lstm": "published.lstm",
    "resnet-3": "published.resnet",
    "random-forest": "published.forest",
    "sb-tte": "published.neighbours",
    "indoor": "indoors.indoors",
    "serve": "service.serving",
    "postgres": "pipeline.postgres",
    "worker": "worker.worker",
    "webhooks": "pipeline.webhooks",
    "retrain": "pipeline.retraining",
    "partitions": "pipeline.partitions",
}


def timings_of(feature: str, inputs: Inputs) -> list[Timing]:
    module, function = FEATURES[feature].split(".")
    return list(getattr(import_module(f"speed.{module}"), function)(inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=f"by default all: {', '.join(FEATURES)}")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="by default a new one")
    parser.add_argument(
        "--scale", type=float, default=1, help="multiply the size of every input; below 1, some are too few to train on"
    )
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--folder", type=Path, help="keep the inputs here, to use them again with the same seed")
    options = parser.parse_args()
    if unknown := set(options.features) - set(FEATURES):
        parser.error(f"there is no feature {min(unknown)}. Choose from {', '.join(FEATURES)}")
    print(f"Seed {options.seed}", file=sys.stderr)
    timings, failed = [], []
    with TemporaryDirectory() as scratch:
        inputs = Inputs((options.folder or Path(scratch)).resolve() / str(options.seed), options.seed, options.scale)
        for feature in options.features or FEATURES:
            began = time.monotonic()
            try:
                timings += apart(timings_of, feature, inputs)
            except Exception:
                print_exc()
                failed.append(f"{feature} failed")
            print(f"{feature}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    rows = rows_of(timings)
    faults = failed + misses(rows)
    if options.json:
        about = {"seed": options.seed, "scale": options.scale, "faults": faults}
        print(json.dumps(about | {"rows": [asdict(row) for row in rows]}, indent=1))
    else:
        print(markdown(rows), LEGEND, f"Seed {options.seed}. {'; '.join(faults) or 'Every bar holds'}.", sep="\n\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
