"""What a bundle's installer refuses and leaves behind, on bundles of one tiny package."""

import os
import platform
import shutil
import signal
import subprocess
import time

import pytest
from bundling import add_package, bundle, install, installed, locked, programs, small_disk
from support import HOST, assert_refused, refusing_server, run, snapshot, user_variables

from recipe.repackage.platforms import PLATFORMS

pytestmark = [
    pytest.mark.only_on("linux", reason="A bundle installs only there."),
    # One worker makes the bundles.
    pytest.mark.xdist_group("bundle-installer"),
]

ODD_NAME = "-a $(touch hacked) `b` {{ c }} 'd' \"e\" # [linux] é\n.txt"
# A package's script that lets a test stop an installation half way.
POST_LINK = """
[ -z "$TEST_STARTED" ] || { touch "$TEST_STARTED"; sleep 60; }
[ -z "$TEST_BREAK" ] || rm "$PREFIX/postconda.tar.bz2"
[ -z "$TEST_FILL" ] || cat /dev/zero > "$PREFIX/filling" 2>/dev/null
exit 0
"""


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    files = {"share/gadget": "1", "bin/.gadget-post-link.sh": POST_LINK}
    add_package(folder / "channel", "gadget", subdir=HOST.platform, files=files)
    (folder / ODD_NAME).write_text("odd")
    (folder / "app" / "empty").mkdir(parents=True)
    (folder / "app" / "start").write_text("#!/bin/sh\necho started\n")
    (folder / "app" / "start").chmod(0o755)
    (folder / "app" / "linked").symlink_to(folder / ODD_NAME)
    added = ["--add", folder / ODD_NAME, "--add", folder / "app"]
    places = ["--channel", folder / "channel", "--output", folder / "my robot.sh"]
    bundle(HOST.platform, "gadget", *added, *places)
    return folder / "my robot.sh"


def assert_nothing_installed(result, folder, *phrases):
    assert_refused(result, *phrases)
    assert not list(folder.iterdir())


@pytest.fixture
def disk(tmp_path):
    (tmp_path / "disk").mkdir()
    return tmp_path / "disk"


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_added_files_land_in_one_folder_under_their_own_names(tiny, disk, shell):
    prefix = disk / "new" / "robot"
    printed = install(tiny, "-p", prefix, shell=shell, cwd=disk, LC_ALL="C").stdout
    assert printed.splitlines() == [
        f"Installing gadget in {prefix} ...",
        "  1/4 Unpacking the packages",
        "  2/4 Putting them in place",
        "  3/4 Adding compiled Python files, and any files of your own",
        "  4/4 Writing it all to the disk",
        f"Installed. Its programs are in {prefix}/bin",
        f"The added files are in {prefix}/files",
    ]
    assert (prefix / "files" / ODD_NAME).read_text() == "odd"
    assert (prefix / "files/app/linked").read_text() == "odd"
    assert not (prefix / "files/app/linked").is_symlink()
    assert (prefix / "files/app/empty").is_dir()
    assert run(prefix / "files/app/start").stdout == "started\n"
    assert "  files/app\n" in (prefix / "BUNDLE.txt").read_text()
    assert (prefix / "bundle.lock").read_text() == tiny.with_suffix(".lock").read_text()
    left = {path.name for path in prefix.iterdir()} - {".nonadmin"}
    assert left == {"BUNDLE.txt", "bundle.lock", "bin", "conda-meta", "files", "share"}
    assert not list(disk.rglob("hacked"))
    run("sha256sum", "--check", f"{tiny.name}.sha256", cwd=tiny.parent)


@pytest.mark.parametrize(
    "arguments", [[], ["robot"], ["-b", "-p", "~/robot/"], ["--prefix=./robot"], ["-bp", "robot"]]
)
def test_the_folder_may_be_named_in_any_usual_way(tiny, tmp_path, disk, arguments):
    renamed = shutil.copy(tiny, tmp_path / "robot")
    install(renamed, *arguments, cwd=disk, HOME=str(disk))
    assert os.listdir(disk) == ["robot"]
    assert installed(disk / "robot") == locked(tiny)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["-p"], "name is missing"),
        (["-p", ""], "name is missing"),
        (["-u", "-p", "robot"], "no option -u"),
        (["one", "two"], "name one folder"),
        (["-p", "my robot"], "has a space"),
        (["-p", "$(touch+hacked)"], "special to the shell"),
        (["-p", "robot,v2"], "a comma"),
        (["-p", "robot]2"], "special to the shell"),
        (["-p", "robot{2}"], "special to the shell"),
        (["-p", "o'brien/robot"], "special to the shell"),
        (["-p", "é" * 55], "longer than 110 bytes"),
    ],
)
def test_bad_arguments_are_refused(tiny, disk, arguments, phrase):
    result = install(tiny, *arguments, cwd=disk, check=False, HOME=str(disk))
    assert_nothing_installed(result, disk, phrase)


