"""The `resnet-tw` command."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from tw_storage import InputError, StoreError

from ..config import refuse_credentials
from ..display.escaping import without_controls
from ..engines import telemetry
from ..engines.preflight import ClusterError
from . import flows, query, stages

app = App(
    name="resnet-tw",
    help="Align and average time series with one trained network.",
    version=lambda: version("resnet-tw"),
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative_iterable=()),
)
COMMANDS: tuple[Callable[..., object], ...] = (
    *(flows.demo, flows.run),
    *(stages.ingest, stages.train, stages.align, stages.remove),
    *(query.app, stages.report, stages.info),
    *(flows.serve, flows.retrain, flows.rollback),
)
for order, command in enumerate(COMMANDS):
    if isinstance(command, App):
        command.sort_key = order
        app.command(command)
    else:
        app.command(command, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A fault that the user can mend gets one line."""
    # `kill` and `docker stop` unwind as Ctrl-C does, which stops the engines.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    telemetry.opt_out()  # Prefect reads its settings when it is imported.
    # By default torch's idle threads spin, on the cores that storage and the engines need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # The libraries' million objects all stay alive, and searching them for garbage takes seconds.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        summary = _parse(sys.argv[1:] if arguments is None else arguments)()
    except CycloptsError as error:
        return _fail(error, status=2)
    except _mendable_faults() as error:
        return _fail(error, status=1)
    except KeyboardInterrupt:
        return _fail("interrupted", status=130)
    if summary:
        _print(summary)
    return 0


def _parse(arguments: Sequence[str]) -> Callable[[], object]:
    refuse_credentials(*arguments)
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except ValueError as refusal:  # The model's settings check themselves.
        raise InputError(str(refusal)) from None
    return partial(command, *bound.args, **bound.kwargs)


def _print(summary: object) -> None:
    encoding = sys.stdout.encoding  # It may lack letters of the user's labels.
    try:
        print(
            without_controls(str(summary)).encode(encoding, "backslashreplace").decode(encoding),
            flush=True,
        )
    except BrokenPipeError:  # As after `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _mendable_faults() -> tuple[type[Exception], ...]:
    # s3fs lets botocore's errors through, such as missing credentials. For a URL whose file system
    # is not installed, fsspec's ImportError names the package.
    from botocore.exceptions import BotoCoreError

    return InputError, StoreError, ClusterError, OSError, ImportError, BotoCoreError


def _fail(cause: object, *, status: int) -> int:
    print("resnet-tw:", *map(without_controls, str(cause).split()), file=sys.stderr)
    return status
