"""Hierarchies: taxonomies, ontologies, catalogues and phylogenies."""
