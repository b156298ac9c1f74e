"""A NETCONF server over any datastore, and a client."""

import warnings

# asyncssh names DSA's types when it is imported. No DSA key is used, and operators can do nothing about it.
warnings.filterwarnings("ignore", message="DSA is deprecated", module="asyncssh")
