"""The task of embedding a hierarchy, and of placing new terms in it."""
