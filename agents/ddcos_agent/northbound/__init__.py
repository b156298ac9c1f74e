"""YANG configuration in; state, RPCs, notifications and metrics out."""
