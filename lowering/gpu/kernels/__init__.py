"""The thread's program for each kind of schedule."""
