// Draws a graph, and pans and zooms it. The editor and the run view add what they need on top.
import { h, icon, page, svg } from "./dom.js";
import { HEIGHT, WIDTH, edgesOf, portsOf } from "./graph.js";

export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const canvas = document.getElementById("canvas");
const plane = canvas.querySelector(".plane"), lines = canvas.querySelector(".edges");
const view = { x: 0, y: 0, scale: 1 };
let drawn = [];

function look(change) {
  const { x, y, scale } = Object.assign(view, change);
  plane.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  canvas.style.backgroundPosition = `${x}px ${y}px`;
}

const pan = (dx, dy) => look({ x: view.x + dx, y: view.y + dy });

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(2, Math.max(0.1, view.scale * factor)), ratio = scale / view.scale;
  look({ scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio });
}

export function fit() {
  const span = (axis, size) => {
    const places = drawn.length ? drawn.map((node) => node.at[axis]) : [0];
    return [Math.min(...places) - 30, Math.max(...places) + size + 30];
  };
  const [left, right] = span(0, WIDTH), [top, bottom] = span(1, HEIGHT);
  const scale = Math.max(0.1, Math.min(1, canvas.clientWidth / (right - left), canvas.clientHeight / (bottom - top)));
  look({ scale, x: (canvas.clientWidth - (left + right) * scale) / 2, y: 10 - top * scale });
}

// Pan just far enough to show an element whole.
export function reveal(element) {
  const box = element.getBoundingClientRect(), frame = canvas.getBoundingClientRect();
  const shift = (start, end) => Math.max(0, frame[start] + 20 - box[start]) + Math.min(0, frame[end] - 20 - box[end]);
  pan(shift("left", "right"), shift("top", "bottom"));
}

export function pointOf(event) {
  const frame = canvas.getBoundingClientRect();
  return [(event.clientX - frame.left - view.x) / view.scale, (event.clientY - frame.top - view.y) / view.scale];
}

// Follow a pointer until it is released. `move` is called only once it has really moved.
export function drag(start, move, end = () => {}) {
  const over = new AbortController(), options = { signal: over.signal };
  let moved = false;
  addEventListener("pointermove", (event) => {
    moved ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > 4;
    if (moved) move(event);
  }, options);
  for (const name of ["pointerup", "pointercancel"]) {
    addEventListener(name, (event) => (over.abort(), end(event, moved)), options);
  }
}

function portOffset(node, port) {
  const main = portsOf(node).filter((each) => each !== "error");
  return port === "error" ? WIDTH - 18 : WIDTH / 2 + (main.indexOf(port) - (main.length - 1) / 2) * 66;
}

export function curve(from, port, [x, y]) {
  const x0 = from.at[0] + portOffset(from, port), y0 = from.at[1] + HEIGHT;
  const bend = Math.max(24, Math.min(Math.abs(y - y0) / 2, 90));
  return `M${x0},${y0} C${x0},${y0 + bend} ${x},${y - bend} ${x},${y - 1} m-4,-6 l4,6 l4,-6`;
}

export function drawEdges(classOf = () => "", ...extra) {
  const paths = edgesOf(drawn).map((edge) => {
    const d = curve(edge.from, edge.port, [edge.to.at[0] + WIDTH / 2, edge.to.at[1]]);
    const facts = { class: `edge ${classOf(edge)}`, "data-port": edge.port, "data-to": edge.to.id, "data-way": edge.text };
    return svg("g", facts, svg("path", { d }), svg("path", { d, class: "grip" }));
  });
  lines.replaceChildren(...paths, ...extra);
}

export const elementOf = (id) => plane.querySelector(`[data-id="${CSS.escape(id)}"]`);

export function place(node) {
  elementOf(node.id).style.translate = `${node.at[0]}px ${node.at[1]}px`;
}

function summary(node) {
  const detail = node.tool ?? node.bot ?? node.condition ?? node.items ?? node.message ?? (node.seconds && `${node.seconds} s`);
  return [page.types[node.type].label, detail].filter(Boolean).join(" · ");
}

// `badgeOf` gives a node's { state, text }, or nothing.
export function draw(nodes, { selected, badgeOf, edgeClass }) {
  const focused = plane.contains(document.activeElement) && document.activeElement.dataset.key;
  const editing = canvas.classList.contains("editing"), edges = edgesOf((drawn = nodes));
  const port = (node, name) => {
    const used = edges.some((edge) => edge.from === node && edge.port === name);
    const facts = { class: `port ${used || (editing && name !== "error") ? "" : "spare"}`, "data-port": name };
    const control = { type: "button", "data-key": `${node.id}.${name}`, "aria-label": `Connect ${name} of ${node.id}` };
    const element = editing ? h("button", { ...facts, ...control }, name) : used && name !== "next" && h("span", facts, name);
    if (element) element.style.left = `${portOffset(node, name)}px`;
    return element;
  };
  plane.replaceChildren(lines, ...nodes.map((node) => {
    const badge = badgeOf(node);
    return h("div", { class: "node", "data-id": node.id, "data-type": node.type, "data-state": badge?.state },
      h("button", { type: "button", class: "node-body", "data-key": node.id, "aria-pressed": String(node.id === selected) },
        h("span", { class: "tile" }, icon(node.type)),
        h("span", { class: "min-w-0" }, h("strong", {}, node.id), h("small", {}, summary(node))),
        badge && h("span", { class: "pill", "data-state": badge.state === "running" ? "info" : badge.state }, badge.text)),
      portsOf(node).map((name) => port(node, name)));
  }));
  nodes.forEach(place);
  drawEdges(edgeClass);
  canvas.classList.toggle("blank", !nodes.length);
  if (focused) (plane.querySelector(`[data-key="${CSS.escape(focused)}"]`) ?? canvas).focus({ preventScroll: true });
}

canvas.addEventListener("pointerdown", (start) => {
  if (start.button || start.target.closest(".node")) return;
  const { x, y } = view;
  drag(
    start,
    (event) => look({ x: x + event.clientX - start.clientX, y: y + event.clientY - start.clientY }),
    (_, moved) => moved || canvas.dispatchEvent(new CustomEvent("backdrop", { detail: start.target.closest(".edge")?.dataset })),
  );
});

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const frame = canvas.getBoundingClientRect();
  if (event.ctrlKey || event.metaKey) zoom(0.997 ** event.deltaY, event.clientX - frame.left, event.clientY - frame.top);
  else pan(-event.deltaX, -event.deltaY);
}, { passive: false });

canvas.addEventListener("keydown", (event) => {
  const arrow = event.target === canvas && ARROWS[event.key];
  const factor = !(event.ctrlKey || event.metaKey) && { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
  if (arrow) pan(-40 * arrow[0], -40 * arrow[1]);
  if (factor) zoom(factor);
  if (arrow || factor) event.preventDefault();
});

// Only for the Tab key: a redraw also moves the focus, and must not move the view.
canvas.addEventListener("keyup", (event) => event.key === "Tab" && event.target !== canvas && reveal(event.target));
document.querySelectorAll("[data-zoom]").forEach((button) => button.addEventListener("click", () => zoom(+button.dataset.zoom)));
document.querySelector("[data-fit]").addEventListener("click", fit);
