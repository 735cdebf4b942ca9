// The embedded page. It remembers its conversation in the frame's own storage, not in a cookie.
import { Chat, stored } from "./chat.js";

const root = document.querySelector("[data-chat]");
const own = stored("localStorage", `conversation:${root.dataset.chat}`);

// Some browsers deny a frame all storage. The script on the site around it then keeps the handle.
// Only allowed origins can be that site, and a mere link cannot plant a conversation this way.
const viaSite = {
  get: () => decodeURIComponent(location.hash.slice(1)) || null,
  set: (conversation) => parent.postMessage({ conversation }, "*"),
};
const remembered = parent === window || own.works ? own : viaSite;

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
