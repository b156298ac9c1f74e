"""Asking RADIUS and TACACS+ servers who may log in, and as what."""
