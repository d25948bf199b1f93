"""This package turns results into text, HTML and plots. It computes no estimate of its own."""
