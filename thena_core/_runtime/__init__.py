"""What a run keeps, what it tells observers, and how it does several things at once."""
