// Puts the page together, and keeps what is pointed at, lit and searched for alike in all columns.

const data = JSON.parse(document.getElementById("data").textContent);
const part = (selector) => document.querySelector(selector);

// A picture with a `pixel` has that marked. Clicking it shows it large.
function figure(picture, isLarge) {
  const { width, height } = picture;
  const image = element("img", { src: picture.source, alt: picture.caption });
  const frame = element("div", { className: "frame" }, image);
  const caption = element("figcaption", {}, picture.caption);
  const node = element("figure", { className: width > 1.4 * height ? "wide" : "" }, frame, caption);
  node.mark = (places) => {
    const marker = ([across, down]) => element("div", { className: "marker", style: `left:${100 * across}%;top:${100 * down}%` });
    frame.replaceChildren(image, ...places.map(marker));
  };
  if (picture.pixel) node.mark([[(picture.pixel[0] + 0.5) / width, (picture.pixel[1] + 0.5) / height]]);
  if (isLarge) {
    frame.style.width = `min(92vw, ${(85 * width) / height}vh)`;
    image.addEventListener("mousemove", ({ offsetX, offsetY }) => {
      const place = [(offsetX / image.width) * width, (offsetY / image.height) * height].map(Math.floor).join(",");
      caption.textContent = `${picture.caption}: ${picture.image ? "texel" : "--pixel"} ${place}`;
    });
  } else {
    frame.addEventListener("click", () => {
      const dialog = element("dialog", { onclick: () => dialog.close(), onclose: () => dialog.remove() }, figure(picture, true));
      document.body.appendChild(dialog).showModal();
    });
  }
  return node;
}

class Page {
  constructor() {
    this.query = "";
    this.hiddenColumns = new Set(data.trace ? ["SPIR-V", "x86-64"] : []);
    this.textures = data.textures.map((picture) => Object.assign(figure(picture), { picture }));
    this.targets = data.targets.map((picture) => figure(picture));
    part("h1").textContent = part("h1").title = data.title;
    const tab = (shader, index) => element("button", { onclick: () => this.open(index) }, shader.title);
    part("#shaders").append(...data.shaders.map(tab));
    part("#search input").addEventListener("input", () => {
      this.search();
      this.findNext(1);
    });
    part("#search").addEventListener("submit", (event) => event.preventDefault());
    part("#theme").addEventListener("click", () => {
      const root = document.documentElement;
      const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
      root.dataset.theme = isDark ? "light" : "dark";
    });
    document.addEventListener("keydown", (event) => this.press(event));
    this.open(data.trace?.shader ?? data.shaders.length - 1);
  }

  // Shows a shader, with one of its invocations if it is the traced one.
  open(index, invocationIndex = data.trace?.invocation) {
    const shader = data.shaders[index];
    const invocation = index === data.trace?.shader ? (data.trace.invocations[invocationIndex] ?? null) : null;
    this.pc = undefined;
    this.isHeld = false;
    this.litPcs = new Set();
    this.found = null;
    this.guest = new GuestColumn(this, shader.guest, invocation);
    const [spirv, x86] = ["SPIR-V", "x86-64"].map((name) => new Column(name, this));
    spirv.show(shader.spirv);
    x86.show(shader.x86);
    this.columns = [this.guest, new Graph(this, shader.graph, invocation?.steps ?? []), new IrColumn(this, shader), spirv, x86];
    part("#columns").replaceChildren(...this.columns.map((column) => column.node));
    part("#toggles").replaceChildren(...this.columns.map((column) => this.toggle(column)));
    [...part("#shaders").children].forEach((tab, own) => (tab.ariaPressed = own === index));
    part("aside").replaceChildren(...this.sidebar(shader, invocation));
    this.describe([]);
    this.search();
  }

  toggle(column) {
    const button = element("button", {}, column.name);
    const apply = () => {
      column.node.hidden = this.hiddenColumns.has(column.name);
      button.ariaPressed = !column.node.hidden;
    };
    button.addEventListener("click", () => {
      if (!this.hiddenColumns.delete(column.name)) this.hiddenColumns.add(column.name);
      apply();
      this.search();
    });
    apply();
    return button;
  }

