"""import-linter keeps the packages in layers. This keeps the modules within each in order too."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count. The error names the circle."""
    graph = grimp.build_graph("harness", cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    order = [*TopologicalSorter(imports).static_order()]
    assert order.index("harness.errors") < order.index("harness.cli.main")
