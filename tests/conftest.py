import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """`kiln` caches by default, and tests must not use the developer's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
