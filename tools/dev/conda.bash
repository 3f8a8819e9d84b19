# For what Debian does not package. Source it after common.bash.

# conda_environment PACKAGE...: prints a directory that has those packages of conda-forge, and keeps
# it for the next time. Where it cannot make one, it says why and fails.
conda_environment() {
  local directory
  directory=${XDG_CACHE_HOME:-$HOME/.cache}/nicd/conda/$(cksum <<<"$*" | cut -d ' ' -f 1)
  if [[ ! -e $directory/complete ]]; then
    if ! command -v micromamba >/dev/null; then
      say "micromamba is not installed, and only conda-forge has: $*"
      return 1
    fi
    say "installing from conda-forge: $*"
    rm -rf "$directory"
    if ! micromamba create --quiet --yes --prefix "$directory" --override-channels --channel conda-forge "$@" >&2; then
      say "micromamba could not install them"
      return 1
    fi
    touch "$directory/complete"
  fi
  echo "$directory"
}
