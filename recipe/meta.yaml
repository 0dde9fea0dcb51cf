# `python3 -m feedstock bump` rewrites these two lines, and wheels.json.
{% set release = "2.61.0" %}
{% set commit = "57eb4449db0fd947ffd304817e4e063bcf7adeb3" %}

# `python3 -m feedstock renumber` rewrites these two. The second is a digest of all that
# goes into the packages, so that changed packages never ship under an old name.
{% set build_number = 32 %}
{% set contents = "8584973" %}

# The newest TensorFlow that exports every symbol the Metal plug-in imports.
{% set tensorflow_version = "2.19.1" %}
{% set metal_version = "1.2.0" %}
{% set restated = load_file_data("tensorflow_requirements.toml", from_recipe_dir=True) %}

# A user's own wheel or checkout brings its version. Its origin shows in the
# build string, so that it is never mistaken for the pinned wheel.
{% set version = release %}
{% set version = environ.get("RAY_VERSION", release) %}  # [ray_origin != "pinned"]
{% set origin_tag = "" %}
{% set origin_tag = "wheel_" %}  # [ray_origin == "wheel"]
{% set origin_tag = "source_" %}  # [ray_origin == "source"]
{% set build_tag = "py" ~ CONDA_PY ~ "_h" ~ contents ~ "_" ~ build_number %}
{% set build_string = origin_tag ~ build_tag %}
{% set metal_build = "metal_" ~ build_tag %}
{% set site_packages = "lib/python" ~ PY_VER ~ "/site-packages" %}

package:
  name: ray-packages
  version: {{ version }}

# Wheels are no `source`: build.sh fetches them by name, so that the user's
# package index settings hold.
source:  # [ray_origin == "source"]
  path: {{ environ.get("RAY_CHECKOUT") }}  # [ray_origin == "source" and "RAY_CHECKOUT" in environ]
  git_url: https://github.com/ray-project/ray.git  # [ray_origin == "source" and "RAY_CHECKOUT" not in environ]
  git_rev: {{ commit }}  # [ray_origin == "source" and "RAY_CHECKOUT" not in environ]
  folder: ray-source  # [ray_origin == "source"]

# build.sh does all the work once. Small outputs pick their `files` from the
# prefix. conda-build copies the prefix anew for every output, so each wheel's
# large tree waits in stage/ for its install.sh instead.
build:
  number: {{ build_number }}
  merge_build_host: false
  skip: true  # [not (linux64 or aarch64 or (osx and arm64))]
  script_env:
    - RAY_ORIGIN={{ ray_origin }}
    - TENSORFLOW_VERSION={{ tensorflow_version }}
    - METAL_VERSION={{ metal_version }}
    - RAY_COMMIT={{ environ.get("RAY_COMMIT", commit) }}  # [ray_origin == "source"]
    - RAY_BAZEL_JOBS  # [ray_origin == "source" and "RAY_BAZEL_JOBS" in environ]
    - RAY_WHEEL  # [ray_origin == "wheel"]
    - RAY_FEEDSTOCK_CACHE  # ["RAY_FEEDSTOCK_CACHE" in environ]
    - PIP_CERT  # ["PIP_CERT" in environ]
    - PIP_CONFIG_FILE  # ["PIP_CONFIG_FILE" in environ]
    - PIP_EXTRA_INDEX_URL  # ["PIP_EXTRA_INDEX_URL" in environ]
    - PIP_FIND_LINKS  # ["PIP_FIND_LINKS" in environ]
    - PIP_INDEX_URL  # ["PIP_INDEX_URL" in environ]

requirements:
  build:
    # The target's Python version, because it writes the .pyc files.
    - python
    - pip
    - patch
    - llvm-tools  # [linux]
    - patchelf  # [linux]
    - {{ compiler("c") }}  # [ray_origin == "source"]
    - {{ compiler("cxx") }}  # [ray_origin == "source"]
    - {{ stdlib("c") }}  # [ray_origin == "source"]
    # What Ray's .bazelversion asks for; compile.sh checks that it still does.
    - bazel {{ environ.get("RAY_BAZEL_VERSION", "7.5.0") }}  # [ray_origin == "source"]
    - cython  # [ray_origin == "source"]
    - nodejs 20.*  # [ray_origin == "source"]
    - setuptools  # [ray_origin == "source"]
    - wheel  # [ray_origin == "source"]

