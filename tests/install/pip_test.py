"""The Python package as pip installs it. The build uses this interpreter's setuptools."""

import shutil
from pathlib import Path

import pytest
from programs import ROOT, run, run_python

pytestmark = pytest.mark.packaging


def pip(command, *arguments):
    flags = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
    run_python("-m", "pip", command, *flags, *arguments, PYTHONPATH="")


def wheel(checkout):
    pip("wheel", checkout / "client/python")
    return next(Path().glob("stepwell-*-py3-none-any.whl"))


def git_url(checkout):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run("git", "-C", checkout, *author, *command)
    return f"git+file://{checkout}#subdirectory=client/python"


def files_in(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_package_is_whole_and_runs_the_example(source, server, tmp_path):
    checkout, target = tmp_path / "checkout", tmp_path / "target"
    leftovers = shutil.ignore_patterns("build", "*.egg-info")
    shutil.copytree(ROOT / "client/python", checkout / "client/python", True, leftovers)
    shutil.copy(ROOT / "LICENSE", checkout)
    pip("install", "--target", target, source(checkout))

    assert files_in(target / "stepwell") == files_in(ROOT / "client/python/stepwell")
    assert "Apache License" in next(target.glob("*.dist-info/**/LICENSE")).read_text()
    example = ROOT / "client/examples/adadelta.py"
    output = run_python(example, server.address, PYTHONPATH=str(target))
    assert output.startswith("stopped after 844 steps")
