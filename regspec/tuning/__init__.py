"""A path to one candidate."""
