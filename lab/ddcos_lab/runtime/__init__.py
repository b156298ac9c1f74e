"""The lab's processes: its own, the agents' and the controller's."""
