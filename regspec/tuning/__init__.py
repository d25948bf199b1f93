"""Tuning picks one candidate of a path."""
