# Gets all that the tests and linters need, and puts it on PATH. Run from the project's root.
source .ci/environment.sh

# Tests that need Slurm skip, with the reason, where it cannot be installed.
install_system_packages() {
  local pair missing=()
  for pair in g++:g++ git:git openssl:openssl slurmctld:slurmctld slurmd:slurmd sbatch:slurm-client munged:munge; do
    PATH=$PATH:/usr/sbin command -v "${pair%%:*}" >/dev/null || missing+=("${pair##*:}")
  done
  find_python >/dev/null 2>&1 || missing+=(python3-venv python3-dev)
  [ ${#missing[@]} = 0 ] && return
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
  else
    echo "Some tests need these Debian packages, which take root to install: ${missing[*]}" >&2
  fi
}

# The tests' torch is for CUDA 13.2. Without that toolkit, they use NVIDIA's wheels of it.
provide_nvcc() {
  [[ $(nvcc --version 2>/dev/null) == *"release 13.2"* ]] && return
  local folder=$PWD/.venv-test/cuda
  if [ ! -x "$folder/nvidia/cu13/bin/nvcc" ]; then
    pip install --quiet --upgrade --target "$folder" "cuda-toolkit[nvcc,crt,nvvm,cudart,cccl,profiler]==13.2.*"
  fi
  export PATH=$folder/nvidia/cu13/bin:$PATH
}

install_system_packages
# Strict mode lays the three source folders out as the one package that mypy can check.
prepare_environment "$PWD" .venv-test "[quick-test,test,lint]" --config-settings editable_mode=strict
export PATH=$PWD/.venv-test/bin:$PATH
provide_nvcc
