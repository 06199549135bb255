"""What a live program compiles, as runs."""
