"""Codecs for the frames that hosts and NCPs exchange. Pure: bytes in, values out, and back."""
