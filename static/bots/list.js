// Reorders the items of a [data-list], by dragging or with the arrow keys on a [data-handle].

const page = document.getElementById("bot-list");
const dialog = document.getElementById("group-dialog");
const steps = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const itemsOf = (list) => [...list.querySelectorAll(":scope > [data-item]")];
const holdsBots = (list) => list.dataset.list === "bots";
let saving = Promise.resolve();
let drag = null;

function save(item) {
  const list = item.parentElement, keys = itemsOf(list).map((each) => each.dataset.item);
  const body = holdsBots(list) ? { group: list.dataset.group, bots: keys } : { groups: keys };
  const where = holdsBots(list) ? ` in ${list.parentElement.ariaLabel}` : "";
  const news = `${item.dataset.name} is number ${keys.indexOf(item.dataset.item) + 1}${where}.`;
  if (!holdsBots(list)) {
    // The page and the dialog both list the groups.
    const other = list === page ? dialog.querySelector("[data-list]") : page;
    const rank = (each) => keys.indexOf(each.dataset.item);
    other.append(...itemsOf(other).sort((a, b) => rank(a) - rank(b)));
  }
  const headers = { "Content-Type": "application/json", ...JSON.parse(document.body.getAttribute("hx-headers")) };
  saving = saving.then(async () => {
    const request = { method: "POST", headers, body: JSON.stringify(body), keepalive: true };
    const response = await fetch(page.dataset.url, request).catch(() => null);
    const status = document.getElementById("moved");
    status.className = response?.ok ? "visually-hidden" : "notice notice-error";
    status.textContent = response?.ok ? news : "The new order was not saved. Reload the page and try again.";
    if (!response?.ok) page.before(status);
  });
}

function step(item, by) {
  const list = item.parentElement;
  const siblings = itemsOf(list).filter((each) => each.checkVisibility());
  const neighbour = siblings[siblings.indexOf(item) + by];
  if (neighbour) return neighbour[by < 0 ? "before" : "after"](item);
  const lists = [...page.querySelectorAll('[data-list="bots"]')];
  if (holdsBots(list)) lists[lists.indexOf(list) + by]?.[by < 0 ? "append" : "prepend"](item);
}

document.addEventListener("keydown", (event) => {
  if (!(event.key in steps && event.target.matches("[data-handle]"))) return;
  event.preventDefault();
  const item = event.target.closest("[data-item]");
  step(item, steps[event.key]);
  event.target.focus();
  save(item);
});

document.addEventListener("dragstart", (event) => {
  const item = event.target.matches?.('[draggable="true"]') && event.target.closest("[data-item]");
  if (!item) return;
  drag = { item, list: item.parentElement, next: item.nextSibling };
  event.dataTransfer.effectAllowed = "move";
  event.dataTransfer.setData("application/x-monstrum", item.dataset.item);
  // Chromium cancels a drag whose start changes the layout.
  setTimeout(() => {
    if (!drag) return;
    item.classList.add("dragged");
    page.classList.add("moving");
  });
});

function hover(event) {
  if (!drag) return;
  const { item } = drag;
  const list = holdsBots(drag.list)
    ? event.target.closest(".bot-section")?.querySelector("[data-list]")
    : drag.list.contains(event.target) && drag.list;
  if (!list) return;
  event.preventDefault();
  const items = itemsOf(list), over = items.find((each) => each.contains(event.target));
  if (!over) {
    if (!items.includes(item)) list.append(item);
  } else if (over !== item) {
    const box = over.getBoundingClientRect();
    const beyond = holdsBots(list) ? event.clientX > box.x + box.width / 2 : event.clientY > box.y + box.height / 2;
    over[beyond ? "after" : "before"](item);
  }
}

function finish(dropped) {
  if (!drag) return;
  const { item, list, next } = drag;
  drag = null;
  if (dropped) save(item);
  else list.insertBefore(item, next);
  item.classList.remove("dragged");
  page.classList.remove("moving");
}

document.addEventListener("dragenter", hover);
document.addEventListener("dragover", hover);
document.addEventListener("drop", (event) => {
  if (drag) event.preventDefault();
  finish(true);
});
document.addEventListener("dragend", () => finish(false));

document.querySelector("[data-open-groups]")?.addEventListener("click", () => dialog.showModal());
if (dialog && location.hash === "#groups") {
  history.replaceState(null, "", location.pathname);
  dialog.showModal();
}
