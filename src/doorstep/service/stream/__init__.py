"""Shipments and events from a message broker, and changed ETAs back to it."""
