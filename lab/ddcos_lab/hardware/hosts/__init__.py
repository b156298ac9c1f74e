"""Modelled servers, their NICs and their cables."""
