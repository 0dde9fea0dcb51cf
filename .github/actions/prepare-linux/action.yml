name: Prepare a Linux runner
description: Makes room for the tests' environments, and lets them use namespaces.

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        # The tests need more disk than a runner has free, and none of these.
        sudo rm -rf /usr/local/lib/android /usr/share/dotnet
        # Ubuntu forbids the namespaces that keep Ray on loopback and run the emulator.
        sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
