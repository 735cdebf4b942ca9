// The workflow editor: its document and history, and what pointer and keyboard do to them.
import { ARROWS, canvas, curve, drag, draw, drawEdges, elementOf, fit, place, pointOf, reveal } from "./canvas.js";
import { h, page, svg } from "./dom.js";
import { COLUMN, HEIGHT, ROW, WIDTH, canConnect, layOut, portsOf, wayName } from "./graph.js";
import { showPanel } from "./panel.js";

const byId = (id) => document.getElementById(id);
const snap = (number) => Math.round(number / 10) * 10;
const past = [], future = [];
let stored = page.workflow, savedText, lastChange, linking, saving;

const editor = {
  doc: (({ name, description, inputs, nodes }) => structuredClone({ name, description, inputs, nodes }))(stored),
  selected: null, // A node's id.
  edge: null, // Or a connection: { to, way }.
  faults: new Map(), // By node, then by field.

  get node() {
    return find(this.selected);
  },

  // Changes with the same `key`, one after another, are undone together.
  change(action, key) {
    const before = snapshot();
    action();
    if (snapshot() !== before) {
      if (!key || key !== lastChange) past.push(before);
      future.length = 0;
      lastChange = key;
    }
    redraw();
  },

  remove() {
    const { doc, node, edge } = editor;
    editor.change(() => {
      doc.nodes = doc.nodes.filter((each) => each !== node);
      for (const each of doc.nodes) {
        each.after &&= each.after.filter((way) => (node ? way.split(".")[0] !== node.id : each.id !== edge?.to || way !== edge.way));
      }
    });
    choose(null);
    canvas.focus();
  },
};

const find = (id) => editor.doc.nodes.find((node) => node.id === id);
const snapshot = () => JSON.stringify(editor.doc);
const edgeClass = (edge) => (edge.to.id === editor.edge?.to && edge.text === editor.edge.way ? "selected" : "");

function redraw() {
  const badgeOf = (node) => editor.faults.has(node.id) && { state: "failed", text: "Needs a fix" } || undefined;
  draw(editor.doc.nodes, { selected: editor.selected, badgeOf, edgeClass });
  byId("undo").disabled = !past.length;
  byId("redo").disabled = !future.length;
  byId("state").textContent = snapshot() === savedText ? "Saved" : "Unsaved changes";
  byId("activate").hidden = stored.status === "active";
  byId("save").className = `btn ${stored.status === "active" ? "btn-primary" : "btn-default"}`;
}

function choose(id, edge = null) {
  Object.assign(editor, { selected: id, edge });
  lastChange = null;
  link(null);
  redraw();
  showPanel(editor);
}

function travel(from, to) {
  if (!from.length) return;
  to.push(snapshot());
  editor.doc = JSON.parse(from.pop());
  choose(editor.selected);
}

// Without a place, the node follows the selected one.
function add(type, at) {
  const { nodes } = editor.doc, previous = !at && editor.node;
  let id = type;
  for (let number = 2; find(id); number++) id = `${type}${number}`;
  const node = { id, type, at: at ?? (previous ? [previous.at[0], previous.at[1] + ROW] : [0, 0]) };
  if (previous) node.after = [wayName(previous, previous.type === "for_each" ? "each" : portsOf(previous)[0])];
  const covers = (other) => Math.abs(other.at[0] - node.at[0]) < WIDTH && Math.abs(other.at[1] - node.at[1]) < HEIGHT;
  while (!at && nodes.some(covers)) node.at[0] += COLUMN;
  editor.change(() => nodes.push(node));
  choose(id);
  reveal(elementOf(id));
}

// Begin a connection at a port's button, or with null, give it up.
function link(button) {
  canvas.querySelector('.port[aria-pressed="true"]')?.removeAttribute("aria-pressed");
  linking = button && { from: nodeAt(button), port: button.dataset.port };
  canvas.classList.toggle("linking", Boolean(button));
  button?.setAttribute("aria-pressed", "true");
  if (button) byId("state").textContent = "Choose the node that comes next.";
}

function connect(to) {
  const { from, port } = linking, allowed = canConnect(editor.doc.nodes, from, port, to);
  if (allowed) editor.change(() => (to.after = [...(to.after ?? []), wayName(from, port)]));
  choose(to.id);
  if (!allowed) byId("state").textContent = "That would repeat a connection or make a circle.";
}

const nodeAt = (element) => find(element?.closest(".node")?.dataset.id);

canvas.addEventListener("pointerdown", (start) => {
  const node = nodeAt(start.target), port = start.target.closest(".port");
  if (start.button || !node) return;
  if (port) {
    link(port);
    const loose = (event) => svg("path", { class: "edge loose", d: curve(node, port.dataset.port, pointOf(event)) });
    return drag(start, (event) => drawEdges(edgeClass, loose(event)), (event, moved) => {
      const to = nodeAt(document.elementFromPoint(event.clientX, event.clientY));
      if (moved) to && linking ? connect(to) : choose(editor.selected);
    });
  }
  const origin = node.at, grip = pointOf(start);
  drag(start, (event) => {
    node.at = pointOf(event).map((value, axis) => snap(origin[axis] + value - grip[axis]));
    place(node);
    drawEdges(edgeClass);
  }, (_, moved) => {
    if (!moved) return;
    const target = node.at;
    node.at = origin;
    editor.change(() => (node.at = target));
    choose(node.id);
  });
});

