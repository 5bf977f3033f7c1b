"""Runs programs as compute shaders, on Direct3D 12 or Vulkan, through slangpy."""
