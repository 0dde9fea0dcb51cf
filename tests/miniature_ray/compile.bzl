"""A C++ rule of our own, because Bazel's need archives from the network."""

def _compile(ctx):
    ctx.actions.run_shell(
        inputs = [ctx.file.source],
        outputs = [ctx.outputs.binary],
        command = '"$CXX" {} -o {}'.format(ctx.file.source.path, ctx.outputs.binary.path),
        use_default_shell_env = True,
    )

compile = rule(
    implementation = _compile,
    attrs = {
        "binary": attr.output(),
        "source": attr.label(allow_single_file = True),
    },
)
