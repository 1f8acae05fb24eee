"""The latest checkpoint of a training run, kept within the model's folder until the run ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tw_storage.toolkit.base import JOURNAL, Fence, LocalFolder, open_folder, transaction

from ..models import CHECKPOINTS


@dataclass(frozen=True)
class CheckpointFile:
    """A checkpoint's file, which can be sent to workers. Saving fails once the lock is lost."""

    fence: Fence
    key: str

    @property
    def lock_file(self) -> str:
        """A file that a worker can see only if it shares the folder with the driver."""
        return f"{self.fence.folder}/{JOURNAL}"

    def load(self) -> bytes | None:
        return self.fence.folder.read(self.key)

    def save(self, state: bytes) -> None:
        self.fence.put(self.key, [state])


@contextmanager
def keep_checkpoint(model: str, run: str) -> Iterator[CheckpointFile]:
    """Lock `model` and yield its checkpoint, which is kept for resuming if the block fails."""
    folder, disposable = open_folder(model), False
    is_new = not folder.fs.exists(folder.root)
    try:
        with transaction(f"{model}/{CHECKPOINTS}", "training") as held:
            try:
                yield CheckpointFile(held.fence, f"{run}.safetensors")
            except ValueError:  # After a refusal, clean up unless a checkpoint was saved.
                disposable = not any(name.endswith(".safetensors") for name in held.folder.names())
                raise
            disposable = True
    finally:
        if disposable:
            folder.remove(CHECKPOINTS)
            if is_new and isinstance(folder, LocalFolder) and not folder.names():
                folder.discard()
