"""Progress bars. They are drawn only while a command has given them a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console
from rich.text import Text

if TYPE_CHECKING:
    from tw_storage.toolkit.base import Progress

screen: ContextVar[Console | None] = ContextVar("screen", default=None)


class CountColumn(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        count = f"{task.completed:,.0f}" if task.completed or task.total else ""
        total = f" of {task.total:,.0f}" if task.total else ""
        return Text(count + total + (f", {task.speed:,.0f}/s" if task.speed else ""))


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    console = screen.get()
    with bars.Progress(
        bars.TextColumn(description),
        bars.BarColumn(),
        CountColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        disable=console is None or not console.is_terminal,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as display:
        bar = display.add_task(description, total=None)
        yield lambda done, total: display.update(bar, completed=done, total=total)
