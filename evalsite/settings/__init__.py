"""`core` is what a command needs; `server` adds the pages, the API and the queue."""
