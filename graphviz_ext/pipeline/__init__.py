"""Steps that take a program through the compiler, and the runs that record them."""
