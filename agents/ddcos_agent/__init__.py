"""The agent that runs one box."""
