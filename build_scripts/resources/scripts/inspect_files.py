"""Say where `import apex` and its extensions would come from, without running any of them."""

import importlib
import importlib.util
import json
import os
import sys
from typing import Any, Dict, Optional


def locate(name: str) -> Optional[Dict[str, Any]]:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    folders = list(spec.submodule_search_locations or [])
    # Python 3.6 calls a namespace package's origin "namespace", and later ones None.
    origin = spec.origin if spec.origin != "namespace" else None
    return {"file": origin and os.path.abspath(origin), "folder": folders[0] if folders else None}


def main() -> None:
    request = json.loads(sys.argv[1])
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [os.path.abspath(path) for path in sys.path if os.path.abspath(path) != here]
    found = {name: locate(name) for name in request["modules"]}
    facts = {
        "version": sys.version.split()[0],
        "path": list(sys.path),
        "apex": locate("apex"),
        # A package that shares a name with an extension, such as `bnp`, is somebody else's.
        "modules": {n: p["file"] for n, p in found.items() if p and p["file"] and not p["folder"]},
    }  # type: Dict[str, Any]
    sys.path.insert(0, request["cwd"])  # as `python -c`, `python -m` and a script here do
    importlib.invalidate_caches()
    facts["apex_from_cwd"] = locate("apex")
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
