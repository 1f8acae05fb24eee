"""The `resnet-tw` command."""

import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from . import stages

app = App(
    name="resnet-tw",
    help="Align and average time series with one trained network.",
    version=lambda: version("resnet-tw"),
    default_parameter=Parameter(negative=()),
)
for order, command in enumerate((stages.ingest, stages.train, stages.align, stages.report)):
    app.command(command, sort_key=order)
app.command(f"{__name__}.query:app", name="query", help="Answer questions from an aligned store.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A fault that the user can mend gets one line."""
    # `kill` and `docker stop` unwind as Ctrl-C does, which stops the engines.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        summary = app(
            arguments, result_action="return_value", print_error=False, exit_on_error=False
        )
    except CycloptsError as error:
        return _fail(error, status=2)
    except (ValueError, OSError) as error:
        return _fail(error, status=1)
    except KeyboardInterrupt:
        return _fail("interrupted", status=130)
    if summary:
        print(summary)
    return 0


def _fail(cause: object, *, status: int) -> int:
    print("resnet-tw:", *str(cause).split(), file=sys.stderr)
    return status
