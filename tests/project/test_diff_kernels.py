import shutil
import subprocess
import sys

from modules import ROOT


def test_it_shows_what_differs_from_a_commit_without_the_script(tmp_path):
    def git(*arguments):
        author = "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
        subprocess.run(["git", *author, *arguments], cwd=tmp_path, check=True, capture_output=True)

    def diff(*arguments):
        command = [sys.executable, "scripts/diff_kernels.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for folder in ("cinn_xdsl", "benchmarks", "examples", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    git("init")
    git("add", "cinn_xdsl/*.py")
    git("commit", "-m", "The package alone")
    changed = tmp_path / "cinn_xdsl/runtime/signature.py"
    changed.write_text(changed.read_text() + 'HOST_FUNCTION = "renamed"\n')

    done = diff("HEAD", "--cases", "softmax.mlir", "matmul.r*", "--forms", "llvm", "cuda")
    assert done.returncode == 1 and done.stderr == "2 of 4 texts differ from those of HEAD\n"
    assert "--- HEAD/softmax.mlir.llvm\n+++ working/softmax.mlir.llvm\n" in done.stdout
    assert '\n+define i32 @"renamed"(' in done.stdout and ".cuda" not in done.stdout

    done = diff("--cases", "examples/softmax.mlir", "--forms", "fused")
    assert (done.returncode, done.stdout) == (0, "")

    done = diff("no-such-commit")
    assert done.returncode == 2 and "no-such-commit" in done.stderr
