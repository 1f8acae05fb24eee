import pytest

from tw_storage import StoreError
from tw_storage.pointer import Pointer, Release, current_store


def test_the_file_and_its_folder_lead_to_the_current_store(tmp_path, monkeypatch):
    pointer = Pointer(Release("new", "new.zarr"), Release("old", "old.zarr"))
    pointer.write(str(tmp_path))

    assert Pointer.read(str(tmp_path)) == pointer
    for path in (tmp_path, f"{tmp_path}/", tmp_path / "current.json"):
        assert current_store(path) == f"{tmp_path}/new.zarr"
    assert current_store(tmp_path / "old.zarr") == f"{tmp_path}/old.zarr"
    monkeypatch.chdir(tmp_path)
    assert current_store("current.json") == "./new.zarr"


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"current": "x"}', '{"current": {"a": 1}}'])
def test_another_programs_file_is_refused(tmp_path, text):
    (tmp_path / "current.json").write_text(text)
    with pytest.raises(StoreError, match=r"current\.json"):
        current_store(tmp_path)
