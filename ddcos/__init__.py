"""Libraries that the agent, the controller and the lab share."""
