from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.web.api.structs import StructSerializer
from evalsite.web.api.views import ScopedViewSet
from runs.overview import Overview, overview


class OverviewSerializer(StructSerializer):
    struct = Overview


class ProjectOverview(ScopedViewSet):
    filter_backends = ()

    @extend_schema(operation_id="overview_retrieve", responses=OverviewSerializer)
    def show(self, request: Request) -> Response:
        """What needs attention in the project, and how each suite stands."""
        return Response(overview(self.scope.project).as_json())
