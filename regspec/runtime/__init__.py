"""Threads, clusters, memory, progress and files."""
