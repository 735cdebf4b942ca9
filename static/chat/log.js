// The messages on the page. The server draws each piece of a turn; this puts it in its place.
import { finishProse } from "./prose.js";

const ACTIVE = ["pending", "running", "waiting"];

const element = (tag, className) => Object.assign(document.createElement(tag), { className });

function parse(html) {
  const holder = Object.assign(document.createElement("template"), { innerHTML: html });
  finishProse(holder.content);
  return [...holder.content.children];
}

// Children stay in the order of their keys, and a new one replaces the one with its key.
function place(parent, child) {
  const next = [...parent.children].find((each) => each.dataset.key >= child.dataset.key);
  if (next?.dataset.key !== child.dataset.key) return parent.insertBefore(child, next ?? null);
  if (next.querySelector("details")?.open) child.querySelector("details").open = true;
  next.replaceWith(child);
  return child;
}

const keyed = (parent, key) => parent?.querySelector(`:scope > [data-key="${key}"]`);

export class Log {
  constructor(root) {
    this.scroller = root.querySelector(".chat-log");
    this.turns = root.querySelector(".chat-turns");
    this.opening = root.querySelector(".chat-opening");
    this.ended = root.querySelector(".chat-log > .chat-ended");
    this.earlier = root.querySelector("[data-earlier]");
    this.actions = root.querySelector("[data-turn-actions]").content;
  }

  get busy() {
    return Boolean(this.turns.querySelector("[data-active]"));
  }

  clear() {
    this.turns.replaceChildren();
    this.opening.hidden = false;
    this.earlier.hidden = this.ended.hidden = true;
  }

  toEnd() {
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  // Makes a change, and follows it down unless the reader has scrolled up.
  following(change) {
    const { scrollHeight, scrollTop, clientHeight } = this.scroller;
    change();
    if (scrollHeight - scrollTop - clientHeight < 80) this.toEnd();
  }

  page({ latest, earlier, turns }) {
    const fromEnd = this.scroller.scrollHeight - this.scroller.scrollTop;
    if (latest) this.turns.replaceChildren();
    turns.forEach((turn) => this.#draw(turn));
    this.earlier.hidden = !earlier;
    this.earlier.dataset.earlier = earlier ?? "";
    this.scroller.scrollTop = this.scroller.scrollHeight - (latest ? 0 : fromEnd);
  }

  turn(frame) {
    this.following(() => this.#draw(frame));
  }

  removed({ turn }) {
    keyed(this.turns, turn)?.remove();
  }

  delta({ turn: id, key, whole, text, html, tail }) {
    const turn = keyed(this.turns, id);
    let draft = keyed(turn, key);
    if (!turn?.hasAttribute("data-active") || (draft ? !draft.matches(".draft") : !whole)) return;
    this.following(() => {
      if (whole) {
        draft = element("div", "prose draft");
        Object.assign(draft, { dir: "auto", ariaBusy: "true" }).dataset.key = key;
        place(turn, draft).append(element("p", "tail"));
      }
      const plain = draft.lastChild;
      if (html === undefined) return plain.append(text);
      plain.before(...parse(html));
      plain.textContent = tail;
    });
  }

  #draw({ turn: id, html, gone = [], status = "" }) {
    let turn = keyed(this.turns, id);
    if (!turn) {
      (turn = element("article", "turn")).dataset.key = id;
      place(this.turns, turn);
    }
    this.opening.hidden = true;
    turn.dataset.status = status;
    const active = turn.toggleAttribute("data-active", ACTIVE.includes(status));
    for (const key of gone) keyed(turn, key)?.remove();
    for (const piece of parse(html)) {
      place(turn, piece);
      if (piece.matches("footer")) piece.append(this.actions.cloneNode(true));
      if (piece.querySelector(".call-view")) window.htmx.process(piece);
    }
    // The text of a stopped answer is stored a moment after the stop.
    if (!active && status !== "cancelled") turn.querySelectorAll(".draft").forEach((draft) => draft.remove());
    const copy = turn.querySelector("[data-copy-answer]");
    if (copy) copy.dataset.copy = [...turn.querySelectorAll("[data-source]")].map((each) => each.dataset.source).join("\n\n");
  }
}
