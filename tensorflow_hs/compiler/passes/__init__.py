"""Each pass takes a program, and gives one that means the same."""
