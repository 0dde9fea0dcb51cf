"""python3 -m feedstock bundle: one file that installs an environment with no network.

request -> own_packages -> solve -> lock_file -> fetch -> construct -> installer -> outputs
"""
