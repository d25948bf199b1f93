"""The kinds of response: how each is read, predicted, scored, described and drawn."""
