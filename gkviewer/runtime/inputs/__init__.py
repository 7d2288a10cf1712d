"""The values and sizes that a run is fed: the user's, or generated ones."""
