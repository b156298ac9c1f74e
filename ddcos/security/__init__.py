"""Credentials, authentication and the audit log."""
