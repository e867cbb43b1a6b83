"""What runs in a sandbox's process. These files import nothing of ours."""
