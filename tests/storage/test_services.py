"""S3 and web servers as they really behave."""

import pickle
import subprocess
import sys
import threading
from contextlib import contextmanager

import fsspec
import numpy as np
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server
from werkzeug.utils import send_file

from tests.storage.stores import align, append, batch
from tw_storage import InputError, StoreError, ingest, open_aligned, open_series, unaligned
from tw_storage.drafts import replacing
from tw_storage.store import fence
from tw_storage.store.folder import public_location
from tw_storage.store.transaction import transaction


@contextmanager
def serving(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


def failure(status, code):
    return Response(f"<Error><Code>{code}</Code><Message>no</Message></Error>", status)


class QuirkyS3:
    """moto, behind a `quirk` that may change or answer each PUT."""

    def __init__(self):
        self.moto, self.quirk = DomainDispatcherApplication(create_backend_app), None

    def __call__(self, environ, start_response):
        if self.quirk and environ["REQUEST_METHOD"] == "PUT" and (answer := self.quirk(environ)):
            return answer(environ, start_response)
        return self.moto(environ, start_response)


@pytest.fixture(scope="module")
def server():
    return QuirkyS3()


@pytest.fixture(scope="module")
def s3_endpoint(server):
    with serving(server) as url:
        yield url


@pytest.fixture
def quirk(server, s3):
    yield lambda function: setattr(server, "quirk", function)
    server.quirk = None


def test_a_server_that_rejects_quoted_etags_is_written_to_and_fenced(s3, quirk):
    @quirk
    def like_ceph(environ):
        if '"' in environ.get("HTTP_IF_MATCH", ""):
            return failure(412, "PreconditionFailed")
        return None

    append(f"{s3}/s", batch(0, 3))
    with transaction(f"{s3}/s", "series") as held:
        worker = pickle.loads(pickle.dumps(held.fence))
        worker.put("note", [b"first"])
        first = worker.folder.version("note")
        worker.put("note", [b"second"])
        assert not worker.folder.swap("note", [b"late"], first)
    assert open_series(f"{s3}/s").sizes["series"] == 3


@pytest.mark.parametrize("header", ["HTTP_IF_MATCH", "HTTP_IF_NONE_MATCH"])
def test_a_server_that_ignores_a_condition_is_refused(s3, quirk, header):
    quirk(lambda environ: environ.pop(header, None) and None)
    with pytest.raises(StoreError, match="does not honour"):
        append(f"{s3}/s", batch(0, 3))
    assert fsspec.filesystem("s3").find(s3) == []


def test_a_write_that_is_always_refused_ends(s3, quirk, monkeypatch):
    monkeypatch.setattr(fence, "_PAUSE_SECONDS", 0)
    quirk(lambda environ: "signal" in environ["PATH_INFO"] and failure(412, "PreconditionFailed"))
    with pytest.raises(StoreError, match="refused 8 times"):
        append(f"{s3}/s", batch(0, 3))


def test_a_lock_whose_answer_is_lost_is_still_ours(s3, server, quirk):
    @quirk
    def apply_and_fail(environ):
        if not environ["PATH_INFO"].endswith("journal.json"):
            return None
        server.quirk = None
        Response.from_app(server.moto, environ, buffered=True)
        return failure(500, "InternalError")

    with transaction(f"{s3}/s", "series") as held:
        assert server.quirk is None
        assert fence.read_journal(held.folder)["owner"] == held.fence.owner


def test_brackets_in_a_key_are_no_glob(s3):
    for name in "run1/a", "run[1]/a":
        with replacing(f"{s3}/{name}") as file:
            file.write(name.encode())
    bucket = fsspec.filesystem("s3", use_listings_cache=False)
    assert [bucket.cat_file(key) for key in bucket.find(s3)] == [b"run1/a", b"run[1]/a"]


def web_server(folder, ranges=True):
    """Files only, with no listings."""

    @Request.application
    def app(request):
        if not (file := folder / request.path[1:]).is_file():
            return Response(status=404)
        return send_file(file, request.environ, conditional=ranges)

    return serving(app)


def test_stores_and_inputs_over_http(tmp_path):
    append(tmp_path / "series.zarr", batch(0, 5))
    align(tmp_path / "series.zarr", tmp_path / "aligned.zarr")
    np.save(tmp_path / "a.npy", np.eye(3))
    with web_server(tmp_path) as url:
        ds = open_aligned(f"{url}/aligned.zarr")
        assert ds.load().equals(open_aligned(tmp_path / "aligned.zarr"))
        assert ds.attrs["series_store"] == f"{url}/series.zarr"
        np.testing.assert_array_equal(unaligned(ds)[:, :, 0], batch(0, 5).signal[:, :, 0])
        assert ingest(f"{url}/a.npy", tmp_path / "new.zarr").new_series == 3
        np.save(tmp_path / "a.npy", 2 * np.eye(3))
        with pytest.raises(InputError, match="has changed"):
            ingest(f"{url}/a.npy", tmp_path / "new.zarr")
    with web_server(tmp_path, ranges=False) as url, pytest.raises(StoreError, match="Range"):
        open_aligned(f"{url}/aligned.zarr")


def test_an_azure_location_keeps_its_container():
    url = "abfs://container@account.dfs.core.windows.net/a.zarr"
    assert public_location(f"{url}?sig=secret") == url


def test_reading_needs_no_fcntl(tmp_path):
    append(tmp_path / "s", batch(0, 5))
    np.save(tmp_path / "a.npy", np.eye(3))
    program = (
        "import sys; sys.modules['fcntl'] = None; import tw_storage as tw;"
        "print(len(tw.SeriesStore('s').read(slice(None))), len(next(tw.read_series('a.npy'))))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"5 3\n"
