"""How a Linux server is set up for its ports: by `host-config`, and the lab's real hosts."""
