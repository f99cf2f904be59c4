"""From tables of any shape to clean shipments and events."""
