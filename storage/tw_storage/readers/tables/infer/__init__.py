"""Decide from a table's first rows how it is written and what its columns mean."""