canvas.addEventListener("click", ({ target }) => {
  const node = nodeAt(target);
  if (target.closest(".port")) link(target.closest(".port"));
  else if (node) linking ? connect(node) : choose(node.id);
});

canvas.addEventListener("backdrop", ({ detail }) => choose(null, detail && { to: detail.to, way: detail.way }));

canvas.addEventListener("keydown", (event) => {
  const node = nodeAt(event.target), arrow = ARROWS[event.key];
  if (node && arrow) {
    editor.change(() => (node.at = node.at.map((value, axis) => value + 20 * arrow[axis])), `move ${node.id}`);
    reveal(elementOf(node.id));
  } else if (["Delete", "Backspace"].includes(event.key)) {
    if (node) choose(node.id);
    editor.remove();
  } else if (event.key === "Escape") choose(null);
  else return;
  event.preventDefault();
});

for (const button of document.querySelectorAll(".palette button")) {
  button.addEventListener("click", () => add(button.dataset.type));
  button.addEventListener("dragstart", (event) => event.dataTransfer.setData("text/x-node", button.dataset.type));
}
canvas.addEventListener("dragover", (event) => event.dataTransfer.types.includes("text/x-node") && event.preventDefault());
canvas.addEventListener("drop", (event) => {
  const [x, y] = pointOf(event);
  add(event.dataTransfer.getData("text/x-node"), [snap(x - WIDTH / 2), snap(y - HEIGHT / 2)]);
});

function* messages(detail, path = []) {
  if (typeof detail === "string") yield { path, text: detail };
  else for (const [key, each] of Object.entries(detail)) yield* messages(each, Array.isArray(detail) ? path : [...path, key]);
}

function showProblems(detail) {
  editor.faults.clear();
  const lines = [...messages(detail)].map(({ path: [key, id, field], text }) => {
    if (key !== "nodes" || !find(id)) return h("div", {}, ["detail", "nodes"].includes(key) ? text : `${key}: ${text}`);
    if (!editor.faults.has(id)) editor.faults.set(id, {});
    (editor.faults.get(id)[field] ??= []).push(text);
    const onclick = () => (choose(id), reveal(elementOf(id)));
    return h("button", { type: "button", onclick }, h("strong", {}, id), ` · ${field}: ${text}`);
  });
  byId("problems").replaceChildren(...lines);
  byId("problems").hidden = !lines.length;
  const [faulty] = editor.faults.keys();
  if (faulty) choose(faulty), reveal(elementOf(faulty));
  else redraw(), panelErrors().forEach((error) => error.remove());
}

const panelErrors = () => byId("panel").querySelectorAll(".field-error");

async function save(more = {}) {
  if (saving) return;
  saving = true;
  const sent = snapshot();
  try {
    const reply = await fetch(`/api/v1/workflows/${encodeURIComponent(stored.name)}/`, {
      method: "PATCH",
      headers: { "Content-Type": "application/json", "X-CSRFToken": document.querySelector("[name=csrfmiddlewaretoken]").value },
      body: JSON.stringify({ ...editor.doc, version: stored.version, ...more }),
    });
    const body = await reply.json();
    if (reply.ok) {
      [stored, savedText] = [body, sent];
      showStored();
    }
    showProblems(reply.ok ? {} : body);
  } catch {
    showProblems({ detail: "The server could not be reached. Your changes are still here: save again." });
  } finally {
    saving = false;
  }
}

function showStored() {
  const header = document.querySelector(".page-header"), pill = header.querySelector(".pill");
  const home = `/workflows/${encodeURIComponent(stored.name)}/`;
  header.querySelector("h1").textContent = stored.name;
  header.querySelector(".crumb").href = home;
  history.replaceState(null, "", `${home}edit/`);
  pill.dataset.state = stored.status;
  pill.textContent = stored.status[0].toUpperCase() + stored.status.slice(1);
}

const commands = {
  undo: () => travel(past, future),
  redo: () => travel(future, past),
  tidy: () => (editor.change(() => layOut(editor.doc.nodes)), fit()),
  save: () => save(),
  activate: () => save({ status: "active" }),
};
for (const [id, command] of Object.entries(commands)) byId(id).addEventListener("click", command);

addEventListener("keydown", (event) => {
  const name = { s: "save", y: "redo", z: event.shiftKey ? "redo" : "undo" }[event.key?.toLowerCase()];
  const typing = event.target.matches("input, textarea");
  if ((event.ctrlKey || event.metaKey) && name && (name === "save" || !typing)) {
    event.preventDefault();
    commands[name]();
  }
});
addEventListener("beforeunload", (event) => snapshot() !== savedText && event.preventDefault());

if (editor.doc.nodes.some((node) => !node.at)) layOut(editor.doc.nodes);
savedText = snapshot();
canvas.classList.add("editing");
choose(null);
fit();
