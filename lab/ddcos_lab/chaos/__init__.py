"""The production core and the virtual hardware on a seeded virtual clock, judged by an oracle."""
