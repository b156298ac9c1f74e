"""Predicts what traffic will do on a programmed fabric. Only `engine` and `report` need the `sim` extra.

In the packet engine, each port serves strict classes, then weights, then VOQs in turn. All of a packet's
links are booked when it leaves, and a chip takes 300 ns in both fabrics. Faults strike a converged fabric,
and traffic starts once the agents have repaired it.

By default the leaf-spine has a leaf for each NCP, with the bandwidth of its links in service, and a spine
for each plane. A shape that is given has no faults, and what it leaves out makes it non-blocking. A lossy
queue there may hold what is still free of a 64 MiB buffer.
"""
