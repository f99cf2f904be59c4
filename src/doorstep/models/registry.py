"""The models by name."""

from importlib import import_module

from doorstep.errors import InputError
from doorstep.models.learner import Learner

# A model's module is imported when it is used.
_LEARNERS: dict[str, str | type[Learner]] = {
    "hazard": "hazard.learner.Hazard",
    "lstm": "lstm.learner.Lstm",
    "lightgbm": "boosted.BoostedQuantiles",
    "lane-median": "lane_median.LaneMedian",
    "promised": "promised.Promised",
    "random-forest": "last_mile.forest.RandomForest",
    "sb-tte": "last_mile.neighbours.Neighbours",
    "mlp-2": "last_mile.networks.Mlp",
    "mlp-5": "last_mile.networks.Mlp",
    "st-nn": "last_mile.networks.SpatioTemporal",
    "dnn": "last_mile.networks.Dnn",
    **{
        f"{family}-{blocks}": "last_mile.networks.Convnet"
        for family in ("vgg", "resnet", "se-vgg", "se-resnet")
        for blocks in range(3, 11)
    },
}


def register(name: str, learner: type[Learner]) -> None:
    """Make a model of your own available to `train`, `backtest` and `load`."""
    _LEARNERS[name] = learner


def model_names() -> list[str]:
    return list(_LEARNERS)


def learner_of(name: str) -> type[Learner]:
    if name not in _LEARNERS:
        raise InputError(f'There is no model "{name}". The models are: {", ".join(_LEARNERS)}.')
    learner = _LEARNERS[name]
    if isinstance(learner, str):
        module, _, attribute = learner.rpartition(".")
        return getattr(import_module(f"doorstep.models.{module}"), attribute)
    return learner
