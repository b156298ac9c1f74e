"""A whole fabric on one machine: real agents and a real controller on virtual hardware."""
