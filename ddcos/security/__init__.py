"""Users and passwords, certificates and keys, and the audit log: shared by every protocol."""
