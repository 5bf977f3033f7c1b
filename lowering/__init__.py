"""From one level of IR to the next, and to native code."""
