"""A saved indoor model: one safetensors file, with JSON for its structure and Parquet for its tables."""

import io
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy
import xxhash
from safetensors import SafetensorError

from doorstep.errors import InputError
from doorstep.indoor.arrivals.closing import Closing
from doorstep.indoor.arrivals.correctors import Boosted, Networks
from doorstep.indoor.arrivals.timeline import Timeline
from doorstep.indoor.doors.entries import Detector
from doorstep.indoor.doors.visits import Doors
from doorstep.indoor.forests import Trees
from doorstep.indoor.merchants import Directory
from doorstep.indoor.model import IndoorModel, Recipe
from doorstep.indoor.networks import Stack
from doorstep.indoor.walks.buildings import Building, Walks
from doorstep.saving import write_atomically

FORMAT = 1
FILE = "indoor.safetensors"
# Loading builds these records and nothing else.
_RECORDS = {
    kind.__name__: kind
    for kind in (
        IndoorModel,
        Recipe,
        Directory,
        Doors,
        Detector,
        Trees,
        Boosted,
        Networks,
        Stack,
        Timeline,
        Closing,
        Walks,
        Building,
    )
}
Arrays = dict[str, np.ndarray]


def save(model: IndoorModel, folder: Path) -> None:
    arrays: Arrays = {}
    manifest = {"format": FORMAT, "model": _pack(model, arrays)}
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    write_atomically(folder / FILE, safetensors.numpy.save(arrays | {"checksum": _checksum(arrays)}))


def load(folder: str | Path) -> IndoorModel:
    """Open a model that `IndoorModel.save` or `doorstep indoor train` wrote."""
    path = Path(folder, FILE)
    if not path.is_file():
        raise InputError(f"{folder} is not an indoor model: it has no {FILE}. Make one with `doorstep indoor train`.")
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        if not np.array_equal(arrays.pop("checksum"), _checksum(arrays)):
            raise ValueError("it does not match its checksum")
        manifest = json.loads(arrays["manifest"].tobytes())
        if manifest["format"] <= FORMAT:
            return _unpack(manifest["model"], arrays)
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Restore it, or train it again.") from error
    raise InputError(f"{folder} was saved in format {manifest['format']}, by a newer Doorstep. Upgrade.")


def _pack(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, pl.DataFrame):
        value.write_parquet(content := io.BytesIO())
        return {"table": _pack(np.frombuffer(content.getvalue(), np.uint8), arrays)}
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
        return {"array": name}
    if is_dataclass(value):
        return {type(value).__name__: _pack({f.name: getattr(value, f.name) for f in fields(value)}, arrays)}
    if isinstance(value, dict):
        return {"dict": [[key, _pack(item, arrays)] for key, item in value.items()]}
    return [_pack(item, arrays) for item in value] if isinstance(value, list) else value


def _unpack(value: Any, arrays: Arrays) -> Any:
    if not isinstance(value, dict):
        return [_unpack(item, arrays) for item in value] if isinstance(value, list) else value
    ((kind, content),) = value.items()
    content = _unpack(content, arrays)
    if kind in _RECORDS:
        return _RECORDS[kind](**content)
    if kind == "table":
        return pl.read_parquet(content.tobytes())
    return arrays[content] if kind == "array" else dict(content)


def _checksum(arrays: Arrays) -> np.ndarray:
    digest = xxhash.xxh3_64()
    for _, array in sorted(arrays.items()):
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
