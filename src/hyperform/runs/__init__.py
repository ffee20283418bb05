"""A run: its plan, the fitting of its predictors, its results, and the folder that stores them."""
