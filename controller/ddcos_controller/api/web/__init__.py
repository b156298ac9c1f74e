"""The web page, and the routes that exist for its sake. The page itself uses only the REST API."""
