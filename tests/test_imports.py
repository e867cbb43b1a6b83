"""`scripts/lint` holds the layers. This holds the modules inside each, lazy imports included."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    packages = ("evalsite", "datasets", "metrics", "suites", "runs")
    graph = grimp.build_graph(*packages, exclude_type_checking_imports=True, cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}

    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)
