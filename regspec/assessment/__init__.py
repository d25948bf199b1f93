"""Assessment says how well a recipe predicts, by validation and by comparison with others."""
