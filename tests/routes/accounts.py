from django.contrib.auth.models import User

from evalsite.accounts import keys, members
from tests.routes.rule import ANYONE, EDITOR, OWNER, SIGNED_IN, VIEWER, Rule


def rules(project):
    member, _ = members.invite(project, "newcomer", "viewer", actor="tests")
    editor = User.objects.get(username="editor")
    key, _ = keys.create_key(project, editor, "viewer", name="theirs", actor="tests")
    in_project = {"project_id": project.pk, "pk": member.pk}
    return [
        Rule("account_login account_logout", read=ANYONE, write=ANYONE),
        Rule("sign-in-link", read=ANYONE, write=ANYONE, secret="unknown"),
        Rule(
            "openid_connect_login openid_connect_callback",
            read=ANYONE,
            write=ANYONE,
            provider_id="unreachable",
        ),
        Rule("swagger-ui api:schema", read=ANYONE, write=ANYONE),
        Rule("api:health api:health-ready api:health-live", read=ANYONE, write=ANYONE),
        Rule("home account project-list api:me", read=SIGNED_IN, write=SIGNED_IN),
        Rule("project-create", read=OWNER, write=OWNER),
        Rule("project-home member-list key-list api:key-list"),
        Rule("key-bulk-revoke", write=VIEWER),
        Rule("key-create key-revoke api:key-detail", read=EDITOR, pk=key.pk),
        Rule("project-settings project-delete audit-list", read=OWNER, write=OWNER),
        Rule(
            "member-add member-edit member-link member-remove",
            read=OWNER,
            write=OWNER,
            pk=member.pk,
        ),
        Rule("api:project-list api:project-detail", write=OWNER, pk=project.pk),
        Rule("api:member-list api:member-detail", write=OWNER, **in_project),
        Rule("api:audit-list", read=OWNER, write=OWNER, **in_project),
    ]
