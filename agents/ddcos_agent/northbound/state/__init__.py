"""Operational state as YANG data, computed when it is read and only as far as it is asked for."""
