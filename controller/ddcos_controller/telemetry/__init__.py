"""What the boxes report: the gNMI collector, the fabric as it stands, alarms and recent history."""
