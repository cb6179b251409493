"""What CMake installs and packs, as its users meet it."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from programs import BIN, ROOT, run

pytestmark = pytest.mark.packaging

WITHOUT_GRPC = ["-DCMAKE_DISABLE_FIND_PACKAGE_gRPC=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_Protobuf=ON"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved, as a package's is."""
    first = tmp_path_factory.mktemp("installed") / "first"
    # Installing all at once would replace the manifest of a real installation, which root may own.
    for component in ("libraries", "programs"):
        run("cmake", "--install", BIN.parent, "--prefix", first, "--component", component)
    return first.rename(first.with_name("moved"))


def minimum_found_by(program):
    return json.loads(run(program, "minimize", "(x-2)^2", "--start=x=0", "--json"))["parameters"]


def configure_consumer(prefix, *options, status=0):
    shutil.copytree(ROOT / "tests/install/consumer", ".", dirs_exist_ok=True)
    for example in ("adadelta.cc", "in_process.cc"):
        shutil.copy(ROOT / "client/examples" / example, ".")
    options += (f"-DCMAKE_PREFIX_PATH={prefix}",)
    return run("cmake", "-G", "Ninja", "-S", ".", "-B", "build", *options, status=status)


def test_the_command_line_finds_its_private_server_even_through_a_link(prefix):
    Path("link").symlink_to(prefix / "bin/stepwell")
    assert minimum_found_by("./link") == pytest.approx({"x": 2})


def test_each_shell_finds_its_completion(prefix):
    for shell, script in {
        "bash": "bash-completion/completions/stepwell",
        "fish": "fish/vendor_completions.d/stepwell.fish",
        "zsh": "zsh/vendor-completions/_stepwell",
    }.items():
        assert (prefix / "share" / script).read_text() == run(BIN / "stepwell", "completion", shell)


def test_the_headers_take_one_name_in_include(prefix):
    assert os.listdir(prefix / "include") == ["stepwell"]


def test_the_protocol_compiles_from_include(prefix):
    services = ["stepwell/v1/run_service.proto", "stepwell/v1/session_service.proto"]
    run("protoc", f"-I{prefix}/include", "--descriptor_set_out=protocol", *services)
    assert b"SessionService" in Path("protocol").read_bytes()


def test_another_project_links_the_core_without_grpc(prefix):
    configure_consumer(prefix, *WITHOUT_GRPC)
    run("cmake", "--build", "build")
    assert run("build/in_process") == "w=2\n"


def test_another_project_links_the_client(prefix, server):
    configure_consumer(prefix)
    run("cmake", "--build", "build", "--target", "adadelta")
    assert run("build/adadelta", server.address).startswith("stopped after 844 steps")


def test_a_project_that_insists_on_the_client_is_told_that_it_needs_grpc(prefix):
    errors = configure_consumer(prefix, "-DCOMPONENTS=client", *WITHOUT_GRPC, status=1)
    assert "which needs gRPC" in " ".join(errors.split())


def test_the_core_alone_is_configured_for_installing_without_grpc():
    options = ["-DSTEPWELL_SERVICE=OFF", "-DSTEPWELL_TESTS=OFF", *WITHOUT_GRPC]
    run("cmake", "-G", "Ninja", "-S", ROOT, "-B", ".", *options)
    assert [path.name for path in Path().rglob("stepwell-c*-release.cmake")] == [
        "stepwell-core-release.cmake"
    ]


def test_the_debian_package_runs_and_depends_on_what_it_loads():
    run("cpack", "--config", BIN.parent / "CPackConfig.cmake", "-B", Path.cwd())
    (package,) = Path().glob("stepwell_*.deb")
    assert "libgrpc++" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, "root")
    assert minimum_found_by("root/usr/bin/stepwell") == pytest.approx({"x": 2})
    assert "Apache License" in Path("root/usr/share/doc/stepwell/copyright").read_text()


def test_every_statement_of_the_version_agrees(prefix):
    version = run(prefix / "bin/stepwell", "--version").split()[-1]
    for file, pattern in {
        "CHANGELOG.md": r"## (\S+)",
        "client/python/pyproject.toml": r'version = "(.+)"',
        "docker/kustomization.yaml": r"newTag: (.+)}",
    }.items():
        assert re.search(pattern, (ROOT / file).read_text())[1] == version, file
