"""Couriers inside buildings, after TransLoc (Yang et al., MobiCom 2020): true arrivals, live places and dispatch."""

from doorstep.indoor.live.locator import Candidate, Locator, Place
from doorstep.indoor.live.playback import locate
from doorstep.indoor.model import Correction, IndoorModel, Recipe
from doorstep.indoor.saving import load
from doorstep.indoor.scoring.evaluation import evaluate
from doorstep.indoor.summary import report
from doorstep.indoor.training import train

__all__ = [
    "Candidate",
    "Correction",
    "IndoorModel",
    "Locator",
    "Place",
    "Recipe",
    "evaluate",
    "load",
    "locate",
    "report",
    "train",
]
