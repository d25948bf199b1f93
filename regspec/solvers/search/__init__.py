"""Searches over sets of whole terms: walks, and branch and bound."""
