"""The explorer widget, its worker, and the magics."""
