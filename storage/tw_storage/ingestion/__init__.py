"""From inputs to the series store: find what is new, read it, and write it."""
