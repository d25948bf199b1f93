"""How well a recipe predicts: metrics, validation and comparison."""
