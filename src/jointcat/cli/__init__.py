"""The `jointcat` command. Its modules import the library inside each command, so that help is quick."""

import atexit
import gc
import io
import os
import sys
import warnings
from importlib import import_module
from pkgutil import iter_modules

import click

from jointcat import __version__
from jointcat.cli import commands
from jointcat.errors import JointcatError, JointcatWarning


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="jointcat")
def jointcat() -> None:
    """Regression and association models for clustered categorical responses.

    \b
    jointcat analyze wesdr "grade ~ duration + hba1c" --stack grade=right,left
    """


for _module in iter_modules(commands.__path__):
    for _value in vars(import_module(f"{commands.__name__}.{_module.name}")).values():
        if isinstance(_value, click.Command):
            jointcat.add_command(_value)


def main() -> None:
    """Run the command. Bad input ends with one message and status 2."""
    # The libraries make many lasting objects as they load, which the collector would search again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Commands print their result's notices themselves.
    warnings.simplefilter("ignore", JointcatWarning)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(jointcat(prog_name="jointcat", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except JointcatError as error:
        click.echo(f"Error: {error}", err=True)
    except click.Abort:
        click.echo("Stopped.", err=True)
        sys.exit(130)
    except OSError as error:
        # Python would try once more, on leaving, to write what a full disk refused.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        click.echo(f"Error: Cannot write the output: {error}.", err=True)
    sys.exit(2)
