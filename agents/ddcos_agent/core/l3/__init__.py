"""The hosts on an NCP's ports, and the packets that its chip hands to the agent."""
