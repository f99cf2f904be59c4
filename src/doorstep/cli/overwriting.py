"""Keeping a command's output from replacing its input."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from doorstep.errors import InputError

if TYPE_CHECKING:
    from doorstep.history import History


def files_of(history: "History") -> list[Path]:
    return [Path(source) for source in history.summary.sources] if history.summary else []


def tables_in(folder: Path) -> list[Path]:
    """What `History.write` writes."""
    return [folder / "shipments.parquet", folder / "events.parquet"]


def refuse_overwriting(*, read: Iterable[Path | None], written: Iterable[Path | None]) -> None:
    inputs = {path.resolve() for path in read if path}
    for path in written:
        if path and path.resolve() in inputs:
            raise InputError(f"{path} is being read, and would be overwritten. Choose another path.")
