# An EVM node, a Solidity compiler, an MCP server and the MCP conformance suite, in a scratch folder.
counterparts=${TMPDIR:-/tmp}/monstrum-tool-counterparts
if [ "$(node --version 2>/dev/null | tr -d v | cut -d. -f1)" -lt 22 ] 2>/dev/null || ! command -v node >/dev/null; then
  [ -x "$counterparts/node/bin/node" ] || micromamba create -q -y -p "$counterparts/node" -c conda-forge nodejs=22
  PATH=$counterparts/node/bin:$PATH
fi
npm install --prefix "$counterparts" --silent --no-audit --no-fund --ignore-scripts \
  @foundry-rs/anvil@1.7.1 solc@0.8.30 \
  @modelcontextprotocol/conformance@0.1.16 @modelcontextprotocol/server-everything@2026.8.31
# The binary itself: its launcher is a second process, which a test could not stop with one signal.
export PATH=$(echo "$counterparts"/node_modules/@foundry-rs/anvil-*/bin):$counterparts/node_modules/.bin:$PATH
