"""From ``nn`` to ``te``."""
