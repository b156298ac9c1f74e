"""What a fabric is made of: platforms, intent, ids, cabling, capacity and lossless arithmetic."""
