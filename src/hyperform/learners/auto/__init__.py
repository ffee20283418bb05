"""auto: a weighted mean of several models, with intervals or sets of classes of a stated coverage."""
