"""What is kept on disk: the container of saved programs, and the cache of such containers."""
