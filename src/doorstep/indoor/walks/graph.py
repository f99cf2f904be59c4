"""The symbolic graph: which merchants lie on the way to which, from walking times alone."""

import numpy as np

from doorstep.arrays import Floats, Ints

_TOLERANCE_S = 60.0
# Of two merchants that fit equally well, the one nearer the end makes the fuller path.
_HOP_COST = 3.0


def steps_between(walk_s: Floats, sightings: Floats, straight_s: Floats, gates: int) -> Floats:
    """The time of a step from one merchant to another: the matrix's, drawn halfway to what geometry allows.

    Completion pulls thinly seen cells towards the mean, which hides the very neighbours that paths are made of. The
    straight line bounds a step, and so does the difference in time from the gates, which are seen far more often.
    """
    trust = np.minimum(sightings[:gates, :, None], sightings[:gates, None]) + 1e-6
    differences_s = np.abs(walk_s[:gates, :, None] - walk_s[:gates, None])
    return np.sqrt(walk_s * np.maximum(straight_s, np.average(differences_s, axis=0, weights=trust / (trust + 3))))


def parents_from(source: int, from_source_s: Floats, steps_s: Floats, gates: int) -> Ints:
    """The place before each merchant on the way from `source`. The first `gates` places are gates.

    Merchants are taken from the nearest on. Each extends the path whose time, plus the step to it, best explains its
    own time; if none does, it hangs straight off the source.
    """
    parents, path_s = np.full(len(steps_s), source), from_source_s.copy()
    order = np.array([place for place in np.argsort(from_source_s) if place >= gates and place != source], int)
    for turn, merchant in enumerate(order[1:], 1):
        ends = order[:turn]
        misfit_s = np.abs(from_source_s[merchant] - path_s[ends] - steps_s[ends, merchant])
        best = np.argmin(np.where(misfit_s < _TOLERANCE_S, misfit_s + _HOP_COST * steps_s[ends, merchant], np.inf))
        if misfit_s[best] < _TOLERANCE_S:
            parents[merchant] = ends[best]
            path_s[merchant] = path_s[ends[best]] + steps_s[ends[best], merchant]
    return parents


def path_to(place: int, parents: Ints) -> list[int]:
    """From the source to `place`, both included."""
    path = [place]
    while parents[path[-1]] != path[-1]:
        path.append(int(parents[path[-1]]))
    return path[::-1]
