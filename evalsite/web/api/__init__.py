"""The REST API's conventions: import from `views`, `serializers` and `routing`."""
