// Behaviour that any page gets from attributes:
//   data-confirm on a form, data-copy on a button, data-rows on a table field, data-toggle-theme.

const times = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function localTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.textContent = times.format(new Date(time.dateTime));
  }
}

export function confirmed(question) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

function renumber(body) {
  [...body.rows].forEach((row, index) => {
    for (const input of row.querySelectorAll("[name]")) {
      input.name = input.name.replace(/\[\d+\](?=[^[]*$)/, `[${index}]`);
    }
  });
}

function blankCopy(row) {
  const copy = row.cloneNode(true);
  copy.querySelectorAll(".field-error").forEach((error) => error.remove());
  for (const input of copy.querySelectorAll("[name]")) {
    if (input.type === "checkbox") input.checked = false;
    else input.value = "";
    input.removeAttribute("aria-invalid");
  }
  return copy;
}

const clicks = {
  "[data-toggle-theme]"() {
    const root = document.documentElement.dataset;
    root.bsTheme = root.bsTheme === "dark" ? "light" : "dark";
    localStorage.setItem("theme", root.bsTheme);
  },
  async "[data-copy]"(button) {
    await navigator.clipboard.writeText(button.dataset.copy);
    const label = [...button.childNodes];
    button.replaceChildren("Copied");
    setTimeout(() => button.replaceChildren(...label), 1200);
  },
  "[data-add-row]"(button) {
    const body = button.closest("[data-rows]").querySelector("tbody");
    body.appendChild(blankCopy(body.rows[0])).querySelector("[name]").focus();
    renumber(body);
  },
  "[data-remove-row]"(button) {
    const row = button.closest("tr"), body = row.parentElement;
    row.replaceWith(...(body.rows.length === 1 ? [blankCopy(row)] : []));
    renumber(body);
  },
};

document.addEventListener("click", (event) => {
  for (const [selector, handle] of Object.entries(clicks)) {
    const target = event.target.closest(selector);
    if (target) handle(target);
  }
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.dataset.confirm) {
    event.preventDefault();
    if (await confirmed(form.dataset.confirm)) form.submit();
  } else if (form.method === "post" && !event.defaultPrevented) {
    event.submitter?.classList.add("busy");
  }
});

addEventListener("pageshow", () => document.querySelectorAll(".busy").forEach((b) => b.classList.remove("busy")));
document.addEventListener("htmx:load", (event) => localTimes(event.target));
localTimes(document);
document.querySelector('[aria-invalid="true"]')?.focus();

for (const group of document.querySelectorAll("details[data-remember]:not([data-current])")) {
  const key = group.dataset.remember;
  if (localStorage.getItem(key)) group.open = localStorage.getItem(key) === "open";
  group.querySelector("summary").addEventListener("click", () => localStorage.setItem(key, group.open ? "closed" : "open"));
}
