#!/bin/sh
# Runs a command so that programs built with ThreadSanitizer can start under it. Where none can, it
# says so and succeeds, since that is the machine's doing.
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

echo 'int main(void) { return 0; }' >"$folder/probe.c"
# Whether older runtimes start depends on where the kernel happens to map them, hence several tries.
starts() {
  for _ in 1 2 3 4 5 6 7 8 9 10; do "$@" "$folder/probe" || return 1; done
} >>"$folder/log" 2>&1

if ${CC:-cc} -fsanitize=thread "$folder/probe.c" -o "$folder/probe" 2>"$folder/log"; then
  # Fixed addresses are the safer way, but some containers do not allow them.
  for launcher in "setarch -R" env; do
    # shellcheck disable=SC2086
    if starts $launcher; then
      $launcher "$@"
      exit
    fi
  done
fi
echo "ThreadSanitizer: skipped, since its programs cannot start here: $(tail -n 1 "$folder/log")"
