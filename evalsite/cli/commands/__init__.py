"""One module for each subcommand. Apps are imported inside the command, after `start()`."""
