"""How long the walks within a building take, and where they lead."""
