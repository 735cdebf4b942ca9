// The controls of the settings panel. Each gets a field's description, its value, and a function
// that stores a new one.
import { h, icon, page } from "./dom.js";

const asText = (value) => (typeof value === "string" ? value : value === undefined ? "" : JSON.stringify(value));

function input(attributes, value, set, tag = "input") {
  const element = h(tag, { class: "form-control form-control-sm", autocomplete: "off", ...attributes });
  element.value = value ?? "";
  element.addEventListener("input", () => set(element.value));
  return element;
}

export function select(attributes, choices, value, set, blank = "Choose…") {
  const known = !value || choices.some(([key]) => key === value);
  const all = [...(blank ? [["", blank]] : []), ...choices, ...(known ? [] : [[value, value]])];
  const options = all.map(([key, label]) => h("option", { value: key, selected: key === value }, label));
  return h("select", { class: "form-select form-select-sm", onchange: (e) => set(e.target.value, e.target), ...attributes }, options);
}

export const removeButton = (label, onclick) =>
  h("button", { type: "button", class: "btn btn-ghost btn-sm", "aria-label": label, onclick }, icon("remove"));

// Puts a variable, or a filter, at the cursor of a text control.
function picker(target, label, variables, braces) {
  const choices = [...variables, ...page.filters.map((name) => `| ${name}`)].map((text) => [text, text]);
  const attributes = { class: "form-select form-select-sm picker", "aria-label": `Insert a variable into ${label}` };
  return select(attributes, choices, "", (text, list) => {
    let { selectionStart: start, selectionEnd: end } = target;
    const before = target.value.slice(0, start), filter = text.startsWith("|");
    const open = !braces || before.lastIndexOf("{{") > before.lastIndexOf("}}");
    if (filter && !open && before.endsWith(" }}")) start = end = start - 3;
    target.setRangeText(filter ? ` ${text}` : open ? text : `{{ ${text} }}`, start, end, "end");
    target.dispatchEvent(new Event("input"));
    list.value = "";
    target.focus();
  }, "Insert a variable…");
}

function template(field, value, set, { variables }) {
  const facts = { id: field.id, class: "form-control font-monospace", rows: field.rows, placeholder: field.placeholder, spellcheck: "false" };
  const area = input(facts, value, set, "textarea");
  return [area, picker(area, field.label, variables, field.widget === "template")];
}

// A list whose entries can be added and removed. `controls` draws one, and calls `store` on a change.
function entries(items, blank, controls, store, addLabel) {
  const list = h("div");
  const add = (item) => {
    const [first, ...rest] = controls(item);
    const remove = removeButton("Remove", () => {
      items.splice(items.indexOf(item), 1);
      row.remove();
      store();
      more.focus();
    });
    const row = list.appendChild(h("div", { class: "entry" }, first, remove, rest));
    return first;
  };
  const onclick = () => add(items[items.push({ ...blank }) - 1]).focus();
  const more = h("button", { type: "button", class: "btn btn-default btn-sm", onclick }, addLabel);
  items.forEach(add);
  return [list, more];
}

// Where a tool wants something other than a text, what is typed is read as that.
function typed(text, schema) {
  const kinds = [schema, ...(schema?.anyOf ?? [])].flatMap((each) => each?.type ?? []);
  try {
    return schema && !kinds.includes("string") ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

function values(field, value, set, { variables, tool }) {
  const wanted = tool?.schema.properties ?? {};
  const items = [...new Set([...Object.keys(wanted), ...Object.keys(value ?? {})])].map((name) => ({ name, value: value?.[name] }));
  const store = () => set(Object.fromEntries(items.filter((item) => item.name && asText(item.value)).map((item) => [item.name, item.value])));
  return entries(items, { name: "" }, (item) => {
    const facts = { "aria-label": `Value of ${item.name || "the new entry"}`, class: "form-control font-monospace", rows: 1, placeholder: wanted[item.name]?.description };
    const text = input(facts, asText(item.value), (now) => ((item.value = typed(now, wanted[item.name])), store()), "textarea");
    const name = input({ "aria-label": "Name", placeholder: "Name" }, item.name, (now) => ((item.name = now.trim()), store()));
    return [name, text, picker(text, item.name || "the new entry", variables, true)];
  }, store, "Add a value");
}

function shape(field, value, set) {
  const items = structuredClone(value ?? []), store = () => set(structuredClone(items.filter((item) => item.name)));
  const kinds = ["text", "number", "boolean", "list"].map((kind) => [kind, kind]);
  return entries(items, { name: "", type: "text", required: true, description: "" }, (item) => {
    const change = (key) => (now) => ((item[key] = now), store());
    const tick = h("input", { type: "checkbox", class: "form-check-input", checked: item.required, onchange: () => change("required")(tick.checked) });
    return [
      input({ "aria-label": "Field name", placeholder: "Name" }, item.name, change("name")),
      input({ "aria-label": "Field description", placeholder: "What it holds" }, item.description, change("description")),
      select({ "aria-label": "Field type" }, kinds, item.type, change("type"), ""),
      h("label", { class: "ms-2" }, tick, " Required"),
    ];
  }, store, "Add a field");
}

export const GROUPS = ["values", "shape"];

export const widgets = {
  template,
  expression: template,
  values,
  shape,
  text: (field, value, set) => input({ id: field.id }, value, set),
  textarea: (field, value, set) => input({ id: field.id, rows: 3 }, value, set, "textarea"),
  number: (field, value, set) =>
    input({ id: field.id, type: "number", min: 0, placeholder: field.placeholder }, value, (now) => set(now === "" ? "" : +now)),
  bots: (field, value, set) => select({ id: field.id }, page.bots, value, set),
  destinations: (field, value, set) => select({ id: field.id }, page.destinations, value, set),
  tools: (field, value, set, { tools }) =>
    select({ id: field.id }, tools.map((tool) => [tool.name, tool.name]), value, set, tools.length ? "Choose…" : "Choose a bot that has tools"),
};
