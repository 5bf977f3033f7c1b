"""Runs an exported HLSL project. Each project has a copy, so it imports nothing of Lamina."""
