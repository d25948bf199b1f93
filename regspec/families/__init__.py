"""A family is the loss of one kind of model. Each is the module of its name, and `catalogue.py` finds it."""
