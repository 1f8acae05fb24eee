"""Accuracy and speed beside the peers. Run with `make bench`."""
