"""Shipments, events and shown ETAs in SQLite or PostgreSQL."""

from doorstep.service.store.database import Store, Unavailable

__all__ = ["Store", "Unavailable"]
