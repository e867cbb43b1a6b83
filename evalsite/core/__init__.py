"""What evaluating needs, without Django or the apps: specs, playing, metrics and statistics."""
