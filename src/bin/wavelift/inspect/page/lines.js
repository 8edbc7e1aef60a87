// Elements, coloured code, and lists that hold only the rows in sight. Text reaches the page only as text nodes.

const ROW_HEIGHT = 18;
const SPARE_ROWS = 20;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const span = (className, ...children) => element("span", { className }, ...children);
const hex = (number) => "0x" + number.toString(16).padStart(4, "0");

// Each group of the pattern has the class at its place in the list.
const TOKEN_CLASSES = ["remark", "vector", "scalar", "number", "opcode"];
const TOKENS = new RegExp(
  [
    /(;.*)/,
    /(%\w+|\b[xyz]mm\d+\b|\bv\d+\b|\bv\[\d+:\d+\])/,
    /(\b(?:s\d+|ttmp\d+|vcc(?:_lo|_hi)?|exec(?:_lo|_hi)?|m0|k[0-7]|b\d+|[re](?:[a-d]x|[sd]i|[sb]p)|r\d+[dwb]?)\b|\bs\[\d+:\d+\])/,
    /(-?\b(?:0x[\da-f]+|\d[\dA-F]*h|\d+(?:\.\d+)?(?:e-?\d+)?)\b)/,
    /((?<=^\s*|^\s*%\w+ = )[a-zA-Z][\w.]*)/,
  ].map((part) => part.source).join("|"),
  "g",
);

// The nodes of a line of code, with colours, and with each place that holds `query` marked.
function coloured(text, query) {
  const classes = new Array(text.length).fill("");
  for (const match of text.matchAll(TOKENS)) {
    const group = match.findIndex((part, index) => index > 0 && part !== undefined);
    classes.fill(TOKEN_CLASSES[group - 1], match.index, match.index + match[0].length);
  }
  const lower = query ? text.toLowerCase() : "";
  for (let at = query ? lower.indexOf(query) : -1; at >= 0; at = lower.indexOf(query, at + query.length)) {
    classes.fill("mark", at, at + query.length);
  }
  const nodes = [];
  for (let start = 0, end = 1; start < text.length; end++) {
    if (end < text.length && classes[end] === classes[start]) continue;
    const part = text.slice(start, end);
    if (classes[start] === "mark") nodes.push(element("mark", {}, part));
    else nodes.push(classes[start] ? span(classes[start], part) : part);
    start = end;
  }
  return nodes;
}

// A column of lines. `lines` has each line's `text`, and in `pcs` the guest instruction that it comes from, or null.
class Column {
  constructor(name, page) {
    this.name = name;
    this.page = page;
    this.lines = { text: [], pcs: [] };
    this.heading = element("h2", {}, name);
    this.error = element("p", { className: "error", hidden: true });
    this.rows = element("div", { className: "rows" });
    this.sizer = element("div", {}, this.rows);
    this.view = element("div", { className: "lines", tabIndex: 0 }, this.sizer);
    this.node = element("article", {}, this.heading, this.error, this.view);
    this.node.dataset.name = name;
    this.view.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.view);
    const indexOf = (event) => event.target.closest(".row")?.index;
    this.view.addEventListener("mouseover", (event) => page.point(this.lines.pcs[indexOf(event)], this));
    this.view.addEventListener("click", (event) => indexOf(event) === undefined || this.click(indexOf(event), event));
  }

  show(lines) {
    this.lines = lines;
    this.error.textContent = lines.error ?? "";
    this.error.hidden = !lines.error;
    this.sizer.style.height = lines.text.length * ROW_HEIGHT + "px";
    this.draw();
  }

  // The first row in sight, and the first past it.
  sight() {
    const top = this.view.scrollTop / ROW_HEIGHT;
    return [Math.ceil(top), Math.floor(top + this.view.clientHeight / ROW_HEIGHT)];
  }

  draw() {
    const [top, bottom] = this.sight();
    const first = Math.max(0, top - SPARE_ROWS);
    const rows = [];
    for (let index = first; index < Math.min(this.lines.text.length, bottom + SPARE_ROWS); index++) {
      rows.push(element("div", { className: "row", index }, ...this.content(index)));
    }
    this.rows.style.top = first * ROW_HEIGHT + "px";
    this.rows.replaceChildren(...rows);
    this.light();
  }

  content(index) {
    return coloured(this.lines.text[index], this.page.query);
  }

  searchedText(index) {
    return this.lines.text[index];
  }

  isLit(index) {
    return this.page.litPcs.has(this.lines.pcs[index]);
  }

  isChosen(index) {
    return this.page.found?.column === this && this.page.found.index === index;
  }

  light() {
    for (const row of this.rows.children) {
      row.classList.toggle("pointed", this.lines.pcs[row.index] === this.page.pc);
      row.classList.toggle("lit", this.isLit(row.index));
      row.classList.toggle("chosen", this.isChosen(row.index));
    }
  }

  click(index) {
    this.page.hold(this.lines.pcs[index], this);
  }

  // Scrolls to a row, unless it is in sight.
  reveal(index) {
    const [top, bottom] = this.sight();
    if (index >= 0 && (index < top || index >= bottom)) {
      this.view.scrollTop = index * ROW_HEIGHT - this.view.clientHeight / 3;
      this.draw();
    }
  }

  revealPc(pc) {
    if (!this.lines.pcs.slice(...this.sight()).includes(pc)) this.reveal(this.lines.pcs.indexOf(pc));
  }
}

// The IR, with a choice of pass. What each pass leaves is compressed until it is chosen.
class IrColumn extends Column {
  constructor(page, { passes: { list, first }, ir }) {
    super("IR", page);
    const label = ({ name, changed }, index) => `${index + 1}. after ${name}${changed ? "" : " (no change)"}`;
    const choice = element("select", { ariaLabel: "Pass" }, ...list.map((pass, index) => new Option(label(pass, index))));
    choice.selectedIndex = first;
    choice.addEventListener("change", async () => {
      const chosen = choice.selectedIndex;
      const lines = await unpack(list[chosen].packed);
      if (choice.selectedIndex !== chosen) return;
      this.show({ ...lines, error: ir.error });
      this.revealPc(page.pc);
      page.search();
    });
    if (list.length > 0) this.heading.append(choice);
    this.show(ir);
  }
}

// The lines in the element with this number, which holds them as JSON, compressed and in base 64.
async function unpack(number) {
  const binary = atob(document.querySelectorAll("script.packed")[number].textContent);
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}
