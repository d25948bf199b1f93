"""A clause to the method that it names. Each builder imports its solvers, so a run loads only those."""
