"""What the boxes report: the gNMI collector, the fabric as it stands, alarms and recent history.

It lies below `rollout`, because a rollout asks it whether a change broke anything.
"""