  sidebar(shader, invocation) {
    const heading = (text) => element("h2", {}, text);
    const remark = ({ text, kind, pc }) => {
      const node = element("p", { className: kind ?? "" }, text);
      if (pc !== null && pc !== undefined) {
        node.dataset.pc = pc;
        node.addEventListener("click", () => this.hold(pc, null));
      }
      return node;
    };
    const nodes = [];
    if (this.targets.length + data.verdicts.length > 0) {
      nodes.push(heading(this.targets.length > 0 ? "Targets" : "Result"));
      nodes.push(element("div", { className: "pictures" }, ...this.targets), ...data.verdicts.map(remark));
    }
    if (data.trace) {
      nodes.push(heading(data.trace.subject), ...data.trace.remarks.map(remark));
      if (data.trace.invocations.length > 1) {
        const options = data.trace.invocations.map((own) => new Option(own.title, "", false, own === invocation));
        const choice = element("select", { ariaLabel: "Invocation" }, ...options);
        choice.addEventListener("change", () => this.open(data.trace.shader, choice.selectedIndex));
        nodes.push(choice);
      }
    }
    if (this.textures.length > 0) nodes.push(heading("Textures"), element("div", { className: "pictures" }, ...this.textures));
    nodes.push(heading(shader.title), ...shader.remarks.map(remark));
    for (const [title, text] of [["Entry state", invocation?.entry], ...shader.details].filter(([, text]) => text)) {
      nodes.push(element("details", {}, element("summary", {}, title), element("pre", {}, text)));
    }
    return nodes;
  }

  // Fills the panel below the columns, and marks a sample's texels in their texture.
  describe(nodes, sample) {
    part("footer").replaceChildren(...nodes);
    part("footer").hidden = nodes.length === 0;
    for (const texture of this.textures) {
      const isSampled = String(texture.picture.image) === String(sample?.image);
      texture.mark(isSampled ? sample.texels.slice(0, 1).map((texel) => texel.place) : []);
    }
  }

  light() {
    for (const column of this.columns) column.light();
  }

  // Marks the lines of one guest instruction, and brings them into sight in every column but `origin`.
  point(pc, origin) {
    if (this.isHeld || pc === this.pc || pc === null) return;
    this.pc = pc;
    for (const column of this.columns) {
      if (column !== origin && pc !== undefined) column.revealPc(pc);
    }
    this.light();
  }

  hold(pc, origin) {
    const wasHeld = this.isHeld && pc === this.pc;
    this.isHeld = false;
    this.point(pc, origin);
    this.isHeld = !wasHeld && pc !== null;
  }

  // Finds the lines that hold the query, in all columns that are shown.
  search() {
    this.query = part("#search input").value.trim().toLowerCase();
    this.matches = [];
    this.found = null;
    for (const column of this.columns.filter((column) => column instanceof Column && !column.node.hidden)) {
      for (let index = 0; this.query && index < column.lines.text.length; index++) {
        if (column.searchedText(index).toLowerCase().includes(this.query)) this.matches.push({ column, index });
      }
      column.draw();
    }
    part("#search output").textContent = this.query ? `${this.matches.length} found` : "";
  }

  findNext(direction) {
    const count = this.matches.length;
    if (count === 0) return;
    const number = this.found ? (this.matches.indexOf(this.found) + direction + count) % count : 0;
    this.found = this.matches[number];
    const { column, index } = this.found;
    part("#search output").textContent = `${number + 1} of ${count}, in ${column.name}`;
    column.reveal(index);
    this.isHeld = false;
    this.point(column.lines.pcs[index], column);
    this.light();
  }

  press(event) {
    const input = part("#search input");
    if (event.target === input) {
      if (event.key === "Enter") this.findNext(event.shiftKey ? -1 : 1);
    } else if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      // The browser's own search would see only the rows in sight.
      event.preventDefault();
      input.select();
    } else if (event.key === "Escape" && !part("dialog")) {
      this.isHeld = false;
      if (this.guest.invocation) this.guest.choose(null);
    }
  }
}

const page = new Page();
