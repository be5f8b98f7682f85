# Shared by ./apex-build, ./run-tests and the action. bootstrap.py does the installing.

# Each is run, since the Microsoft Store's python3 and python are stubs until one is installed.
find_python() {
  local name
  for name in python3 python python3.{15,14,13,12,11,10} py /usr/bin/python3; do
    if "$name" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' >/dev/null 2>&1; then
      echo "$name"
      return
    fi
  done
  echo "apex-build needs Python 3.10 or newer, with venv (on Debian: python3-venv)." >&2
  return 3
}

# scripts_in ENVIRONMENT
scripts_in() {
  if [ -d "$1/Scripts" ]; then echo "$1/Scripts"; else echo "$1/bin"; fi
}

# is_prepared ROOT FOLDER
is_prepared() {
  "$(scripts_in "$1/$2")/python" -IS "$1/.ci/bootstrap.py" --check "$1/$2" 2>/dev/null
}

# prepare_environment ROOT FOLDER EXTRAS [PIP OPTION ...]
# Installs the project into ROOT/FOLDER, and again whenever its dependencies or files have changed.
prepare_environment() {
  is_prepared "$1" "$2" && return
  local python
  python=$(find_python)
  "$python" -I "$1/.ci/bootstrap.py" "$1/$2" "${@:3}"
}
