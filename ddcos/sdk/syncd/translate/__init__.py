"""From the shim's tables to the SAI objects that they need: pure functions, a module for each group."""
