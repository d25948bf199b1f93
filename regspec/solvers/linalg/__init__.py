"""Factorisations, and passes over blocks of rows."""
