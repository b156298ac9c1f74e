"""The agent that runs one box."""

import warnings

# asyncssh names DSA's types when it is imported. No DSA key is used, and operators can do nothing about it.
warnings.filterwarnings("ignore", message="DSA is deprecated", module="asyncssh")
