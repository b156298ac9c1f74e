"""The remote back end: any `Chip` over a unix or TCP socket."""
