"""The numerics, named for their algorithms."""
