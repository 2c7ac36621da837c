"""What runs store, how it is read again, and their reports."""
