// What members have besides: models, attachments, approvals and regenerating.
import { confirmed } from "../core/console.js";
import { Chat } from "./chat.js";
import { Files } from "./files.js";

const root = document.querySelector("[data-chat]");

// Returns a function that gives the present choice. Blanks mean the bot's own model.
function modelPicker() {
  const data = document.getElementById("chat-models");
  if (!data) return () => undefined;
  const { lists, shown, default: usual } = JSON.parse(data.textContent);
  const provider = root.querySelector("[data-provider]"), model = root.querySelector("[data-model]");
  const fill = (select, names, chosen) => select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  fill(provider, Object.keys(lists), shown.provider);
  fill(model, lists[shown.provider], shown.model);
  provider.addEventListener("change", () => fill(model, lists[provider.value]));
  return () => {
    if (model.disabled) return undefined;
    const same = provider.value === usual.provider && model.value === usual.model;
    return { provider: same ? "" : provider.value, model: same ? "" : model.value };
  };
}

async function post(path, body) {
  const headers = { "X-CSRFToken": root.querySelector(".composer [name=csrfmiddlewaretoken]").value };
  if (typeof body === "string") headers["Content-Type"] = "application/json";
  const response = await fetch(root.dataset.api + path, { method: "POST", headers, body });
  const answer = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(Object.values(answer).flat().join(" "));
  return answer;
}

// The title, its actions and the sidebar, which the server draws with the page.
async function refresh(address) {
  const response = await fetch(address);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-refresh]")) {
    part.replaceWith(page.getElementById(part.id) ?? part);
  }
  if (response.ok) document.title = page.title;
}

const chosenModel = modelPicker();
const files = root.querySelector(".composer") && new Files(root);

class MemberChat extends Chat {
  drawn = this.conversation;

  get hasMore() {
    return files.all.length > 0;
  }

  get goodbye() {
    return "You were signed out, or this chat is no longer open to you. Reload the page.";
  }

  async send(text) {
    if (!this.hasMore) return this.tell({ type: "send", text, model: chosenModel() });
    try {
      this.say("");
      if (!this.conversation) this.open((await post("", JSON.stringify({ bot: root.dataset.bot }))).id);
      await files.upload({ text, ...chosenModel() }, (body) => post(`${this.conversation}/messages/`, body));
      this.accepted({ conversation: this.conversation });
    } catch (error) {
      this.error({ text: error.message });
    }
  }

  accepted(frame) {
    const stale = this.drawn !== frame.conversation || !this.log.ended.hidden;
    super.accepted(frame);
    this.drawn = frame.conversation;
    history.replaceState(null, "", "full" in root.dataset ? `${root.dataset.index}${this.drawn}/` : location.pathname);
    if (stale) refresh(location.href);
  }
}

const chat = new MemberChat(root, root.dataset.conversation || null);

chat.on("[data-withdraw]", (_, turn) => chat.tell({ type: "stop", id: turn.dataset.key }));
chat.on("[data-say]", (button) => chat.tell({ type: "send", text: button.dataset.say, model: chosenModel() }));
chat.on("[data-regenerate]", async (_, turn) => {
  const ran = turn.querySelector('.tool-call:not([data-state="denied"])');
  if (!ran || (await confirmed("This answer used tools. Regenerating undoes nothing, and may run them again."))) {
    chat.tell({ type: "regenerate", id: turn.dataset.key, model: chosenModel() });
  }
});
root.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.dataset.approval) return;
  event.preventDefault();
  chat.tell({
    type: "decide",
    id: form.dataset.approval,
    approve: submitter.value !== "deny",
    for_conversation: submitter.value === "always",
    text: form.note.value,
  });
});
