"""A method turns a design into a path of candidate models."""
