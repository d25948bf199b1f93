"""Each kind of response says how it is read, predicted, scored, described and drawn."""
