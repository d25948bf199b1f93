"""The design turns a spec and a table into the numbers that methods fit."""
