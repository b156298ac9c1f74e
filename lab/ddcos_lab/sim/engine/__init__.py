"""The compiled part of the packet engine. It allocates nothing, and works only on the arrays of a `State`."""
