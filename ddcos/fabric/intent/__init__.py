"""What an operator asks for, and the notation that names boxes, ports and hosts."""
