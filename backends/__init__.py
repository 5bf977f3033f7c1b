"""What differs from one device to the next in a compilation."""
