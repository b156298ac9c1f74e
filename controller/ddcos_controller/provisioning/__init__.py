"""Zero-touch provisioning and replacement: from a serial number to a box in service."""
