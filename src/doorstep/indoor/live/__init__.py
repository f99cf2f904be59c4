"""Where couriers are now."""
