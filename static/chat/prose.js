// Finishes Markdown that the server drew: a copy button on code, and links that leave the chat open.

export function finishProse(root) {
  for (const link of root.querySelectorAll(".prose a")) link.target = "_blank";
  for (const pre of root.querySelectorAll(".prose pre:not([tabindex])")) {
    const box = Object.assign(document.createElement("div"), { className: "code" });
    const button = Object.assign(document.createElement("button"), {
      type: "button", className: "btn btn-default btn-sm", textContent: "Copy", ariaLabel: "Copy the code",
    });
    button.dataset.copy = pre.textContent.replace(/\n$/, "");
    pre.tabIndex = 0;
    pre.replaceWith(box);
    box.append(pre, button);
  }
}

finishProse(document);
