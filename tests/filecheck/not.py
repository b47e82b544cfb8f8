"""LLVM's `not`, for lit: succeeds if a command exits with an error, but not if it crashes."""

import subprocess
import sys

if __name__ == "__main__":
    sys.exit(0 if subprocess.run(sys.argv[1:]).returncode > 0 else 1)
