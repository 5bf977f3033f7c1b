"""The options, the pipeline and linking: what turns passes into a compiler."""
