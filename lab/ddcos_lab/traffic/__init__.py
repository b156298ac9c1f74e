"""Traffic between lab hosts: endless patterns by the flow-level model, and bounded flows of real frames."""
