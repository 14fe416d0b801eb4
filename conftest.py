import pytest


@pytest.fixture(autouse=True)
def _run_doctests_in_an_empty_folder(request):
    """Examples write files, which must not land in the checkout."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
