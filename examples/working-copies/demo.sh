#!/bin/sh
# Builds six repositories under a limit of five working copies. It needs a running `berth serve`, and git.
# The repositories are made in the folder given, or in a temporary one.
set -eu

here=$(dirname "$0")
repositories=${1:-$(mktemp -d)}

berth pool apply "$here/pool.hcl"

for name in alpha beta gamma delta epsilon zeta; do
  repository=$repositories/$name
  git init --quiet --initial-branch=main "$repository"
  echo "$name" >"$repository/README"
  git -C "$repository" add README
  git -C "$repository" -c user.name=demo -c user.email=demo@localhost commit --quiet --message "Begin $name"

  # For the sixth, the copy that has been idle longest makes way.
  # shellcheck disable=SC2016
  berth lease run working-copy --key "$repository" --holder "build-$name" -- \
    sh -c 'cd "$BERTH_RESOURCE_DIR" && echo "built $(cat README) in $BERTH_RESOURCE"'
done

berth pool status working-copy
