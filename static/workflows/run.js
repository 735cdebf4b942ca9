// The run view: colours the graph as the run goes, and asks the server for the side panel.
import { canvas, draw, fit } from "./canvas.js";
import { page } from "./dom.js";
import { layOut } from "./graph.js";

const panel = document.getElementById("panel");
let selected = "", states = new Map(), seen;

function badgeOf(node) {
  const { status, steps } = states.get(node.id) ?? {};
  if (!status) return undefined;
  const total = Object.values(steps).reduce((sum, count) => sum + count);
  return { state: status, text: total > 1 ? `${steps[status]} of ${total} ${status}` : status };
}

function edgeClass({ from, to, port }) {
  const taken = port === "each" ? states.has(to.id) : states.get(from.id)?.ports.includes(port);
  return taken ? "taken" : "";
}

function show() {
  draw(page.nodes, { selected, badgeOf, edgeClass });
  htmx.ajax("GET", `${panel.dataset.url}?node=${encodeURIComponent(selected)}`, { source: panel, target: panel });
}

async function follow() {
  const reply = await fetch(page.url).catch(() => null);
  const text = reply?.ok ? await reply.text() : seen, run = JSON.parse(text ?? "{}");
  if (text !== seen) {
    seen = text;
    states = new Map(Object.entries(run.nodes));
    show();
  }
  const refused = reply && reply.status >= 400 && reply.status < 500;
  if (!run.finished_at && !refused) setTimeout(follow, document.hidden ? 10_000 : 1000);
}

canvas.addEventListener("click", ({ target }) => {
  const id = target.closest(".node")?.dataset.id;
  if (id) (selected = id === selected ? "" : id), show();
});
canvas.addEventListener("backdrop", () => ((selected = ""), show()));

if (page.nodes.some((node) => !node.at)) layOut(page.nodes);
canvas.classList.add("watching");
draw(page.nodes, { selected, badgeOf, edgeClass });
fit();
follow();
