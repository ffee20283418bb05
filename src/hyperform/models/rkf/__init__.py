"""Random k-forms: a large bank of frozen forms, whose integrals a ridge regression reads."""
