"""Weather and postcodes, which go beside a history."""
