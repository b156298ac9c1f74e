"""Zero-touch provisioning on the box: from factory trust material to a place in the inventory."""
