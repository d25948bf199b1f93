"""Paths of the sparse penalties."""
