"""The words of each clause, with the combinations that it refuses."""
