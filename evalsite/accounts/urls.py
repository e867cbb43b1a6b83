from django.urls import path

from evalsite.accounts.views import projects

urlpatterns = [
    path("", projects.project_home, name="project-home"),
]
