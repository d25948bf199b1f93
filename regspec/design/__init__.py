"""A spec and a table to the numbers that methods fit."""
