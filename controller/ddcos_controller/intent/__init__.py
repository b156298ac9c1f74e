"""The intent's revisions: who owns each entry, and how one revision differs from the last."""
