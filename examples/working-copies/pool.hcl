# Clones of git repositories, at most five on the disk. The key is the repository.
pool "working-copy" {
  limit         = 5
  limit_per_key = 2

  create = "git clone --quiet -- \"$BERTH_KEY\" \"$BERTH_RESOURCE_DIR\""

  # With `--param merge=BRANCH`, the build sees that branch merged into the default one.
  prepare = <<-EOT
    set -e
    git fetch --quiet --prune
    git reset --quiet --hard origin/HEAD
    if [ -n "$BERTH_PARAM_MERGE" ]; then
      git -c user.name=berth -c user.email=berth@localhost merge --no-edit "origin/$BERTH_PARAM_MERGE"
    fi
  EOT

  clean = "git reset --quiet --hard && git clean --quiet -fdx"
}
