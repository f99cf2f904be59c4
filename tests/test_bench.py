import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def missed(monkeypatch):
    """The bars that a job misses, given its seconds and gigabytes on the small input and on the large."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    from speed.measuring import Cost, Timing
    from speed.table import misses, rows_of

    return lambda *costs, **bar: misses(rows_of([Timing("job", "Python", 1, "rows", Cost(*c), **bar) for c in costs]))


def test_each_bar_can_be_missed(missed):
    assert missed((1, 1), (12, 12), most_s=12) == []
    assert "12 times the time" in missed((1, 1), (13, 1))[0]
    assert "12 times the memory" in missed((1, 1), (1, 13))[0]
    assert "over 0.3 s" in missed((0.4, 1), most_s=0.3)[0]


def test_a_feature_is_chosen_by_name_and_measured_at_two_sizes():
    options = ["json-xlsx", "--scale", "0.01", "--seed", "5", "--json"]
    printed = subprocess.run([sys.executable, BENCHMARKS / "bench.py", *options], capture_output=True, text=True)
    result = json.loads(printed.stdout)
    assert result["seed"] == 5 and [row["large"]["job"] for row in result["rows"]] == ["read JSON Lines", "read xlsx"]
    for row in result["rows"]:
        assert (row["small"]["size"], row["large"]["size"]) == (100, 1000) and row["speed"] > 0
