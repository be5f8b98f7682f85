"""Small pieces of English that messages share."""

OWN_FOLDER = "~/apex-site"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)


def install_elsewhere(python: str, wheel: str) -> str:
    commands = install_commands(python, wheel, OWN_FOLDER)
    return f"Install it into a folder of your own, which Python then searches first:\n{commands}"


def install_commands(python: str, wheel: str, folder: str) -> str:
    """For an environment that is not the user's to change. The arguments are shell words.

    `pip --user` fails in a venv, a venv on top sees no other venv's torch, and both lose to a site
    module's PYTHONPATH.
    """
    return (
        f"  {python} -m pip install --no-deps --upgrade --target {folder} {wheel}\n"
        f"  export PYTHONPATH={folder}${{PYTHONPATH:+:$PYTHONPATH}}"
    )
