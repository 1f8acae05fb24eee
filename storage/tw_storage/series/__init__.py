"""The series store: the user's series as they were read."""
