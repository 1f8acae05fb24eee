"""A pipeline's folder over time: its releases, drift, and which model is the better."""
