"""A gNMI server over any datastore."""
