"""Sizing a fabric for its GPUs, and describing it to a buyer."""
