"""What a terminal shows: progress bars, and users' text made harmless."""
