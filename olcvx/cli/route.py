"""`olcvx route`, from its arguments to its output."""

from contextlib import ExitStack

from olcvx.cli import outputs, report, state
from olcvx.cli.request import Request
from olcvx.cli.result import Result
from olcvx.cli.terminal import tell

_INTERRUPTED = 130


def route(request: Request) -> int:
    """Run the command, and return its exit status."""
    path = request.saved_to
    try:
        outputs.check_paths(request, None)
        with ExitStack() as stack:
            if path:
                waiting = f"Waiting for another run to finish with {path}."
                stack.enter_context(state.locked(path, lambda: tell(waiting)))
            result = Result(request)
            outputs.check(result)
            result.learn()
        result.answer()
        outputs.write(result)
        report.show(result)
    except KeyboardInterrupt:
        tell("Interrupted." + f" {path} is whole: run the same command to go on." * bool(path))
        return _INTERRUPTED
    return 0
