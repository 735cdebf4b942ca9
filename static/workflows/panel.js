// The settings of the selected node or connection, or else of the workflow.
import { h, icon, page } from "./dom.js";
import { canConnect, portsOf, rename, variablesFor, wayName } from "./graph.js";
import { GROUPS, removeButton, select, widgets } from "./widgets.js";

const panel = document.getElementById("panel");
const toolsByBot = new Map();
const WORKFLOW_FIELDS = [
  { name: "name", label: "Name", widget: "text" },
  { name: "description", label: "Description", widget: "textarea", help: "A bot reads this to decide when to use the workflow." },
  { name: "inputs", label: "Inputs", widget: "shape", help: "A command's words fill these in order. All of them are also in input.text." },
];

function frame(field, control, errors = []) {
  const group = GROUPS.includes(field.widget);
  return h(group ? "fieldset" : "div", { class: "field" },
    h(group ? "legend" : "label", { class: "form-label", for: !group && field.id }, field.label),
    control,
    errors.map((text) => h("div", { class: "field-error" }, text)),
    field.help && h("div", { class: "form-text" }, field.help));
}

function settings(editor, holder, fields, faults, context) {
  return fields.map((described) => {
    const field = { ...described, id: `setting-${described.name}` };
    const control = widgets[field.widget](field, holder[field.name], (value) => {
      editor.change(() => {
        if (value === "" && holder !== editor.doc) delete holder[field.name];
        else holder[field.name] = value;
      }, `${holder.id}.${field.name}`);
      if (["bots", "tools"].includes(field.widget) && holder.type === "tool") showPanel(editor);
    }, context);
    return frame(field, control, faults[field.name]);
  });
}

function toolsOf(editor, node) {
  if (node.type === "tool" && node.bot && !toolsByBot.has(node.bot)) {
    toolsByBot.set(node.bot, []);
    fetch(`/api/v1/bots/${encodeURIComponent(node.bot)}/workflows/tools/?page_size=1000`).then(async (reply) => {
      if (reply.ok) toolsByBot.set(node.bot, (await reply.json()).results);
      showPanel(editor);
    });
  }
  return toolsByBot.get(node.bot) ?? [];
}

function identity(editor, node, errors) {
  const box = h("input", { id: "setting-id", class: "form-control form-control-sm", value: node.id, maxlength: 40, autocomplete: "off" });
  box.addEventListener("change", () => {
    const id = box.value.trim(), taken = editor.doc.nodes.some((each) => each !== node && each.id === id);
    box.setCustomValidity(taken ? "Another node has this id." : /^\w[\w-]*$/.test(id) ? "" : "Use letters, digits, dashes and underscores.");
    if (box.reportValidity()) editor.change(() => (rename(editor.doc.nodes, node, id), (editor.selected = id)));
  });
  return frame({ id: box.id, label: "Id" }, box, errors);
}

function connections(editor, node, errors) {
  const { nodes } = editor.doc, after = node.after ?? [];
  const store = (ways) => (editor.change(() => (node.after = ways)), showPanel(editor));
  const choices = nodes.flatMap((from) =>
    portsOf(from).filter((port) => canConnect(nodes, from, port, node)).map((port) => [wayName(from, port), wayName(from, port)]));
  const rows = after.map((way) =>
    h("div", { class: "entry" }, h("code", {}, way), removeButton(`Disconnect from ${way}`, () => store(after.filter((each) => each !== way)))));
  const more = select({ id: "setting-after" }, choices, "", (way) => store([...after, way]), after.length ? "Add another…" : "Nothing: it starts the run");
  return frame({ id: more.id, label: "Runs after" }, [...rows, more], errors);
}

function nodeSettings(editor, node) {
  const type = page.types[node.type], faults = editor.faults.get(node.id) ?? {}, tools = toolsOf(editor, node);
  const context = { variables: variablesFor(editor.doc, node), tools, tool: tools.find((tool) => tool.name === node.tool) };
  const rare = type.fields.filter((field) => field.rare);
  return [
    h("header", { "data-type": node.type }, h("span", { class: "tile" }, icon(node.type)), h("h2", {}, type.label),
      h("button", { type: "button", class: "btn btn-danger btn-sm", onclick: editor.remove }, "Delete")),
    h("div", { class: "form-text" }, type.hint),
    identity(editor, node, faults.id),
    settings(editor, node, type.fields.filter((field) => !field.rare), faults, context),
    connections(editor, node, faults.after),
    rare.length && h("details", { open: rare.some((field) => field.name in node) }, h("summary", {}, "If it fails or takes long"),
      settings(editor, node, rare, faults, context),
      h("div", { class: "form-text" }, "To handle a failure, connect the node's “error” way.")),
  ];
}

export function showPanel(editor) {
  const focused = panel.contains(document.activeElement) && (document.activeElement.id || "setting-after");
  const { node, edge } = editor;
  let parts;
  if (node) parts = nodeSettings(editor, node);
  else if (edge) {
    const remove = h("button", { type: "button", class: "btn btn-danger btn-sm", onclick: editor.remove }, "Delete");
    parts = [h("header", {}, h("h2", {}, "Connection"), remove), h("p", {}, `${edge.to} runs after ${edge.way}.`)];
  } else {
    const hint = "A new node follows the selected one. To connect two, drag from the label under one onto the other.";
    parts = [h("h2", {}, "Workflow"), h("div", { class: "form-text" }, hint), settings(editor, editor.doc, WORKFLOW_FIELDS, {}, {})];
  }
  panel.replaceChildren(...parts.flat().filter(Boolean));
  if (focused) document.getElementById(focused)?.focus();
}
