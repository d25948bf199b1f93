"""This package plans a spec's recipe, runs it, and keeps its record."""
