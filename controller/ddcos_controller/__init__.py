"""The SDN controller: it configures and observes, and forwarding never waits for it."""
