# One real coding CLI, in a scratch folder. Its tests are skipped if it does not arrive in time.
# The name sorts after tool-counterparts.sh, which provides Node.
clis=${TMPDIR:-/tmp}/monstrum-coding-cli
if timeout 180 npm install --prefix "$clis" --silent --no-audit --no-fund --ignore-scripts \
  @qwen-code/qwen-code@0.15.10; then
  export PATH=$clis/node_modules/.bin:$PATH
else
  echo "Qwen Code was not installed, so its tests are skipped." >&2
fi
