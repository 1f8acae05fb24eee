from itertools import count

import pytest
from fsspec.implementations.local import LocalFileSystem

from tests.flows.train_helpers import shifted_shapes
from tw_flows.models import is_model, load_model, save_model
from tw_model import ResNetTW
from tw_storage import StoreError


@pytest.fixture(scope="module")
def models():
    return [ResNetTW(steps=5, random_state=seed).fit(*shifted_shapes(20)) for seed in (0, 1)]


def test_a_model_on_s3_is_saved_loaded_and_replaced(models, s3):
    assert not is_model(f"{s3}/model")
    for model in models:
        save_model(model, f"{s3}/model")
        assert load_model(f"{s3}/model").fingerprint == model.fingerprint


def test_a_save_that_dies_at_any_point_leaves_the_old_model_or_the_new(models, tmp_path):
    old, new = models
    move, found = LocalFileSystem.mv, []
    for fatal in range(3):
        save_model(old, tmp_path)

        def move_or_die(*arguments, moves=count(), fatal=fatal):  # noqa: B008
            if next(moves) == fatal:
                raise KeyboardInterrupt
            move(*arguments)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(LocalFileSystem, "mv", move_or_die)
            with pytest.raises(KeyboardInterrupt):
                save_model(new, tmp_path)
        found.append(load_model(tmp_path).fingerprint)
    assert found == [old.fingerprint, new.fingerprint, new.fingerprint]


@pytest.mark.parametrize(
    "names", [["notes.txt"], ["model.json"], ["model.json", "weights.safetensors"]]
)
def test_other_files_are_never_overwritten(models, tmp_path, names):
    for name in names:
        (tmp_path / name).write_text("{}")
    with pytest.raises(StoreError, match=f"{tmp_path} .*is not a"):
        save_model(models[0], tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        names, "{}"
    )


def test_a_file_is_not_taken_for_a_folder(models, tmp_path):
    (tmp_path / "data.csv").write_text("1,2")
    with pytest.raises(StoreError, match="is not a model"):
        save_model(models[0], tmp_path / "data.csv")
    with pytest.raises(StoreError, match="there is no model at"):
        load_model(tmp_path / "data.csv")
