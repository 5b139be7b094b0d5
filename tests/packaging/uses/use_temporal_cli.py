import subprocess
import sys

shown = subprocess.check_output([sys.executable, "-m", "thena_cli", "worker", "--help"], text=True)
assert "--task-queue" in shown
