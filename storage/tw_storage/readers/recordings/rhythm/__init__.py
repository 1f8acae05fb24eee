"""Find the cycles of a recording that has no annotations. Start at `finding`."""
