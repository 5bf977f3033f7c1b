"""Local rewrites of ``nn``, by family. Passes choose among them."""
