"""ray-core holds the licence of every library whose symbols are in its binaries, and ray-java
that of every library in its jar."""

import json
import re
import zipfile
from collections import Counter

import pytest
from elftools.elf.elffile import ELFFile
from support import ARM, LINUX

from feedstock import RECIPE

# By its name in NOTICE.txt: how a library's namespaces and C functions begin.
LIBRARIES = {
    "Abseil": "absl|Absl",
    "address_sorting": "address_sorting",
    "AlignedMalloc": "aligned_malloc",
    "Boost": "boost",
    "BoringSSL": "bssl|(?i:evp|x509|ssl|bn|ecp?|asn1|crypto|openssl|rsa|bio|cb[sb]|sk|aead|aes"
    "|x25519|pkey|sha|err|[di]2[div]|v2i|v3|k[A-Z])",
    "c-ares": "ares",
    "Cython": "pyx",
    "Envoy and xDS APIs": "envoy|xds|udpa",
    "FlatBuffers": "flatbuffers",
    "fmt": "fmt",
    "gflags": "gflags|fL[A-Z]",
    "glog": "LogMessage",
    "gRPC": "grpc|gpr|tsi",
    "hiredis": "redis",
    "jemalloc": "je_",
    "msgpack-c": "msgpack",
    "nlohmann/json": "nlohmann",
    "OpenCensus": "opencensus",
    "OpenTelemetry": "opentelemetry",
    "Plasma": "plasma",
    "Protocol Buffers": "google|descriptor|pb$|TableStruct",
    "protoc-gen-validate": "validate",
    "RE2": "re2",
    "RocksDB": "rocksdb|ROCKSDB",
    "setproctitle": "spt_",
    "spdlog": "spdlog",
    "upb": "upb",
    "utf8_range": "utf8_range",
    "xxHash": "XXH",
    "zlib": "deflate|inflate",
}
# Ray's own, Python's, and the compiler's.
NO_LIBRARY = "ray|RayConfig|CounterMap|Py|GLOBAL|gnu_cxx|cxxabi|cxa_|aarch64_|pthread|CSWTCH|[$.]"
# A new library shows as at least this many symbols that begin alike.
MANY = 30


def origin(symbol):
    """Its C++ namespace, or its C name; None for the standard library and unscoped C++."""
    if not symbol.startswith("_Z"):
        return symbol.lstrip("_")
    scoped = re.match(r"_Z(?:T[VIS]|GV|Z)*N[KVRO]*(\d+)", symbol)
    return scoped and symbol[scoped.end() :][: int(scoped[1])].lstrip("_")


def origins_in(file):
    with file.open("rb") as binary:
        names = ELFFile(binary).get_section_by_name(".strtab").data().decode().split("\0")
    return [name for name in map(origin, set(names)) if name]


def unclaimed(origins):
    known = re.compile("|".join([*LIBRARIES.values(), NO_LIBRARY]))
    others = (name.partition("_")[0] for name in origins if not known.match(name))
    return {start: count for start, count in Counter(others).items() if count >= MANY}


def notice():
    """For each heading, the licence files of each library."""
    sections = {}
    for section in (RECIPE / "licenses/NOTICE.txt").read_text().split("\n\n"):
        rows = [re.split(" {2,}", row.strip()) for row in re.findall("(?m)^  .+", section)]
        sections[section.split()[0]] = {name: files.split() for name, _, files in rows}
    return sections


@pytest.mark.parametrize("config", [LINUX, ARM], ids=lambda config: config.platform)
def test_the_notice_lists_what_is_compiled_in(workshop, linux_build, config):
    root = workshop.package(config, "ray-core").root
    (ray,) = root.glob("lib/python3.*/site-packages/ray")
    binaries = ("_raylet.so", "core/src/ray/raylet/raylet", "core/src/ray/gcs/gcs_server")
    each = [origins_in(ray / binary) for binary in binaries]
    for origins in each:
        assert not unclaimed(origins), "Add these to NOTICE.txt, with their licence texts"
    assert unclaimed([*each[0], *map(origin, ["_ZN6snappy3RawEv"] * MANY)]) == {"snappy": MANY}

    found = "\n".join({*origins_in(ray / "core/libjemalloc.so")}.union(*each))
    present = {name for name, start in LIBRARIES.items() if re.search(f"(?m)^({start})", found)}
    assert present == notice()["Compiled"].keys()


def test_every_text_that_the_notice_names_is_shipped(workshop, linux_build):
    folder = workshop.package(LINUX, "ray-core").root / "info/licenses"
    shipped = {file.name: file for file in folder.rglob("*.txt")}
    named = {file for rows in notice().values() for files in rows.values() for file in files}
    assert named - {"Apache-2.0.txt"} == {f.name for f in (RECIPE / "licenses/bundled").iterdir()}
    for name in named:
        assert re.search(r"as.is", shipped[name].read_text(), re.IGNORECASE), name


def test_ray_java_states_the_licences_of_all_that_its_jar_holds(workshop, linux_build):
    root = workshop.package(LINUX, "ray-java").root
    listed = next(root.glob("info/licenses/**/JAR-NOTICE.txt")).read_text()
    rows = [re.split(" {2,}", row.strip()) for row in re.findall("(?m)^  .+", listed)]
    folders = tuple(folder for _, places, _ in rows for folder in places.split())
    with zipfile.ZipFile(next(root.rglob("ray_dist.jar"))) as jar:
        names = [re.sub(r"^META-INF/versions/\d+/", "", name) for name in jar.namelist()]
    code = [name for name in names if "/" in name and name.endswith((".class", ".js"))]
    rays = ("io/ray/api/", "io/ray/runtime/", "io/ray/serve/")
    assert not {name.rpartition("/")[0] for name in code if not name.startswith(folders + rays)}
    assert not [folder for folder in folders if not any(name.startswith(folder) for name in code)]

    stated = json.loads((root / "info/about.json").read_text())["license"].split(" AND ")
    assert {name for *_, licences in rows for name in licences.split(" AND ")} <= {*stated}
    texts = "".join(f.read_text("latin-1") for f in root.glob("info/licenses/**/*") if f.is_file())
    for heading in ("(CDDL) Version 1.0", "(CDDL) Version 1.1", "Mozilla Public License", "QOS.ch"):
        assert heading in " ".join(texts.split())
