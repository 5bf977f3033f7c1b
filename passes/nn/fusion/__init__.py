"""How ``nn-fuse`` decides which operations share a kernel."""
