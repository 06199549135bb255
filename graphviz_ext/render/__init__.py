"""Ways to show a view: the explorer widget, files, and other graph libraries."""
