"""The task of hierarchies: a point for each term, and a place for each new one."""
