"""Fabric links, and the cells and messages that cross them."""
