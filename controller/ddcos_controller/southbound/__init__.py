"""How the controller talks to boxes: shared connections, and two drivers behind one interface."""
