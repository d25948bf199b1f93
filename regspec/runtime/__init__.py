"""The runtime manages threads, clusters, memory, progress and files."""
