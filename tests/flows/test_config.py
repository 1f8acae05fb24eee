import pytest

from tw_flows.cli import app
from tw_flows.config import PipelineConfig
from tw_storage import InputError

MINIMAL = 'inputs = ["in"]\nout = "out"\n'


def load(folder, text):
    file = folder / "pipeline.toml"
    file.write_bytes(text.encode())
    return PipelineConfig.load(str(file))


def test_toml_and_flags_fill_the_same_config(tmp_path):
    config = load(
        tmp_path,
        MINIMAL
        + """
        [ingest]
        dask = "tcp://scheduler:8786"
        read = {window = [1, 0.5], signal = ["a", "b"], header = false}
        [train]
        workers = 2
        ignore_labels = true
        model = {steps = 30, free_ends = true, channels = [0, 2]}
        """,
    )
    ingest = "--dask tcp://scheduler:8786 --window 1 0.5 --signal a --signal b --no-header"
    train = "--workers 2 --ignore-labels --steps 30 --free-ends --channels 0 --channels 2"
    assert app.parse_args(f"ingest x --out y {ingest}")[1].arguments["config"] == config.ingest
    assert app.parse_args(f"train x --out y {train}")[1].arguments["config"] == config.train


def test_relative_paths_start_from_the_file(tmp_path):
    config = load(tmp_path, 'inputs = ["in/*.csv", "/data", "s3://bucket/in"]\nout = "./out"')
    assert config.inputs == (f"{tmp_path}/in/*.csv", "/data", "s3://bucket/in")
    assert config.out == f"{tmp_path}/out"


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load(tmp_path, "\ufeff" + MINIMAL.replace("\n", "\r\n")) == load(tmp_path, MINIMAL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MINIMAL + "[train.model]\nstpes = 3", "unknown key train.model.stpes"),
        (MINIMAL + "[shedule]\nevery = 3", "unknown key shedule"),
        (MINIMAL + "[train.model]\nsteps = '3'", "train.model.steps: .*integer"),
        (MINIMAL + "[align]\nworkers = 0", "align: workers must be at least 1"),
        (MINIMAL + "[schedule]\nevery = 3\ncron = '* * * * *'", "schedule: give either"),
        (MINIMAL + "[train", "is not TOML"),
        ('inputs = ["in"]', "out: Field required"),
        ('inputs = []\nout = "out"', "inputs is empty"),
    ],
)
def test_a_fault_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"pipeline.toml.*{cause}"):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "location",
    [
        "s3://KEY:hunter2@bucket/in",
        "s3://KEY:hunter2/with+slash@bucket/in",
        "zip://a.csv::sftp://me:hunter2@host/a.zip",
        "https://host/a.csv?X-Amz-Date=1&X-Amz-Signature=hunter2",
        "https://host/a.csv?token=hunter2",
    ],
)
def test_a_secret_in_a_url_is_refused_and_not_repeated(tmp_path, location):
    with pytest.raises(InputError, match="password or token") as refusal:
        load(tmp_path, f'inputs = ["{location}"]\nout = "out"')
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "location",
    [
        "tls://scheduler:8786",
        "http://host:9000/me@home/a.csv?download=1",
        "abfs://container@account.dfs.core.windows.net/in",
        "s3://bucket/10:30/me@home/day-?.csv",
    ],
)
def test_other_urls_pass(tmp_path, location):
    assert load(tmp_path, f'inputs = ["{location}"]\nout = "out"').inputs == (location,)
