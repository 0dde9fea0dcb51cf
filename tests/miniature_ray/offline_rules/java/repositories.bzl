"""Registers none of Java's toolchains."""

def rules_java_dependencies():
    pass

def rules_java_toolchains():
    pass
