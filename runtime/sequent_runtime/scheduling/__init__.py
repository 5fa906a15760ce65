"""Which episode starts when, and where. Plain logic: no sockets, processes or files."""
