"""What a fabric is made of: its intent, plan, cabling, capacity and lossless arithmetic."""
