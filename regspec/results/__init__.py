"""What a fit holds and computes: its record, its predictions and the saved model."""
