// Runs inside the sandbox, which has no network: joins a loopback port to the relay's socket,
// and then starts the CLI. Arguments: the port, the socket, and the command.
const net = require("node:net");
const { spawn } = require("node:child_process");

const [port, path, program, ...rest] = process.argv.slice(2);
net
  .createServer((client) => {
    const relay = net.connect(path);
    client.on("error", () => relay.destroy()).pipe(relay);
    relay.on("error", () => client.destroy()).pipe(client);
  })
  .listen(Number(port), "127.0.0.1", () => {
    spawn(program, rest, { stdio: "inherit" }).on("exit", (status) => process.exit(status ?? 1));
  });
