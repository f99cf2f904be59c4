"""The work that the passing of time brings."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from polars.exceptions import PanicException

from doorstep.service.store import outbox
from doorstep.service.tracker import Tracker

log = logging.getLogger("doorstep")
# A panic in Polars is no `Exception`.
FAULTS = (Exception, PanicException)
_PAUSE_S = 1.0


@dataclass(frozen=True)
class Chore:
    """After `work` it rests so many times as long as that took and, unless `work` returned True, for `pause_s`.

    While one that `is_vital` fails, the process counts as unhealthy.
    """

    name: str
    work: Callable[[], object]
    pause_s: float = _PAUSE_S
    rest_ratio: float = 1.0
    is_vital: bool = True


def chores_of(tracker: Tracker, retention_days: float | None) -> list[Chore]:
    chores = [
        Chore("refresh", lambda: tracker.refresh() > 0),
        # A model that cannot be loaded must not take every server out of service at once.
        Chore("model", tracker.follow_live_model, is_vital=False),
        # A backfill unsettles the conditions with every batch, and must not have them worked out each time.
        Chore("conditions", tracker.keep_conditions, rest_ratio=20),
        Chore("outbox", lambda: outbox.prune(tracker.store), pause_s=600, rest_ratio=20),
    ]
    if retention_days is not None:
        chores.append(Chore("retention", lambda: tracker.expire(retention_days), pause_s=600, rest_ratio=20))
    return chores


class Upkeep:
    """Runs each chore in a thread of its own, for as long as a `with` block lasts."""

    def __init__(self, chores: list[Chore]) -> None:
        self.failing: set[str] = set()
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._repeat, args=[chore], name=chore.name) for chore in chores]

    def __enter__(self) -> "Upkeep":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, chore: Chore) -> None:
        rest_s, has_failed = 0.0, False
        while not self._stopping.wait(rest_s):
            began, more, is_outage = time.monotonic(), False, False
            try:
                more = chore.work() is True
                has_failed = False
            except FAULTS as error:
                is_outage = isinstance(error, ConnectionError)
                if not has_failed:
                    fields = {"fields": {"chore": chore.name, "error": str(error)}}
                    log.error("A chore failed, and will be tried again", exc_info=not is_outage, extra=fields)
                has_failed = True
            (self.failing.add if has_failed and chore.is_vital else self.failing.discard)(chore.name)
            rest_s = chore.rest_ratio * (time.monotonic() - began) + (0 if more else chore.pause_s)
            # The process counts as unhealthy until the chore has succeeded again.
            rest_s = min(rest_s, _PAUSE_S) if is_outage else rest_s
