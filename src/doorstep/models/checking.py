"""What a learner's answers must be, for models that users write."""

import numpy as np

from doorstep.errors import InputError
from doorstep.features.rows import Rows
from doorstep.forecast import Curves
from doorstep.models.learner import Learner


def checked_curves(learner: Learner, rows: Rows) -> Curves:
    """Kernels do not check bounds, so curves of another shape must never reach them."""
    curves, count = learner.curves(rows), len(rows)
    if not isinstance(curves, Curves):
        raise _fault(learner, f"returned {type(curves).__name__}, and must return Curves: see Curves.from_quantiles")
    hours, hazard, never = curves.hours.shape, curves.hazard.shape, curves.never.shape
    allowed = (count, *hours[-1:]), (1, *hours[-1:])
    if never != (count,) or hours not in allowed or hazard not in allowed or hours[-1] < 2:
        raise _fault(learner, f"was given {count} rows, and returned hours {hours}, hazard {hazard} and never {never}")
    return curves


def try_out(learner: Learner, rows: Rows) -> None:
    """The checks that are too slow for every answer."""
    curves = checked_curves(learner, rows)
    if any(part.dtype != np.float32 for part in vars(curves).values()):
        raise _fault(learner, "must return float32 arrays")
    for name, knots in (("hours", curves.hours), ("hazard", curves.hazard)):
        if np.isinf(knots).any() or (abs(knots[:, 0]) > 0).any() or (knots[:, 1:] < knots[:, :-1]).any():
            raise _fault(learner, f"must return finite {name} that start at 0 and never fall; levels rise, from 0 to 1")
    if (abs(curves.never - 0.5) > 0.5).any():
        raise _fault(learner, "must return `never` between 0 and 1")
    if learner.FOLLOWS_DRIFT and (len(curves.hours), len(curves.hazard)) != (1, len(rows)):
        raise _fault(learner, "must return one row of hours for all, and a hazard for each, because of FOLLOWS_DRIFT")


def _fault(learner: Learner, what: str) -> InputError:
    return InputError(f"{type(learner).__name__}.curves {what}. See docs/own-model.md.")
