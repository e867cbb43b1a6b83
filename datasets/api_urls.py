from datasets.api.cases import Cases, Versions
from datasets.api.datasets import Datasets
from evalsite.web.api.routing import Router

router = Router()
router.register("datasets", Datasets, basename="dataset")
router.register("datasets/<uuid:dataset_id>/cases", Cases, basename="case")
router.register("datasets/<uuid:dataset_id>/versions", Versions, basename="dataset-version")
urlpatterns = router.urls
