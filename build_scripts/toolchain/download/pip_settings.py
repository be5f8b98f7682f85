"""A script that prints, as JSON, the options that pip's files and variables give `pip install`.

`pip config list` will not do: newer releases list the files by name rather than by precedence.
"""

import json

from pip._internal.commands import create_command

if __name__ == "__main__":
    parser = create_command("install").parser
    parser.set_defaults(index_url=None, keyring_provider=None)  # to tell whether the user set them
    settings = json.dumps(vars(parser.get_default_values()), default=str)
    # Escaped, or the credentials in its URLs would be redacted on the way to the caller.
    print(settings.replace("/", "\\/").replace("@", "\\u0040"))
