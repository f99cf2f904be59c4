"""Stored shipments as the model's arrays. Each row is encoded once, and not again at every later scan."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from doorstep.calendars import Region
from doorstep.features.encoding import assemble, encode_scans, encode_shipments
from doorstep.features.survey import Survey
from doorstep.features.timeline import EVENT, SHIPMENT, Timeline
from doorstep.service.cleaning import as_read_by
from doorstep.service.store.dossiers import Dossier

_REGIONS = ("origin_region", "destination_region")
_SCAN_BYTES = EVENT.itemsize


@dataclass
class Packer:
    """Leaves its work in each dossier, as bytes. For one thread at a time."""

    survey: Survey
    _regions: dict[Region, int] = field(default_factory=dict)

    def timeline(self, dossiers: Sequence[Dossier]) -> Timeline:
        survey = self.survey
        numbers, texts = (len(survey.number_attributes),), (len(survey.text_attributes),)
        layout = np.dtype([("record", SHIPMENT), ("numbers", "f4", numbers), ("texts", "i8", texts)])
        if fresh := [dossier for dossier in dossiers if dossier.packed_by is not self]:
            rows = np.zeros(len(fresh), layout)
            encoded = encode_shipments(
                [as_read_by(survey, dossier.shipment or {}) for dossier in fresh], survey, self._regions
            )
            rows["record"], rows["numbers"], rows["texts"] = encoded
            for dossier, packed in zip(fresh, rows.view(f"V{layout.itemsize}").tolist(), strict=True):
                dossier.packed_by, dossier.packed_shipment = self, packed
                dossier.packed_scans, dossier.unpacked_scans = b"", dossier.scans()

        scans, start = encode_scans([scan for one in dossiers for scan in one.unpacked_scans], survey).tobytes(), 0
        for dossier in dossiers:
            stop = start + len(dossier.unpacked_scans) * _SCAN_BYTES
            dossier.packed_scans += scans[start:stop]
            dossier.unpacked_scans, start = [], stop

        rows = np.frombuffer(bytearray().join([dossier.packed_shipment for dossier in dossiers]), layout)
        packed_scans = [dossier.packed_scans for dossier in dossiers]
        events = np.frombuffer(bytearray().join(packed_scans), EVENT)
        counts = [len(packed) // _SCAN_BYTES for packed in packed_scans]
        records, regions = rows["record"].copy(), list(self._regions)
        used = np.unique([records[end] for end in _REGIONS])
        for end in _REGIONS:
            records[end] = np.searchsorted(used, records[end])
        attributes = rows["numbers"].copy(), rows["texts"].copy()
        return assemble(survey, records, events, counts, *attributes, tuple(regions[k] for k in used))
