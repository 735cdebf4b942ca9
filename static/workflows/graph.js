// What can be worked out from a list of nodes alone: connections, layout and variables.
import { page } from "./dom.js";

export const WIDTH = 200, HEIGHT = 64, COLUMN = 240, ROW = 110;

export const portsOf = (node) => page.types[node.type].ports;

// How `after` names a way out. A bare id means "next".
export const wayName = (node, port) => (port === "next" ? node.id : `${node.id}.${port}`);

export function edgesOf(nodes) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  return nodes.flatMap((to) =>
    (to.after ?? []).flatMap((text) => {
      const [id, port] = text.split("."), from = byId.get(id);
      return from ? [{ from, to, port: port ?? portsOf(from)[0], text }] : [];
    }),
  );
}

// The connections on any path that leads to this node.
export function edgesBefore(nodes, node) {
  const edges = edgesOf(nodes), reached = new Set([node]);
  for (const each of reached) edges.forEach((edge) => edge.to === each && reached.add(edge.from));
  return edges.filter((edge) => reached.has(edge.to));
}

export function canConnect(nodes, from, port, to) {
  const circular = from === to || edgesBefore(nodes, from).some((edge) => edge.from === to);
  return !circular && !edgesOf(nodes).some((e) => e.from === from && e.to === to && e.port === port);
}

// Rows by longest path. Each node sits under the middle of those before it, as far as there is room.
export function layOut(nodes) {
  const into = new Map(nodes.map((node) => [node, []])), depths = new Map(), rows = [];
  for (const edge of edgesOf(nodes)) into.get(edge.to).push(edge);
  const depthOf = (node) => {
    if (!depths.has(node)) {
      depths.set(node, 0); // A draft may hold a circle.
      depths.set(node, Math.max(0, ...into.get(node).map((edge) => depthOf(edge.from) + 1)));
    }
    return depths.get(node);
  };
  for (const node of nodes) (rows[depthOf(node)] ??= []).push(node);
  const mean = (numbers) => numbers.reduce((sum, n) => sum + n, 0) / (numbers.length || 1);
  const lanes = new Map(); // A connection that spans rows keeps a column free in each.
  rows.forEach((row, depth) => {
    const startOf = (edge) => lanes.get(edge) ?? (edge.from.at?.[0] ?? 0) + portsOf(edge.from).indexOf(edge.port);
    const passing = [...into.values()].flat().filter((e) => depths.get(e.from) < depth && depth < depths.get(e.to));
    const slots = [
      ...row.map((node) => ({ node, want: mean(into.get(node).map(startOf)) })),
      ...passing.map((edge) => ({ edge, want: startOf(edge) })),
    ].sort((a, b) => a.want - b.want);
    slots.forEach((slot, i) => (slot.x = Math.max(slot.want, i ? slots[i - 1].x + COLUMN : -Infinity)));
    const drift = mean(slots.map((slot) => slot.x - slot.want));
    for (const { node, edge, x } of slots) {
      const column = Math.round((x - drift) / 20) * 20;
      if (node) node.at = [column, depth * ROW];
      else lanes.set(edge, column);
    }
  });
}

export const member = (name) => (/^[A-Za-z_]\w*$/.test(name) ? `.${name}` : `["${name}"]`);

// What a template of this node can read.
export function variablesFor(doc, node) {
  const edges = edgesBefore(doc.nodes, node);
  const loop = edges.find((edge) => edge.port === "each")?.from;
  const inputs = new Set(["text", ...doc.inputs.map((input) => input.name).filter(Boolean)]);
  const found = [...[...inputs].map((name) => `input${member(name)}`), ...(loop ? ["item", "index"] : [])];
  for (const { from, port } of edges.filter((edge) => edge.from !== loop)) {
    const path = `nodes${member(from.id)}`;
    const keys = [
      ...page.types[from.type].outputs,
      ...(from.answer ?? []).map((field) => field.name),
      ...Object.keys(from.values ?? {}),
    ];
    if (port === "error") found.push(`${path}.error`);
    else if (!["parallel", "wait"].includes(from.type)) {
      found.push(`${path}.output`, ...keys.map((key) => `${path}.output${member(key)}`));
    }
  }
  return [...new Set([...found, "run.id", "run.sender", "run.trigger"])];
}

// Give a node another id, in the connections and templates that name it too.
export function rename(nodes, node, id) {
  const old = node.id, mention = new RegExp(`\\bnodes(\\.${old}\\b|\\[["']${old}["']\\])`, "g");
  const rewrite = (_, value) => (typeof value === "string" ? value.replace(mention, `nodes${member(id)}`) : value);
  for (const each of nodes) {
    Object.assign(each, JSON.parse(JSON.stringify(each), rewrite));
    each.after &&= each.after.map((text) => text.replace(new RegExp(`^${old}(?=\\.|$)`), id));
  }
  node.id = id;
}
