"""A form as an open browser tab holds it, for the Django test client."""

from html.parser import HTMLParser
from urllib.parse import urljoin

from django.utils.html import strip_tags


class _Forms(HTMLParser):
    """Each form's address, and the values that a browser would send."""

    def __init__(self, text):
        super().__init__()
        self.found = []
        self.form = self.control = None
        self.in_template = False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        named = dict(attributes)
        if tag == "form":
            self.form = named | {"values": {}}
            self.found.append(self.form)
        self.in_template |= tag == "template"
        if self.form is None or self.in_template or "disabled" in named:
            return
        if tag == "option" and self.control:
            is_chosen = "selected" in named or self.control["values"][-1] is None
            self.control["reads_text"] = is_chosen and "value" not in named
            if is_chosen:
                self.control["values"][-1] = named.get("value") or ""
        elif tag in ("select", "textarea") and "name" in named:
            values = self.form["values"].setdefault(named["name"], [])
            values.append(None if tag == "select" else "")
            self.control = {"values": values, "reads_text": tag == "textarea"}
        elif tag == "input" and "name" in named and named.get("type") not in ("file", "submit"):
            is_box = named.get("type") in ("checkbox", "radio")
            if not is_box or "checked" in named:
                value = named.get("value") or ("on" if is_box else "")
                self.form["values"].setdefault(named["name"], []).append(value)

    def handle_data(self, text):
        if self.control and self.control["reads_text"]:
            self.control["values"][-1] += text.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag == "option" and self.control:
            self.control["reads_text"] = False
        elif tag in ("select", "textarea"):
            self.control = None
        elif tag == "template":
            self.in_template = False
        elif tag == "form":
            self.form = None


class Tab:
    """Holds the page's form that posts, or the one with this id. A refusal replaces it."""

    def __init__(self, client, url, form_id=None):
        self.client, self.url, self.form_id = client, url, form_id
        self._show(client.get(url))

    def _show(self, reply):
        self.reply = reply
        if reply.status_code != 200:
            return
        forms = [each for each in _Forms(reply.text).found if "seen" in each["values"]]
        if self.form_id:
            forms = [each for each in forms if each.get("id") == self.form_id]
        self.values = forms[0]["values"] if forms else {}
        self.url = urljoin(self.url, forms[0].get("action", "")) if forms else self.url

    def send(self, to=None, **typed):
        values = {name: [v for v in each if v is not None] for name, each in self.values.items()}
        self._show(self.client.post(to or self.url, values | typed))
        return self

    @property
    def is_saved(self):
        return self.reply.status_code == 302

    @property
    def changes(self):
        """What a refused form says has changed."""
        notice = self.reply.text.partition('class="stale"')[2].partition("</ul>")[0]
        return [strip_tags(each) for each in notice.split("<li>")[1:]]
