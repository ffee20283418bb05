"""Readers, named data sets and splits. Nothing here is public: `hyperform.fit` takes the inputs."""
