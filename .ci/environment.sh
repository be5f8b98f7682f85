# Shared by ./apex-build and ./run-tests.

find_python() {
  local name
  for name in python3 python3.{14,13,12,11,10} /usr/bin/python3; do
    if "$name" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  echo "apex-build needs Python 3.10 or newer, with venv (on Debian: python3-venv)." >&2
  return 3
}

project_state() {
  (cd "$1" && { pwd; cat pyproject.toml; find build_scripts patcher patches -type f ! -name '*.pyc' | sort; } | cksum)
}

# is_prepared ROOT FOLDER
is_prepared() {
  [ "$(project_state "$1")" = "$(cat "$1/$2/installed" 2>/dev/null)" ]
}

# prepare_environment ROOT FOLDER EXTRAS [PIP OPTION ...]
# Installs the project into ROOT/FOLDER, and again whenever its dependencies or files have changed.
prepare_environment() {
  is_prepared "$1" "$2" && return
  local root=$1 folder=$1/$2 extras=$3 python
  shift 3
  echo "Setting up $folder" >&2
  if ! "$folder/bin/python" -m pip --version >/dev/null 2>&1; then
    python=$(find_python)
    "$python" -m venv --clear "$folder"
  fi
  (cd "$root" && "$folder/bin/python" -m pip install --quiet --editable ".$extras" "$@") >&2
  project_state "$root" >"$folder/installed"
}
