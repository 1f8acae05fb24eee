import pytest

from tests.storage.layouts import read


@pytest.fixture
def parse(tmp_path):
    """Reads the content of a file, and that of a table of events if one is given."""

    def parse(content, name="data.csv", events=None, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        if events:
            (tmp_path / "events.csv").write_text(events)
            options["events"] = tmp_path / "events.csv"
        return read(tmp_path / name, **options)

    return parse
