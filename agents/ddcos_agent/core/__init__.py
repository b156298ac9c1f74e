"""The agent's protocols as pure objects: inputs go in, effects come out."""
