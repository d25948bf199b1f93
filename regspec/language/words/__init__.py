"""Each file declares the words of one clause, and the combinations that it refuses."""
