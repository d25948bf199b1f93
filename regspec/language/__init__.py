"""This package turns the text of a spec into a checked Spec."""
