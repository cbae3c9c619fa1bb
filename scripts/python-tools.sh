# The Python tools that build and check the package. Sourced by the other scripts.

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
python_tools=$target/python-tools
# The wheel suits every Python from 3.9 on, so PyO3 need not look at one. With these set for every
# build, Cargo compiles it only once.
export PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1

# Installs them into a virtual environment, unless that is up to date.
install_python_tools() {
  ! cmp -s python/requirements-dev.txt "$python_tools/requirements.txt" || return 0
  python3 -m venv --clear "$python_tools"
  "$python_tools/bin/pip" install --quiet --disable-pip-version-check -r python/requirements-dev.txt
  cp python/requirements-dev.txt "$python_tools/requirements.txt"
}
