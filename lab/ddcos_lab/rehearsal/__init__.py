"""`ddcos rehearse`: tries a change on a twin of the live fabric, in one process and with no socket."""
