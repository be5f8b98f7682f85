"""`apex-build completion SHELL`"""

import argparse

import shtab

from apex_build.cli import COMMANDS, add_command
from apex_build.cli.flags import add_build_options
from apex_build.cli.outcome import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(no_config=True)  # a wrong file must not disturb every new shell
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)
    parser.epilog = 'To try it in bash: `eval "$(apex-build completion bash)"`'


def run(args: argparse.Namespace) -> Outcome:
    top = argparse.ArgumentParser("apex-build")
    add_build_options(top)  # for the default command
    commands = top.add_subparsers()
    for name in sorted(COMMANDS.keys() - {"backend"}):
        add_command(commands.add_parser(name, help=COMMANDS[name], add_help=False), name)
    for parser in (top, *commands.choices.values()):
        for action in parser._actions:
            if action.nargs != 0 and not action.choices:
                vars(action)["complete"] = shtab.FILE
    script = shtab.complete(top, args.shell) + "\n"
    return Outcome({"script": script}, script, verbatim=True)
