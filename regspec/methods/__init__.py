"""A design to a path of candidate models."""
