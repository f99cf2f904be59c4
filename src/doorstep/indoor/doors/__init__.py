"""When, and by which gate, a courier entered and left a building."""