def test_a_link_to_a_folder_with_a_comma_is_refused(tiny, tmp_path, disk):
    (disk / "a,b").mkdir()
    (tmp_path / "link").symlink_to(disk / "a,b")
    result = install(tiny, tmp_path / "link" / "env", check=False)
    assert_nothing_installed(result, disk / "a,b", "a comma")
    assert os.listdir(disk) == ["a,b"]


def test_other_marks_and_letters_work(tiny, disk):
    install(tiny, disk / "é+@=~!^")
    assert os.listdir(disk) == ["é+@=~!^"]
    assert (disk / "é+@=~!^/share/gadget").read_text() == "1"


def test_it_needs_no_root(tiny, disk):
    user = ["unshare", "--map-user=1000", "--map-group=1000"]
    if not shutil.which("unshare") or run(*user, "true", check=False).returncode:
        pytest.skip("becoming another user needs `unshare` and unprivileged user namespaces")
    disk.chmod(0o555)
    result = install(tiny, disk / "env", under=user, check=False)
    assert_nothing_installed(result, disk, "cannot write to")
    disk.chmod(0o755)
    install(tiny, disk / "env", under=user)
    assert installed(disk / "env") == locked(tiny)


def test_help_says_what_it_needs(tiny):
    assert f"Linux on {platform.machine()}, glibc 2.17 or newer" in install(tiny, "--help").stdout


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "a flip in the guard": lambda c: flipped(c, c.index(b"check_machine()")),
    "a flip in constructor's script": lambda c: flipped(c, c.index(b"extract_range")),
    "a flip in the middle": lambda c: flipped(c, len(c) // 2),
    "a flip in an added file": lambda c: flipped(c, c.rindex(b"echo started")),
    "one byte short": lambda c: c[:-1],
    "half": lambda c: c[: len(c) // 2],
    "cut in the guard": lambda c: c[:1000],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused(tiny, tmp_path, disk, damage):
    (tmp_path / "copy.sh").write_bytes(DAMAGE[damage](tiny.read_bytes()))
    result = install(tmp_path / "copy.sh", "-b", "-p", disk / "env", check=False)
    assert_nothing_installed(result, disk, "damaged or incomplete")


def test_a_file_copied_as_text_is_refused(tiny, tmp_path, disk):
    (tmp_path / "copy.sh").write_bytes(tiny.read_bytes().replace(b"\n", b"\r\n"))
    result = install(tmp_path / "copy.sh", "-p", disk / "env", check=False)
    assert_nothing_installed(result, disk, "damaged or incomplete")


def test_another_architecture_is_refused(tmp_path, disk):
    (other,) = {"linux-64", "linux-aarch64"} - {HOST.platform}
    add_package(tmp_path / "channel", "gadget", subdir=other)
    foreign = tmp_path / "foreign.sh"
    bundle(other, "gadget", "--channel", tmp_path / "channel", "--output", foreign)
    phrases = f"for Linux on {PLATFORMS[other].machine}", f"is Linux on {platform.machine()}"
    for batch in ([], ["-b"]):
        result = install(foreign, *batch, "-p", disk / "env", check=False)
        assert_nothing_installed(result, disk, *phrases)


def test_an_old_glibc_is_refused(tmp_path, disk):
    add_package(tmp_path / "channel", "gadget", subdir=HOST.platform, depends=["__glibc >=2.100"])
    places = ["--channel", tmp_path / "channel", "--output", tmp_path / "future.sh"]
    bundle(HOST.platform, "gadget", "--glibc", "2.100", *places)
    result = install(tmp_path / "future.sh", disk / "env", check=False, CONDA_OVERRIDE_GLIBC="3.0")
    here = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
    assert_nothing_installed(result, disk, "needs glibc 2.100 or newer", f"--glibc {here}")


@pytest.mark.parametrize(
    ("getconf", "phrase"),
    [
        ('[ "$1" = LONG_BIT ] && echo 64 || echo glibc 2.9', "this machine has 2.9"),
        ('[ "$1" = LONG_BIT ] && echo 32 || echo glibc 2.36', "32-bit"),
        ('[ "$1" = LONG_BIT ] && echo 64', "musl"),
    ],
)
def test_other_systems_are_refused(tiny, tmp_path, disk, getconf, phrase):
    path = programs(tmp_path / "bin", getconf=getconf)
    assert_nothing_installed(install(tiny, disk / "env", check=False, PATH=path), disk, phrase)


def test_a_system_without_getconf_can_state_its_glibc(tiny, tmp_path, disk):
    install(tiny, disk, PATH=programs(tmp_path / "bin", getconf="exit 127"), BUNDLE_GLIBC="2.17")
    assert installed(disk) == locked(tiny)


@pytest.mark.parametrize(
    ("options", "fill", "phrase"),
    [
        ("size=20m", "", "has 20 MB free"),
        ("size=200m,nr_inodes=20", "", "Nothing was installed"),
        ("size=200m", "1", "the disk filled up"),
        ("size=200m,ro", "", "cannot write to"),
    ],
)
def test_a_full_or_read_only_disk_is_left_empty(tiny, disk, options, fill, phrase):
    mount = small_disk(disk, options)
    result = install(tiny, disk / "new" / "env", under=mount, check=False, TEST_FILL=fill)
    assert_refused(result, phrase)
    assert result.stdout.splitlines()[-1] == str(disk)


@pytest.mark.parametrize("name", ["mine", "mine/new/..", "link", "mine/.notes", "mine/.notes/env"])
def test_what_exists_is_left_as_it_is(tiny, disk, name):
    (disk / "mine").mkdir()
    (disk / "mine" / ".notes").write_text("mine")
    (disk / "link").symlink_to("mine")
    before = sorted(disk.rglob("*")), snapshot(disk)
    assert_refused(install(tiny, "-p", f"{disk}/{name}", check=False), "new or empty folder")
    assert (sorted(disk.rglob("*")), snapshot(disk)) == before


@pytest.mark.parametrize("name", [".", "new/env"])
def test_a_failure_half_way_is_undone(tiny, disk, name):
    result = install(tiny, "-p", f"{disk}/{name}", check=False, TEST_BREAK="1")
    assert_nothing_installed(result, disk, "installing failed", "Nothing was installed")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=str)
def test_an_interrupted_installation_is_undone_or_recognised(tiny, tmp_path, disk, ending):
    started, prefix = tmp_path / "started", disk / "env"
    with subprocess.Popen(
        ["sh", tiny, prefix],
        env=user_variables(TEST_STARTED=str(started)),
        start_new_session=True,
        # Under nohup, it would inherit that a hang-up is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as first:
        try:
            while not started.exists() and first.poll() is None:
                time.sleep(0.05)
            assert_refused(install(tiny, prefix, check=False), "still running")
            assert (prefix / "share" / "gadget").exists()
        finally:
            os.killpg(first.pid, ending)
    assert first.returncode
    if ending == signal.SIGKILL:
        assert_refused(install(tiny, prefix, check=False), "was cut off", "delete that folder")
    else:
        assert not list(disk.iterdir())


def test_the_targets_conda_settings_are_ignored(tiny, tmp_path, disk):
    home = tmp_path / "home"
    with refusing_server() as (address, asked):
        for name in (".condarc", ".mambarc", ".config/conda/condarc", "elsewhere"):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(f"channel_alias: {address}\nsafety_checks: nonsense\n")
        before = sorted(home.rglob("*"))
        settings = {
            "CONDARC": home / "elsewhere",
            "CONDA_CHANNEL_ALIAS": address,
            "CONDA_PKGS_DIRS": home / "pkgs",
            "CONDA_PREFIX": home / "active",
            "CONDA_SUBDIR": "osx-arm64",
            "HOME": home,
            "MAMBA_ALWAYS_SOFTLINK": "true",
            "MAMBA_DRY_RUN": "true",
            "MAMBA_ROOT_PREFIX": home / "mamba",
            "XDG_CACHE_HOME": home / "cache",
            "XDG_CONFIG_HOME": home / ".config",
        }
        install(tiny, disk, **{name: str(value) for name, value in settings.items()})
    assert not asked
    assert sorted(home.rglob("*")) == before
    assert installed(disk) == locked(tiny)
    assert (disk / "share" / "gadget").read_text() == "1"


def test_a_system_wide_condarc_is_ignored(tiny, tmp_path, disk):
    # /var/lib/conda is one of the places that every client reads, and the easiest to cover.
    script = "mount -t tmpfs none /var/lib && mkdir /var/lib/conda && "
    script += 'echo "safety_checks: nonsense" > /var/lib/conda/.condarc && exec "$@"'
    under = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or run(*under, "true", check=False).returncode:
        pytest.skip("this needs `unshare` and unprivileged user namespaces")
    install(tiny, disk, under=under)
    assert installed(disk) == locked(tiny)
