# An EVM node, a Solidity compiler, an MCP server and the MCP conformance suite, in a scratch folder.
# Only those four programs join the PATH: Node's folder would also replace the system's openssl.
(
  set -euo pipefail
  folder=${TMPDIR:-/tmp}/monstrum-tool-counterparts
  if ! { command -v npm && node -e 'process.exit(+(parseInt(process.versions.node) < 22))'; } &>/dev/null; then
    if [ ! -x "$folder/node/bin/npm" ]; then
      if ! command -v micromamba >/dev/null; then
        echo "The MCP conformance suite needs Node 22 or later. Install that, or micromamba." >&2
        exit 1
      fi
      rm -rf "$folder/node"
      micromamba create -q -y -p "$folder/node" -c conda-forge nodejs=22
    fi
    PATH=$folder/node/bin:$PATH
  fi
  npm install --prefix "$folder" --loglevel=error --no-audit --no-fund --ignore-scripts \
    @foundry-rs/anvil@1.7.1 solc@0.8.30 \
    @modelcontextprotocol/conformance@0.1.16 @modelcontextprotocol/server-everything@2026.8.31

  mkdir -p "$folder/bin"
  # The binary itself: its launcher is a second process, which a test could not stop with one signal.
  ln -sf "$(realpath -e "$folder"/node_modules/@foundry-rs/anvil-*/bin/anvil)" "$folder/bin/anvil"
  for name in solcjs conformance mcp-server-everything; do
    printf '#!/bin/bash\nexec %q %q "$@"\n' "$(command -v node)" "$folder/node_modules/.bin/$name" >"$folder/bin/$name"
    chmod +x "$folder/bin/$name"
  done
)
export PATH=${TMPDIR:-/tmp}/monstrum-tool-counterparts/bin:$PATH
