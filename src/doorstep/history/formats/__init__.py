"""From files and frames to tables of cells."""
