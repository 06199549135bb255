"""A run and a state as files and as the objects of other graph libraries."""
