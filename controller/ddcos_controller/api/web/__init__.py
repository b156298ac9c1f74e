"""The web page, and the two routes that exist for its sake. The page itself uses only the REST API."""
