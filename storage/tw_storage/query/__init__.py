"""Questions that an aligned store answers, a block of series at a time."""
