"""A gNMI server over any datastore, and a client."""

import os

# By default gRPC's C core writes a line to standard error for every connection that a peer closes.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
