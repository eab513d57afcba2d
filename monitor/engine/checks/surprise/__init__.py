"""Strange for this host. Each detector has a module; `score` combines them, and `check` says what follows."""
