"""The kinds of box, their ports' names, and the id plan. Both the planner and the shim build on it."""
