"""The kinds of response. Each family is the module of its name, and `catalogue.py` finds it."""
