from django.urls import path

from runs.uploads import views

urlpatterns = [
    path("suites/<uuid:pk>/answers/", views.import_dialog, name="suite-answers"),
    path("suites/<uuid:pk>/answers/blank/", views.blank_sheet, name="suite-answers-blank"),
]
