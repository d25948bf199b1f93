"""This package finds the directions of principal components and of partial least squares."""
