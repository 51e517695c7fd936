"""The `olcvx` command."""

import io
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from olcvx.cli.request import Request
from olcvx.cli.route import route
from olcvx.cli.terminal import tell
from olcvx.errors import OlcvxError, OlcvxWarning

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("route")(Request)


@app.callback(invoke_without_command=True)
def olcvx(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Online convex optimization. Try `olcvx route`, which needs no files."""
    if show_version or context.invoked_subcommand is None:
        print(f"olcvx {version('olcvx')}" if show_version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. A warning or an error is one line on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("always", OlcvxWarning)
        warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
        try:
            asked = typer.main.get_command(app).main(arguments, "olcvx", standalone_mode=False)
            return route(asked) if isinstance(asked, Request) else asked or 0
        except typer.TyperException as error:
            tell(f"Error: {error.format_message().rstrip('.')}. See olcvx route --help.")
            return error.exit_code
        except (OlcvxError, OSError) as error:
            tell(f"Error: {error}")
        except MemoryError:
            tell("Error: Out of memory. Use a smaller network, or split the log and use --state.")
    return 1
