import shutil
import zipfile

from support import LINUX

from feedstock import RECIPE
from feedstock.artifacts import requirements
from feedstock.series import bump


def wheel(folder, *lines):
    with zipfile.ZipFile(folder / "ray.whl", "w") as archive:
        text = "".join(f"Requires-Dist: {line}\n" for line in lines)
        archive.writestr("ray-1.dist-info/METADATA", text)
    return folder / "ray.whl"


def test_differences_follow_extras_markers_names_and_siblings(tmp_path):
    file = wheel(
        tmp_path,
        "msgpack<2,>=1",
        'tensorboardX~=2.6.0; extra == "tune"',
        'appnope; sys_platform == "darwin" and extra == "tune"',
        'fsspec>=2; extra == "tune"',
        'rich; extra == "tune"',
    )
    depends = {
        "ray-core": ["python", "msgpack-python >=1,<2"],
        "ray-tune": ["ray-core 1", "tensorboardx >=2.6.0,<2.7", "fsspec", "pandas"],
    }
    assert list(map(str, requirements.differences("ray", file, depends, LINUX))) == [
        "ray-tune: change `fsspec` to `fsspec >=2`",
        "ray-tune: remove `pandas`",
        "ray-tune: add `rich`",
    ]


def test_bump_rewrites_versions_and_lists_the_rest(tmp_path):
    recipe = shutil.copytree(RECIPE, tmp_path / "recipe")
    left = bump.align_requirements({LINUX: wheel(tmp_path, "packaging>=99", "rich")}, recipe)
    meta = (recipe / "meta.yaml").read_text()
    # TensorFlow's own line for the same package stays.
    assert meta.count("- packaging >=99\n") == meta.count("- packaging\n") == 1
    assert "ray-core: add `rich`" in left
    assert not [line for line in left if "packaging" in line]
