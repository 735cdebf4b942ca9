// Adds a chat button to another site. The chat itself loads when the button is first pressed.
(() => {
  const { path, name } = {{ settings|safe }};
  const address = new URL(path, document.currentScript.src);
  const host = document.createElement("div");
  const frame = Object.assign(document.createElement("iframe"), { title: name, allow: "clipboard-write" });
  const button = Object.assign(document.createElement("button"), { type: "button" });
  // Through the CSSOM and in a shadow root, so that the site's policy and styles do not matter.
  const corner = "position: fixed; right: 16px; z-index: 2147483000; border: 0; box-shadow: 0 6px 24px #0004;";
  frame.style.cssText = `${corner} bottom: 72px; width: min(400px, 100vw - 32px); height: min(620px, 100dvh - 88px); border-radius: 12px;`;
  button.style.cssText = `${corner} bottom: 16px; height: 44px; padding: 0 20px; color: #fff; background: #5550d6; border-radius: 22px; font: 500 15px system-ui, sans-serif; cursor: pointer;`;

  function show(open) {
    frame.hidden = !open;
    button.textContent = open ? "Close" : "Chat";
    button.setAttribute("aria-label", open ? "Close the chat" : `Chat with ${name}`);
    button.setAttribute("aria-expanded", open);
    if (open && !frame.src) {
      try { address.hash = sessionStorage.getItem(path) ?? ""; } catch { /* It starts afresh. */ }
      frame.src = address;
    }
  }

  // The frame asks for this only where the browser gives it no storage of its own.
  addEventListener("message", ({ source, origin, data }) => {
    if (source === frame.contentWindow && origin === address.origin) sessionStorage.setItem(path, data.conversation ?? "");
  });

  button.addEventListener("click", () => show(frame.hidden));
  show(false);
  host.attachShadow({ mode: "open" }).append(button, frame);
  if (document.body) document.body.append(host);
  else addEventListener("DOMContentLoaded", () => document.body.append(host));
})();
