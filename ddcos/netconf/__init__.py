"""A NETCONF server over any datastore."""
