"""What speaks BGP for the core: BIRD 2, one daemon for each tenant that has peers."""
