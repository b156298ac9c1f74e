"""XPath 1.0 with YANG's functions, over data trees."""
