"""Each module imports one library, and gives it our judge. Only the service loads them."""
