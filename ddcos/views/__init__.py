"""Reads boxes into typed state and the `show` views, for the controller and for a box's console alike."""
