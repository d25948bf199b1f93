"""What users get back: fits, predictions, saved models, reports and plots."""
