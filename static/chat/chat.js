// The socket and the composer, for members and for visitors. docs/chat.md lists the frames.
import { Log } from "./log.js";

const FORBIDDEN = 4403;

// A framed page may have no storage. What it would keep then lasts until the page is left.
export function stored(area, key) {
  let storage = null;
  try { storage = window[area]; } catch { /* See above. */ }
  return {
    works: Boolean(storage),
    get: () => storage?.getItem(key) ?? null,
    set: (value) => (value ? storage?.setItem(key, value) : storage?.removeItem(key)),
  };
}

export class Chat {
  socket = null;
  failures = 0;
  sending = null; // The text stays in the box until the server has stored it.

  constructor(root, conversation) {
    this.root = root;
    this.conversation = conversation;
    this.log = new Log(root);
    this.form = root.querySelector(".composer");
    this.input = root.querySelector(".composer textarea");
    this.on("[data-earlier]", (button) => this.tell({ type: "earlier", id: button.dataset.earlier }));
    this.on("[data-stop]", () => this.tell({ type: "stop" }));
    if (this.form) this.#compose();
    this.#connect();
  }

  on(selector, handle) {
    this.root.addEventListener("click", (event) => {
      const target = event.target.closest(selector);
      if (target) handle(target, target.closest(".turn"));
    });
  }

  say(text) {
    Object.assign(this.root.querySelector("[data-problem]"), { textContent: text, hidden: !text });
  }

  tell(command) {
    const { socket } = this;
    if (socket.readyState === WebSocket.CONNECTING) {
      socket.addEventListener("open", () => this.tell(command), { once: true });
    } else if (socket.readyState === WebSocket.OPEN) {
      this.say("");
      socket.send(JSON.stringify(command, (_, value) => value?.toWellFormed?.() ?? value));
    } else {
      this.sending = null;
    }
  }

  open(conversation) {
    this.conversation = conversation;
    this.tell({ type: "open", conversation });
    if (!conversation) this.log.clear();
    this.#showStop();
  }

  // Subclasses may override the next four.
  get hasMore() {
    return false;
  }

  get goodbye() {
    return "This chat is no longer available.";
  }

  send(text) {
    this.tell({ type: "send", text });
  }

  accepted({ conversation }) {
    this.conversation = conversation;
    if (this.sending && this.input.value.startsWith(this.sending)) {
      this.input.value = this.input.value.slice(this.sending.length);
    }
    this.unsent.set(this.input.value);
    this.sending = null;
    this.log.ended.hidden = true;
    this.log.toEnd();
  }

  error({ text }) {
    this.say(text);
    this.sending = null;
  }

  ended() {
    this.log.following(() => (this.log.ended.hidden = false));
  }

  missing() {
    this.open(null);
  }

  #compose() {
    const { form, input } = this;
    for (const each of form.elements) each.disabled = false;
    if ("full" in this.root.dataset) input.focus();
    this.unsent = stored("sessionStorage", `unsent:${this.root.dataset.chat}`);
    input.value ||= this.unsent.get() ?? "";
    input.addEventListener("input", () => this.unsent.set(input.value));
    input.addEventListener("keydown", (event) => {
      // An input method's Enter confirms a word. Safari reports that only as key code 229.
      if (event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229) {
        event.preventDefault();
        form.requestSubmit();
      }
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.sending !== null || !(input.value.trim() || this.hasMore)) return;
      // The server closes a socket that sends a frame this large, and could not say why.
      if (input.value.length > 400_000) this.say("This message is too long. Shorten it.");
      else this.send((this.sending = input.value));
    });
  }

  #showStop() {
    const stop = this.root.querySelector("[data-stop]");
    if (stop) stop.hidden = !this.log.busy;
  }

  #connect() {
    const socket = (this.socket = new WebSocket(new URL(this.root.dataset.chat, location.href.replace(/^http/, "ws").split("#")[0])));
    socket.onopen = () => {
      this.say("");
      if (this.conversation) this.open(this.conversation);
    };
    socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      this.failures = 0;
      if (["page", "turn", "delta", "removed"].includes(frame.type)) this.log[frame.type](frame);
      else this[frame.type](frame);
      this.#showStop();
    };
    socket.onclose = ({ code }) => {
      this.sending = null;
      this.say(code === FORBIDDEN ? this.goodbye : "Not connected. Trying again…");
      if (code !== FORBIDDEN) setTimeout(() => this.#connect(), Math.min(500 * 2 ** this.failures++, 15_000));
    };
  }
}
