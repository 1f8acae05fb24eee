"""Queries on an aligned store, computed one block of series at a time."""
