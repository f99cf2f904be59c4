"""From what a cell says to a time, a number, a label or a status."""
