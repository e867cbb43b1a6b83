"""`${{name|type:default}}` in requests. No module here needs Django."""
