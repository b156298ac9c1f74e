"""The shim between an agent and its chip."""
