"""From an intent to every box, cable, port, address and route."""
