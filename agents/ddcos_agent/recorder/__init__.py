"""The flight recorder: a box's log of events, what feeds it, and who reads it."""
