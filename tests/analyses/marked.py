"""A line that a report must name ends in a comment, such as ``# here``."""

import linecache


def mark_of(source):
    return linecache.getline(source.file, source.line).partition("# ")[2].strip()
