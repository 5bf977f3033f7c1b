"""What ``nn`` has no primitive for, built from those it has. Importers and passes share it."""
