"""Installing a release beside the running one, trying it, and going back."""
