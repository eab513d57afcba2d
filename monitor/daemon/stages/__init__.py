"""The threads of a worker. Each reads one kind of topic."""
