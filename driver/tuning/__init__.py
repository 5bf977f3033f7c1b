"""The passes that overrule the heuristics, by timing candidates or by a user's rules."""
