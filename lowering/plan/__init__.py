"""Bufferization: from calls on tensors to launches on buffers."""
