"""Who may use the controller, and the record of what they did."""
