"""Free points for the terms of a hierarchy."""
