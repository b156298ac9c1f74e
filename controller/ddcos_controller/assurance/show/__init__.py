"""The `show` views. Each reads its boxes afresh, through the controller or straight from one box."""
