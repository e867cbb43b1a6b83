"""What the route walk expects of a route. Each module beside this one has `rules(project)`."""

ANYONE, SIGNED_IN, VIEWER, EDITOR, OWNER = range(5)


class Rule:
    """Who may GET (`read`), and who may send anything else (`write`), for these URL names.

    `query` is added to the address. `shared` marks a route whose `pk` is no project's, such as a
    built-in metric's. The other keywords fill the URL's parameters, except `project`, which the
    walk fills. A name that doesn't take one of them ignores it.
    """

    def __init__(self, names, *, read=VIEWER, write=EDITOR, query="", shared=False, **parameters):
        self.names = names.split()
        self.read = read
        self.write = write
        self.query = query
        self.shared = shared
        self.parameters = parameters
