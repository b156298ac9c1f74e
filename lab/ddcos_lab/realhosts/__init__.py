"""Real Linux hosts on the lab's ports, and packet captures of those ports."""
