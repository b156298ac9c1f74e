"""A NETCONF server over any datastore, and a client."""
