// The New Chat dialog: first a workspace, which this browser remembers, then a bot.

const KEY = "new-chat-workspace";
const dialog = document.body.appendChild(document.getElementById("new-chat")); // The sidebar may be hidden.

document.querySelector(".sidebar-recent[aria-current]")?.scrollIntoView({ block: "nearest" });

async function show(query) {
  const response = await fetch(`${dialog.dataset.url}?${new URLSearchParams(query)}`);
  if (!response.ok || response.redirected) return location.reload();
  dialog.firstElementChild.innerHTML = await response.text();
  if (!dialog.open) dialog.showModal();
  dialog.querySelector(".choice")?.focus();
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-new-chat]")) {
    window.bootstrap.Offcanvas.getInstance("#sidebar")?.hide();
    show({ workspace: localStorage.getItem(KEY) ?? "" });
  }
  const workspace = target.closest("#new-chat [data-workspace]")?.dataset.workspace;
  if (workspace) localStorage.setItem(KEY, workspace);
  if (workspace !== undefined) show({ workspace });
});
