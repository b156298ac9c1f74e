"""The signed messages that agents send each other through the fabric."""
