"""Opens compiler dumps as runs, and saves and reopens runs. ``load`` is where to start reading."""
