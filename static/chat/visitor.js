// The embedded page. It remembers its conversation in the frame's own storage, not in a cookie.
import { Chat, stored } from "./chat.js";

const root = document.querySelector("[data-chat]");
const remembered = stored("localStorage", `conversation:${root.dataset.chat}`);

class VisitorChat extends Chat {
  accepted(frame) {
    super.accepted(frame);
    remembered.set(frame.conversation);
  }

  missing() {
    super.missing();
    remembered.set(null);
  }
}

const chat = new VisitorChat(root, remembered.get());
chat.on("[data-restart]", () => {
  if (chat.log.busy) chat.tell({ type: "stop" });
  chat.missing();
  chat.input.focus();
});
