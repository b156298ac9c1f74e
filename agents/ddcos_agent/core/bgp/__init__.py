"""eBGP on host ports: the wire format, import policy, and the feed between a speaker and the RIB."""
