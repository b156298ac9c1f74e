"""The socket on which a running lab takes commands, and what they do."""
