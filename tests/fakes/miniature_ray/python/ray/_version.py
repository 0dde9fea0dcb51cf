commit = "{{RAY_COMMIT_SHA}}"
version = "3.0.0.dev0"
