"""Named arrays of any container."""
