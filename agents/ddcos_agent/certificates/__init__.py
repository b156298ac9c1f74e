"""The box's TLS certificate, and the authority that a box with no controller signs its own with."""
