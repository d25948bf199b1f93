"""Text, HTML and plots. They read results."""
