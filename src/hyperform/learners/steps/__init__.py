"""A label for every point of a recording, from the integrals of random forms over windows around it."""
