"""Language models in GGUF, the format of llama.cpp."""
