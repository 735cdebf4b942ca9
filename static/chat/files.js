// Attachments that wait in the composer: picked, pasted or dropped.

const MAX_IMAGE_BYTES = 3_500_000;
const MAX_SIDE = 2000;

// A photo is usually over the limit, and models scale images down anyway.
async function fitted(file) {
  if (!/^image\/(png|jpeg|webp)$/.test(file.type) || file.size <= MAX_IMAGE_BYTES) return file;
  const image = await createImageBitmap(file);
  const scale = Math.min(1, MAX_SIDE / Math.max(image.width, image.height));
  const canvas = new OffscreenCanvas(Math.ceil(image.width * scale), Math.ceil(image.height * scale));
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  return new File([await canvas.convertToBlob({ type: "image/jpeg", quality: 0.85 })], file.name);
}

export class Files {
  chips = new Map();

  constructor(root) {
    const picker = root.querySelector(".composer [type=file]");
    this.list = root.querySelector("[data-files]");
    root.querySelector("[data-attach]").addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      this.add(picker.files);
      picker.value = "";
    });
    root.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
    root.addEventListener("drop", (event) => this.add(event.dataTransfer.files) && event.preventDefault());
    // Office programs copy text together with a picture of it.
    root.addEventListener("paste", ({ clipboardData }) => clipboardData.getData("text") || this.add(clipboardData.files));
  }

  get all() {
    return [...this.chips.keys()];
  }

  add(files) {
    for (const file of files) {
      const chip = Object.assign(document.createElement("button"), {
        type: "button", className: "file", textContent: `${file.name} ×`, ariaLabel: `Remove ${file.name}`,
      });
      chip.addEventListener("click", () => this.remove(file));
      this.chips.set(file, this.list.appendChild(chip));
    }
    return files.length;
  }

  remove(file) {
    this.chips.get(file)?.remove();
    this.chips.delete(file);
  }

  // Sends them with `post`, and forgets them only if that works.
  async upload(fields, post) {
    const body = new FormData(), files = this.all;
    for (const [name, value] of Object.entries(fields)) body.append(name, value);
    for (const file of files) body.append("files", await fitted(file));
    await post(body);
    files.forEach((file) => this.remove(file));
  }
}
