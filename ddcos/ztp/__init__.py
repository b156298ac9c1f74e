"""What a blank box and the controller must agree on for zero-touch provisioning."""
