"""What import-linter cannot say about the source."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    path: ast.parse(path.read_text())
    for package in ("grammar", "server")
    for path in (ROOT / package).rglob("*.py")
}


def test_no_two_classes_share_a_name():
    statements = (statement for module in MODULES.values() for statement in module.body)
    names = Counter(each.name for each in statements if isinstance(each, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []


def test_every_folder_says_what_it_is_for():
    for folder in {path.parent for path in MODULES}:
        assert ast.get_docstring(MODULES[folder / "__init__.py"]), folder
