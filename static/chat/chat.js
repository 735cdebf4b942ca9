// The server draws each turn; this keeps the socket open and shows text as it streams.

const chat = document.querySelector("[data-chat]");
const log = chat.querySelector(".chat-log");
const form = chat.querySelector(".composer");
const input = form.querySelector("textarea");
const problem = form.querySelector(".field-error");
const stop = form.querySelector("[data-stop]");

const active = new Set();
let draft = null;
let socket;
let sent = null; // It stays in the box until the server has stored it.

function say(text) {
  problem.textContent = text;
  problem.hidden = !text;
}

function showDraft() {
  const turn = draft && log.querySelector(`[data-task="${draft.task}"]`);
  if (turn && active.has(draft.task) && !turn.querySelector(`[data-message="${draft.message}"]`)) {
    turn.querySelector(".draft").textContent = draft.text;
  }
}

const handlers = {
  accepted(event) {
    chat.dataset.conversation = event.conversation;
    history.replaceState(null, "", location.pathname);
    if (input.value === sent) input.value = "";
    sent = null;
  },
  turn(event) {
    const holder = document.createElement("template");
    holder.innerHTML = event.html;
    const turn = holder.content.firstElementChild;
    const old = log.querySelector(`[data-task="${event.task}"]`);
    for (const opened of old?.querySelectorAll("details[open]:not([data-unsettled])") ?? []) {
      turn.querySelector(`[data-message="${opened.dataset.message}"]`)?.setAttribute("open", "");
    }
    if (old) old.replaceWith(turn);
    else log.append(turn);
    active[event.active ? "add" : "delete"](event.task);
    stop.hidden = !active.size;
    showDraft();
  },
  delta(event) {
    draft = { ...event, text: event.whole ? event.text : draft.text + event.text };
    showDraft();
  },
  error(event) {
    say(event.text);
    sent = null;
  },
};

function connect() {
  const url = new URL(chat.dataset.chat, location.href.replace(/^http/, "ws"));
  if (chat.dataset.conversation) url.searchParams.set("conversation", chat.dataset.conversation);
  socket = new WebSocket(url);
  socket.onopen = () => say("");
  socket.onmessage = ({ data }) => {
    const following = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
    const event = JSON.parse(data);
    handlers[event.type](event);
    if (following) log.scrollTop = log.scrollHeight;
  };
  socket.onclose = ({ code }) => {
    sent = null;
    say(code === 4403 ? "You can no longer use this bot." : "Not connected. Trying again…");
    if (code !== 4403) setTimeout(connect, 1500);
  };
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!input.value.trim() || sent !== null) return;
  if (socket.readyState === WebSocket.CONNECTING) {
    socket.addEventListener("open", () => form.requestSubmit(), { once: true });
  } else if (socket.readyState === WebSocket.OPEN) {
    say("");
    socket.send(JSON.stringify({ type: "send", text: (sent = input.value) }));
  }
});
input.addEventListener("keydown", (event) => {
  // An input method's Enter confirms a word. Safari reports that only as key code 229.
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229) {
    event.preventDefault();
    form.requestSubmit();
  }
});
stop.addEventListener("click", () => socket.send(JSON.stringify({ type: "stop" })));
connect();
