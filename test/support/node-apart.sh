#!/bin/sh
# Node.js in a mount namespace of its own. See vitest.config.js.
exec unshare --mount "$VARVE_TEST_NODE" "$@"
