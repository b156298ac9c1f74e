"""How NCPs learn each other's ports, neighbours and routes."""