# Run requirements follow the wheels' own metadata; feedstock/artifacts/requirements.py
# holds every difference, with its reason.
outputs:
  - name: ray-core
    script: install.sh
    build:
      string: {{ build_string }}
      # All of the wheel's commands, and the dashboard's front end too, because after
      # `pip install "ray[serve]"` pip takes Ray itself for complete.
      entry_points:
        - ray = ray.scripts.scripts:main
        - serve = ray.serve.scripts:cli
        - tune = ray.tune.cli.scripts:cli
      # build.sh sets the RPATHs itself, before it hashes the files for RECORD.
      # Mach-O files must stay as they are, or their signatures break.
      binary_relocation: false
      detect_binary_files_with_prefix: false
      # build.sh has compiled them, with a Python that runs on the build machine.
      skip_compile_pyc:
        - "*.py"
      # The system's own libraries. Nothing is compiled, so no sysroot names them.
      missing_dso_whitelist:
        - "*/ld-linux-*.so.*"  # [linux]
        - "*/lib[cm].so.6"  # [linux]
        - "*/libdl.so.2"  # [linux]
        - "*/libpthread.so.0"  # [linux]
        - "*/librt.so.1"  # [linux]
        - /usr/lib/*  # [osx]
        - /System/Library/Frameworks/*  # [osx]
    requirements:
      host:
        - python
        - libgcc  # [linux]
        - libstdcxx  # [linux]
      run:
        - python
        - __glibc >={{ environ.get("RAY_SYSTEM_FLOOR", "2.17") }},<3.0.a0  # [linux]
        - __osx >={{ environ.get("RAY_SYSTEM_FLOOR", "12.0") }}  # [osx]
        - libgcc  # [linux and ray_origin == "pinned"]
        - libstdcxx  # [linux and ray_origin == "pinned"]
        # Ray built elsewhere may need a runtime as new as today's compilers.
        - {{ pin_compatible("libgcc", max_pin=None) }}  # [linux and ray_origin != "pinned"]
        - {{ pin_compatible("libstdcxx", max_pin=None) }}  # [linux and ray_origin != "pinned"]
        - libcxx  # [osx and ray_origin == "source"]
        - click >=7.0
        - filelock
        - jsonschema
        - msgpack-python >=1.0.0,<2.0.0
        - packaging >=24.2
        - protobuf >=3.20.3
        - pyyaml
        - requests
    test:
      requires:
        - pip
        - pytest
      files:
        - tests
      commands:
        - pip check
        - ray --help
        - python tests/isolated.py python -m pytest tests/test_record.py::test_ray
        - python tests/isolated.py python -m pytest tests/test_core.py
    about:
      summary: Ray's tasks, actors and object store, and all of its Python code
      license: >-
        Apache-2.0 AND BSD-2-Clause AND BSD-3-Clause AND BSL-1.0 AND ISC AND MIT AND MPL-2.0
        AND OpenSSL AND PostgreSQL AND PSF-2.0 AND Zlib
      license_file:
        - licenses/Apache-2.0.txt
        - licenses/NOTICE.txt
        - licenses/bundled/
        - notices/ray-core/

  - name: ray-default
    build:
      string: {{ build_string }}
      skip: true  # ["RAY_WHEEL_LACKS_DASHBOARD" in environ]
    requirements:
      run:
        - {{ pin_subpackage("ray-core", exact=True) }}
        - aiohttp >=3.14.4
        - aiohttp-cors
        - colorful
        - grpcio >=1.42.0
        - opencensus
        - opentelemetry-exporter-prometheus
        - opentelemetry-proto
        - opentelemetry-sdk >=1.30.0
        - prometheus_client >=0.7.1
        - py-spy >=0.2.0  # [py<312]
        - py-spy >=0.4.0  # [py>=312]
        - pydantic >=2.5.0,<3
        - smart_open
        - virtualenv >=20.0.24,!=20.21.1
    test:
      requires:
        - pip
        - pytest
      files:
        - tests
      commands:
        - pip check
        - python tests/isolated.py python -m pytest tests/test_dashboard.py
    about:
      summary: Ray's dashboard, job server and cluster launcher
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-client
    build:
      string: {{ build_string }}
    requirements:
      run:
        - {{ pin_subpackage("ray-core", exact=True) }}
        - grpcio  # [linux]
        - grpcio !=1.56.0  # [osx]
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - python tests/isolated.py python -m pytest tests/test_client.py
    about:
      summary: Ray Client, to drive a remote cluster through ray:// addresses
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-data
    build:
      string: {{ build_string }}
    requirements:
      run:
        - {{ pin_subpackage("ray-core", exact=True) }}
        - fsspec
        - numpy >=1.20
        - pandas >=2.2.3
        - pyarrow >=23.0.0
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - python tests/isolated.py python -m pytest tests/test_data.py
    about:
      summary: Ray Data, for distributed datasets
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-java
    files:
      - {{ site_packages }}/ray/jars
    build:
      string: {{ build_string }}
      # Only Ray's release builds compile the jar.
      skip: true  # [ray_origin == "source" or "RAY_WHEEL_LACKS_JAR" in environ]
    requirements:
      run:
        - {{ pin_subpackage("ray-core", exact=True) }}
        - openjdk >=8
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - python tests/isolated.py python -m pytest tests/test_java.py
    about:
      summary: Ray's Java worker, to call Java from Python and back
      # The jar's libraries, and those of Ray's core, which it holds a copy of.
      license: >-
        Apache-2.0 AND BSD-2-Clause AND BSD-3-Clause AND BSL-1.0 AND CDDL-1.0 AND CDDL-1.1 AND ISC
        AND MIT AND MPL-2.0 AND OpenSSL AND PostgreSQL AND Zlib
      license_file:
        - licenses/Apache-2.0.txt
        - licenses/NOTICE.txt
        - licenses/bundled/
        - licenses/java/
        - notices/ray-java/

  - name: ray-serve
    build:
      string: {{ build_string }}
      skip: true  # ["RAY_WHEEL_LACKS_DASHBOARD" in environ]
    requirements:
      run:
        - {{ pin_subpackage("ray-default", exact=True) }}
        - fastapi >=0.133.0
        - grpcio-reflection
        - jinja2
        - mmh3
        - numpy >=1.20
        - starlette >=1.0.1
        - uvicorn-standard >=0.26.0
        - watchfiles
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - serve --help
        - python tests/isolated.py python -m pytest tests/test_serve.py
    about:
      summary: Ray Serve, for serving models over HTTP and gRPC
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-tune
    build:
      string: {{ build_string }}
    requirements:
      run:
        - {{ pin_subpackage("ray-core", exact=True) }}
        - fsspec
        - pandas
        - pyarrow >=23.0.0
        - pydantic >=2.5.0,<3
        - tensorboardx >=1.9
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - tune --help
        - python tests/isolated.py python -m pytest tests/test_tune.py
    about:
      summary: Ray Tune, for hyperparameter search
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-train
    build:
      string: {{ build_string }}
    requirements:
      run:
        # Upstream's `train` and `tune` extras are the same list.
        - {{ pin_subpackage("ray-tune", exact=True) }}
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - python tests/isolated.py python -m pytest tests/test_train.py
    about:
      summary: Ray Train, for distributed training
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-rllib
    files:
      - {{ site_packages }}/rllib_doctor
      - {{ site_packages }}/rllib_evaluate
    build:
      string: {{ build_string }}
      entry_points:
        - rllib-doctor = rllib_doctor.cli:main
        - rllib-evaluate = rllib_evaluate.cli:main
    requirements:
      run:
        - {{ pin_subpackage("ray-tune", exact=True) }}
        - dm-tree
        - gymnasium ==1.2.2
        - lz4
        - msgpack-numpy
        - ormsgpack >=1.7.0
        - pillow
        - psutil
        - scipy
    test:
      requires:
        - pip
        - pytest
      files:
        - tests
      commands:
        - pip check
        - rllib-doctor --help
        - rllib-evaluate --help
        - python tests/isolated.py python -m pytest tests/test_rllib.py
    about:
      summary: RLlib without a deep learning framework, with rllib-doctor and rllib-evaluate
      license: Apache-2.0 AND BSD-3-Clause
      license_file:
        - licenses/Apache-2.0.txt
        - licenses/BSD-3-Clause.txt

  - name: ray-rllib-export
    files:
      - {{ site_packages }}/rllib_export
    build:
      string: {{ build_string }}
      entry_points:
        - rllib-export = rllib_export.cli:main
    requirements:
      run:
        # No tf2onnx, which would bring TensorFlow to PyTorch's users. An export of a
        # TensorFlow checkpoint asks for it.
        - {{ pin_subpackage("ray-rllib", exact=True) }}
        # From these on, opset 17 can be written and run.
        - onnx >=1.13
        - onnxruntime >=1.13
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - rllib-export --help
        - python tests/isolated.py python -m pytest tests/test_export.py
    about:
      summary: rllib-export, which turns a checkpoint into one ONNX file for a robot
      license: BSD-3-Clause
      license_file: licenses/BSD-3-Clause.txt

  - name: ray-air
    build:
      string: {{ build_string }}
      skip: true  # ["RAY_WHEEL_LACKS_DASHBOARD" in environ]
    requirements:
      run:
        - {{ pin_subpackage("ray-data", exact=True) }}
        - {{ pin_subpackage("ray-serve", exact=True) }}
        - {{ pin_subpackage("ray-train", exact=True) }}
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - python tests/isolated.py python -m pytest tests/test_train.py
    about:
      summary: Ray Data, Train, Tune and Serve together
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-cgraph
    build:
      string: {{ build_string }}
    requirements:
      run:
        - {{ pin_subpackage("ray-core", exact=True) }}
        # Like PyPI's CuPy, this one leaves CUDA's libraries to the framework or the system.
        - cupy-core  # [linux]
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - python tests/isolated.py python -m pytest tests/test_cgraph.py
    about:
      summary: Ray's compiled graphs, with CuPy for their GPU channels
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-observability
    build:
      string: {{ build_string }}
    requirements:
      run:
        - {{ pin_subpackage("ray-core", exact=True) }}
        - memray
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - python tests/isolated.py python -m pytest tests/test_observability.py
    about:
      summary: The memory profiler that Ray's dashboard calls
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-all
    build:
      string: {{ build_string }}
      skip: true  # ["RAY_WHEEL_LACKS_DASHBOARD" in environ]
    requirements:
      run:
        - {{ pin_subpackage("ray-air", exact=True) }}
        - {{ pin_subpackage("ray-cgraph", exact=True) }}
        - {{ pin_subpackage("ray-client", exact=True) }}
        - {{ pin_subpackage("ray-observability", exact=True) }}
        - {{ pin_subpackage("ray-rllib", exact=True) }}
        - celery
        - pyopenssl
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - python tests/isolated.py python -m pytest tests/test_rllib.py
    about:
      summary: All of Ray's Python libraries, without a deep learning framework
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  # conda-forge has no TensorFlow for macOS, and the plug-in needs symbols that
  # only Google's build exports.
  - name: tensorflow
    version: {{ tensorflow_version }}
    script: install.sh
    build:
      string: {{ metal_build }}
      skip: true  # [not osx or py>312]
      # The wheel's other two: tensorboard has its own package, and
      # import_pb_to_tensorboard fails on any call.
      entry_points:
        - saved_model_cli = tensorflow.python.tools.saved_model_cli:main
        - tf_upgrade_v2 = tensorflow.tools.compatibility.tf_upgrade_v2_main:main
        - tflite_convert = tensorflow.lite.python.tflite_convert:main
        - toco = tensorflow.lite.python.tflite_convert:main
      binary_relocation: false
      detect_binary_files_with_prefix: false
      skip_compile_pyc:
        - "*.py"
      # conda-build's check takes minutes on a 650 MB library. The feedstock's
      # audit resolves these files' libraries, and the plug-in's symbols too.
      overlinking_ignore_patterns:
        - "*"
    requirements:
      host:
        - python
      run:
        - python
        - __osx >=12.0
        - absl-py >=1.0.0
        - astunparse >=1.6.0
        - gast >=0.2.1,!=0.5.0,!=0.5.1,!=0.5.2
        - google-pasta >=0.1.1
        - grpcio >=1.24.3,<2.0
        - h5py >=3.11.0
        - keras >=3.5.0
        - ml_dtypes >=0.5.1,<1.0.0
        - numpy >=1.26.0,<2.2.0
        - opt_einsum >=2.3.2
        - packaging
        - {{ restated["protobuf"]["requirement"] }}
        - python-flatbuffers >=24.3.25
        - requests >=2.21.0,<3
        - setuptools
        - six >=1.12.0
        - tensorboard >=2.19.0,<2.20
        - termcolor >=1.1.0
        - typing_extensions >=3.6.6
        - wrapt >=1.11.0
      run_constrained:
        # A constraint, because conda-build cannot order two outputs that need
        # each other. ray-tf asks for both.
        - tensorflow-metal =={{ metal_version }} {{ metal_build }}
        - libtensorflow <0a0
        - libtensorflow_cc <0a0
        - libtensorflow_framework <0a0
        - tensorflow-base <0a0
    test:
      requires:
        - pip
        - pyarrow >=23.0.0
        - pytest
      files:
        - tests
      commands:
        - pip check
        # Some of these exit with 1 after printing their help.
        - (saved_model_cli --help || true) 2>&1 | grep -i usage
        - (tf_upgrade_v2 --help || true) 2>&1 | grep -i usage
        - (tflite_convert --help || true) 2>&1 | grep -i usage
        - (toco --help || true) 2>&1 | grep -i usage
        - python tests/isolated.py python -m pytest tests/test_record.py::test_tensorflow
        - python tests/isolated.py python -m pytest tests/test_tensorflow_imports.py
    about:
      home: https://www.tensorflow.org
      summary: Google's TensorFlow build for Apple silicon, as the Metal plug-in needs it
      license: Apache-2.0
      license_file:
        - licenses/Apache-2.0.txt
        - notices/tensorflow/

  - name: tensorflow-metal
    version: {{ metal_version }}
    script: install.sh
    build:
      string: {{ metal_build }}
      skip: true  # [not osx or py>312]
      binary_relocation: false
      detect_binary_files_with_prefix: false
      # Its library lives in the tensorflow package; the audit resolves it there.
      overlinking_ignore_patterns:
        - "*"
    requirements:
      run:
        - tensorflow =={{ tensorflow_version }} {{ metal_build }}
        - __osx >=12.1
        - wheel >=0.35,<1
        - six >=1.15.0
    test:
      requires:
        - pip
        - pytest
      files:
        - tests
      commands:
        - pip check
        - python tests/isolated.py python -m pytest tests/test_record.py::test_tensorflow_metal
        - python tests/isolated.py python -m pytest tests/test_metal_plugin.py
    about:
      home: https://developer.apple.com/metal/tensorflow-plugin/
      summary: Apple's Metal GPU plug-in for TensorFlow
      license: MIT
      license_file: notices/tensorflow-metal/

  # A framework comes in through any of its packages, so each side forbids all of
  # the other's. A mutex package would leave the old framework behind on a swap.
  - name: ray-torch
    build:
      string: generic_{{ build_string }}  # [linux]
      string: mps_{{ build_string }}  # [osx]
    requirements:
      run:
        - {{ pin_subpackage("ray-core", exact=True) }}
        # No build is named: the solver picks CUDA where there is a driver, and
        # conda-forge's only build for macOS includes MPS.
        - pytorch
      run_constrained:
        - ray-tf <0a0
        - libtensorflow <0a0
        - libtensorflow_cc <0a0
        - libtensorflow_framework <0a0
        - tensorflow <0a0
        - tensorflow-base <0a0
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - python tests/isolated.py python -m pytest tests/test_framework.py::test_torch
    about:
      summary: Ray with PyTorch, and never TensorFlow
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-tf
    build:
      string: generic_{{ build_string }}  # [linux]
      string: metal_{{ build_string }}  # [osx]
      # Neither conda-forge's TensorFlow nor the Metal plug-in goes beyond 3.12.
      skip: true  # [py>312]
    requirements:
      run:
        - {{ pin_subpackage("ray-core", exact=True) }}
        - tensorflow  # [linux]
        - tensorflow =={{ tensorflow_version }} {{ metal_build }}  # [osx]
        - tensorflow-metal =={{ metal_version }} {{ metal_build }}  # [osx]
      run_constrained:
        - ray-torch <0a0
        - libtorch <0a0
        - pytorch <0a0
    test:
      requires:
        - pytest
      files:
        - tests
      commands:
        - python tests/isolated.py python -m pytest tests/test_framework.py::test_tensorflow
    about:
      summary: Ray with TensorFlow, and never PyTorch
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-rllib-torch
    files:
      - {{ site_packages }}/ray/rllib/_flavours/torch
    build:
      string: generic_{{ build_string }}  # [linux]
      string: mps_{{ build_string }}  # [osx]
    requirements:
      run:
        - {{ pin_subpackage("ray-rllib", exact=True) }}
        - {{ pin_subpackage("ray-torch", exact=True) }}
      run_constrained:
        - ray-rllib-tf <0a0
    test:
      requires:
        - pip
        - pytest
      files:
        - tests
      commands:
        - pip check
        - python tests/isolated.py python -m pytest tests/test_flavour.py
        - python tests/isolated.py python -m pytest tests/test_aggregators.py
        - python tests/isolated.py rllib-doctor
        - python tests/isolated.py python -m pytest tests/test_mps.py  # [osx]
    about:
      summary: RLlib with PyTorch alone, on the GPU of Apple silicon too
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

  - name: ray-rllib-tf
    files:
      - {{ site_packages }}/ray/rllib/_flavours/tf
      - {{ site_packages }}/ray-rllib-tf.pth
    build:
      string: generic_{{ build_string }}  # [linux]
      string: metal_{{ build_string }}  # [osx]
      skip: true  # [py>312]
    requirements:
      run:
        - {{ pin_subpackage("ray-rllib", exact=True) }}
        - {{ pin_subpackage("ray-tf", exact=True) }}
        # RLlib's TensorFlow models are written for Keras 2. From 2.16 on, each tf-keras
        # asks for the TensorFlow of its own version; 2.15 accepts any.
        - tf-keras >=2.16
      run_constrained:
        - ray-rllib-torch <0a0
    test:
      requires:
        - pip
        - pytest
      files:
        - tests
      commands:
        - pip check
        - python tests/isolated.py python -m pytest tests/test_flavour.py
        - python tests/isolated.py rllib-doctor
    about:
      summary: RLlib with TensorFlow alone, on the GPU of Apple silicon too
      license: Apache-2.0
      license_file: licenses/Apache-2.0.txt

about:
  home: https://www.ray.io
  summary: Ray and RLlib for ARM, with exactly one deep learning framework
  description: |
    Ray is a distributed runtime for Python, and RLlib is its reinforcement
    learning library. These packages carry Ray's core for linux-aarch64,
    osx-arm64 and linux-64, and RLlib in two flavours that exclude each other:
    ray-rllib-torch and ray-rllib-tf.
  license: Apache-2.0
  license_file: licenses/Apache-2.0.txt
  doc_url: https://docs.ray.io
  dev_url: https://github.com/ray-project/ray

extra:
  feedstock-name: ray-packages
  # The owner of a fork lists its maintainers' GitHub names here.
  recipe-maintainers: []
