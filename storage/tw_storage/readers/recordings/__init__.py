"""Put samples in order, and cut them into series."""
