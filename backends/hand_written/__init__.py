"""The adapters that make launchable the kernels that users write themselves."""
