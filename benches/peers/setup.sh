#!/usr/bin/env bash
# setup.sh DIR: installs the peers in DIR/venv and writes the cases to DIR/cases (about 5 minutes, 8 GB).
set -euo pipefail
here=$(dirname "$(realpath "$0")")
export ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1 PYTHONDONTWRITEBYTECODE=1
python3 -m venv "$1/venv"
python=$1/venv/bin/python
"$python" -m pip install -q -r "$here/requirements.txt"
# OpenVINO reports its use whenever this package is present.
"$python" -m pip uninstall -q -y openvino-telemetry
"$python" "$here/loops.py" "$1/cases"
"$python" "$here/networks.py" "$1/cases"
