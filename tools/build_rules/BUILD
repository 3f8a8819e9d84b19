# Bazel finds prelude_bazel only in a package of this name.
