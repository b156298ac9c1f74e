"""The fabric side of a box: its links, their peers and health, and which NCPs they reach."""
