"""The latest checkpoint of a training run, kept within the model's folder until the run ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tw_storage.toolkit.base import JOURNAL, Fence, LocalFolder, open_folder, transaction

from ..models import CHECKPOINTS


@dataclass(frozen=True)
class CheckpointFile:
    """Workers may be sent this. Once its run has lost the lock, it can no longer be saved."""

    fence: Fence
    key: str

    @property
    def lock_file(self) -> str:
        """A worker that sees this shares the folder with the driver."""
        return f"{self.fence.folder}/{JOURNAL}"

    def load(self) -> bytes | None:
        return self.fence.folder.read(self.key)

    def save(self, state: bytes) -> None:
        self.fence.put(self.key, [state])


@contextmanager
def keep_checkpoint(model: str, run: str) -> Iterator[CheckpointFile]:
    """Keep other runs out of `model`. If the block fails, a later run of that name can resume."""
    folder, disposable = open_folder(model), False
    is_new = not folder.fs.exists(folder.root)
    try:
        with transaction(f"{model}/{CHECKPOINTS}", "training") as held:
            try:
                yield CheckpointFile(held.fence, f"{run}.safetensors")
            except ValueError:  # A refusal leaves nothing behind but what earlier runs saved.
                disposable = not any(name.endswith(".safetensors") for name in held.folder.names())
                raise
            disposable = True
    finally:
        if disposable:
            folder.remove(CHECKPOINTS)
            if is_new and isinstance(folder, LocalFolder) and not folder.names():
                folder.discard()
