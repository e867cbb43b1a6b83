"""The application, for any WSGI server."""

from django.core.wsgi import get_wsgi_application

from evalsite.startup import start

start(server=True)
application = get_wsgi_application()
