"""From what users pass to what the network reads."""
