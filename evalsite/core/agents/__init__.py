"""What an agent needs around it: tools that answer its calls, and a user to talk to."""
