"""Installs what scripts/package has built, in private folders. scripts/test-python runs this."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import xdplane

PACKAGES = Path(os.environ["XDPLANE_PACKAGES"])
[DEB], [TARBALL], [WHEEL] = (list(PACKAGES.glob(it)) for it in ("*.deb", "*.tar.gz", "*.whl"))


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dpkg(root, *arguments):
    (root / "var/lib/dpkg/updates").mkdir(parents=True, exist_ok=True)
    (root / "var/lib/dpkg/status").touch()
    forced = "--force-not-root,bad-path,depends,script-chrootless"
    return run("dpkg", f"--root={root}", f"--log={root}/var/log", forced, *arguments)


@pytest.fixture(scope="module", params=["deb", "tarball"])
def prefix(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    if request.param == "deb":
        dpkg(root, "--install", DEB)
        return root / "usr"
    run("tar", "-xf", TARBALL, "-C", root, "--strip-components=1")
    return root


def test_this_is_an_ordinary_user_with_the_installed_wheel():
    assert os.geteuid() != 0
    assert Path(xdplane.__file__).is_relative_to(sys.prefix)


def test_the_wheel_suits_every_python_and_has_types():
    assert WHEEL.name.startswith(f"xdplane-{xdplane.__version__}-cp39-abi3-manylinux")
    names = {Path(name).name for name in zipfile.ZipFile(WHEEL).namelist()}
    assert {"py.typed", "_native.pyi", "_native.abi3.so", "LICENSE-MIT"} <= names


def test_mypy_checks_a_users_code(tmp_path):
    lines = [
        "import xdplane",
        'engine = xdplane.Engine("block", seed="1")',
        "engine.run(b'').verdikt",
    ]
    (tmp_path / "user.py").write_text("\n".join(lines))
    found = subprocess.run(["mypy", "user.py"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"user.py:(\d): error.*\[(.*)\]", found) == [
        ("2", "arg-type"),
        ("3", "attr-defined"),
    ]


def test_apt_can_satisfy_the_debs_dependencies():
    assert "libc6 (>= " in run("dpkg-deb", "--field", DEB, "Depends")
    assert "Inst xdplane" in run("apt-get", "--simulate", "--reinstall", "install", DEB)


def test_removing_the_deb_leaves_nothing(tmp_path):
    dpkg(tmp_path, "--install", DEB)
    assert dpkg(tmp_path, "--verify", "xdplane") == ""
    dpkg(tmp_path, "--purge", "xdplane")
    assert [path.name for path in tmp_path.iterdir()] == ["var"]


def test_the_command_replays_a_capture(prefix, tmp_path):
    command, capture = [prefix / "bin/xdplane", "run"], tmp_path / "traffic.pcapng"
    run(*command, "pass", "--generate", "1000", "-w", capture)
    assert json.loads(run(*command, "bounce", "-r", capture, "--json"))["verdicts"]["TX"] == 1000


def test_each_command_has_a_man_page_and_completions(prefix):
    listing = run(prefix / "bin/xdplane", "--help").split("Commands:\n")[1].split("\n\n")[0]
    commands = set(re.findall(r"^  (\w+)", listing, re.MULTILINE)) - {"help"}
    assert {"run", "test", "attach"} <= commands
    assert all((prefix / f"share/man/man1/xdplane-{it}.1.gz").is_file() for it in commands)
    assert "--generate" in run("man", "-M", prefix / "share/man", "xdplane-run")

    script = prefix / "share/bash-completion/completions/xdplane"
    complete = (
        'COMP_WORDS=(xdplane tra); COMP_CWORD=1; _xdplane xdplane tra xdplane; echo "$COMPREPLY"'
    )
    assert run("bash", "-c", f'source "$0"; {complete}', script) == "trace\n"
    [zsh] = prefix.glob("share/zsh/*/_xdplane")
    assert zsh.read_text().startswith("#compdef xdplane")
    assert (
        "complete -c xdplane"
        in (prefix / "share/fish/vendor_completions.d/xdplane.fish").read_text()
    )


def test_the_unit_is_where_systemd_looks(prefix):
    assert "ExecStart=xdplane run" in (prefix / "lib/systemd/system/xdplane@.service").read_text()


@pytest.mark.parametrize("prefix", ["deb"], indirect=True)
def test_the_ci_recipes_pass_a_sound_project_and_fail_a_careless_one(prefix, tmp_path):
    examples = prefix / "share/doc/xdplane/examples"
    commands = re.findall(r"- run: (.*)", (examples / "github.yml").read_text())
    assert commands == re.findall(
        r"^    - (.*)", (examples / "gitlab.yml").read_text(), re.MULTILINE
    )

    shutil.copytree(Path(__file__).with_name("programs"), tmp_path / "bpf")
    careless = (tmp_path / "bpf/careless.c").rename(tmp_path / "careless.c")
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/maps.toml").write_text(
        'format = 1\nprogram = "../bpf/maps.c"\n[[test]]\nname = "passes"\n'
        'packet = { udp.dst_port = 53 }\nexpect.verdict = "PASS"\n'
    )
    (tmp_path / "test_maps.py").write_text("def test_runs(xdp): xdp('bpf/maps.c').run(bytes(60))")
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}}
    for command in commands:
        run("sh", "-c", command, **options)
    assert all((tmp_path / it).stat().st_size for it in ("specs.xml", "pytest.xml", "lcov.info"))

    careless.rename(tmp_path / "bpf/careless.c")
    assert subprocess.run(["sh", "-c", commands[0]], capture_output=True, **options).returncode == 1


def test_the_examples_in_the_guide_pass(pytester):
    guide = Path(__file__).with_name("python.md").read_text()
    [program], blocks = (
        re.findall(rf"```{it}\n(.*?)```", guide, re.DOTALL) for it in ("c", "python")
    )
    (pytester.path / "limit.c").write_text(program)
    pytester.makepyfile(test_limit="\n".join(blocks))
    pytester.runpytest_subprocess().assert_outcomes(passed=guide.count("\ndef test_"))
