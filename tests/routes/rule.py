"""What the route walk expects of a route. Each module beside this one has `rules(project)`."""

ANYONE, SIGNED_IN, VIEWER, EDITOR, OWNER, OPERATOR = range(6)


class Rule:
    """Who may GET (`read`), and who may send anything else (`write`), for these URL names.

    `query` is added to the address. The other keywords fill the URL's parameters, except
    `project`, which the walk fills. A name that doesn't take one of them ignores it.
    """

    def __init__(self, names, *, read=VIEWER, write=EDITOR, query="", **parameters):
        self.names = names.split()
        self.read = read
        self.write = write
        self.query = query
        self.parameters = parameters
