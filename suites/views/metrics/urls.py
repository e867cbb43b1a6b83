from django.urls import path

from suites.views.metrics import views

urlpatterns = [
    path("suites/<uuid:pk>/metrics/", views.metrics_tab, name="suite-metrics"),
    path("suites/<uuid:pk>/metrics/add/", views.choose_metric, name="suite-metric-choose"),
    path("suites/<uuid:pk>/metrics/new/", views.add_metric, name="suite-metric-add"),
    path("suites/<uuid:pk>/metrics/edit/", views.edit_metric, name="suite-metric-edit"),
    path("suites/<uuid:pk>/metrics/delete/", views.delete_metric, name="suite-metric-delete"),
]
