"""This package turns any file or data frame into one kind of table."""
