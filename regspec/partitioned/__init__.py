"""This package fits data that is too large for memory, in passes over its parts, on Dask."""
