// The guest's code with a traced lane's values beside it, and what each value came from.

const ALL_LANES = (1n << 64n) - 1n;
const lanesOf = (digits) => (digits === "" ? ALL_LANES : BigInt("0x" + digits));

// The lanes in which a cause matters to some lanes of its step, as the library's `Cause` defines it.
function lanesBehind([, , readers, reach, writers], lanes) {
  const own = lanes & lanesOf(readers);
  if (own === 0n) return 0n;
  const inQuads = () => ((own | (own >> 1n) | (own >> 2n) | (own >> 3n)) & (ALL_LANES / 15n)) * 15n;
  return (reach === "lane" ? own : reach === "quad" ? inQuads() : ALL_LANES) & lanesOf(writers);
}

// The indices of the steps that a step depends on. With a `place`, only those behind that one of its operands.
function slice({ steps, lane }, last, place) {
  const lanes = new Map([[last, 1n << BigInt(lane)]]);
  for (let index = last; index >= 0; index--) {
    if (!lanes.has(index)) continue;
    for (const cause of steps[index].causes) {
      const [earlier, through] = cause;
      const behind = lanesBehind(cause, lanes.get(index));
      const isAsked = index < last || place === undefined || through === place;
      if (earlier !== null && behind !== 0n && isAsked) lanes.set(earlier, (lanes.get(earlier) ?? 0n) | behind);
    }
  }
  return new Set(lanes.keys());
}

const bitsText = (bits) => (bits < 10 ? String(bits) : "0x" + bits.toString(16));

// A value as a button. Its short form leaves out the bits if their meaning is known.
function valueButton([place, bits, meaning], isShort, query) {
  const whole = bitsText(bits) + (meaning === null ? "" : ` (${meaning})`);
  const text = isShort ? (meaning ?? whole) : whole;
  const isFound = query && `${place} ${whole}`.toLowerCase().includes(query);
  const shown = isFound ? element("mark", {}, text) : text;
  return element("button", { className: "value", title: `${place} = ${whole}` }, element("b", {}, place), " ", shown);
}

class GuestColumn extends Column {
  // `invocation` is null if this shader is not traced.
  constructor(page, guest, invocation) {
    super("Guest", page);
    this.guest = guest;
    this.invocation = invocation;
    this.slice = null;
    this.chosen = null;
    if (invocation) {
      const orders = ["as it ran", "only what is lit", "the whole shader"];
      this.order = element("select", { ariaLabel: "Order" }, ...orders.map((name) => new Option(name)));
      this.order.addEventListener("change", () => {
        this.arrange();
        page.search();
      });
      this.status = span("remark");
      this.status.style.fontWeight = "normal";
      this.heading.append(this.order, this.status);
      this.node.classList.add("traced");
    }
    this.arrange();
  }

  // Chooses the rows. Each of a traced shader has in `steps` the step that it shows, if the instruction ran.
  arrange() {
    if (!this.invocation) return this.show(this.guest);
    const { steps } = this.invocation;
    const order = this.order.selectedIndex;
    this.status.textContent = this.slice
      ? `${this.slice.size} of ${steps.length} steps lit. Escape clears.`
      : "Click a value to light up what it came from.";
    this.view.classList.toggle("has-slice", this.slice !== null);
    if (order === 2) {
      // An instruction in a loop shows its last turn, or the last that is lit.
      const last = new Map(steps.map((step, index) => [step.pc, index]));
      for (const index of [...(this.slice ?? [])].sort((a, b) => a - b)) last.set(steps[index].pc, index);
      return this.show({ ...this.guest, steps: this.guest.pcs.map((pc) => last.get(pc)) });
    }
    const shown = [...steps.keys()].filter((index) => order === 0 || !this.slice || this.slice.has(index));
    this.show({ text: shown.map((index) => steps[index].text), pcs: shown.map((index) => steps[index].pc), steps: shown });
  }

  step(index) {
    return this.invocation?.steps[this.lines.steps[index]];
  }

  content(index) {
    const step = this.step(index);
    const mark = step?.active === false ? " - " : "   ";
    const nodes = [span("pc", hex(this.lines.pcs[index]) + mark), span("code", ...super.content(index))];
    if (step?.note) nodes.push(span("remark", step.note + " "));
    return nodes.concat(step?.results.map((value) => valueButton(value, true, this.page.query)) ?? []);
  }

  searchedText(index) {
    const values = this.step(index)?.results.map(([place, bits, meaning]) => `${place} ${bitsText(bits)} (${meaning ?? ""})`);
    return [hex(this.lines.pcs[index]), this.lines.text[index], ...(values ?? [])].join(" ");
  }

  isLit(index) {
    return this.slice?.has(this.lines.steps[index]) ?? false;
  }

  isChosen(index) {
    return super.isChosen(index) || (this.chosen !== null && this.lines.steps[index] === this.chosen);
  }

  light() {
    super.light();
    for (const row of this.invocation ? this.rows.children : []) row.classList.toggle("off", !this.step(row.index));
  }

  click(index) {
    if (this.step(index)) this.choose(this.lines.steps[index]);
    else super.click(index);
  }

  // Lights up what a step came from, or one of its operands, and describes the step. Null clears that.
  choose(index, place) {
    const steps = this.invocation.steps;
    this.chosen = index;
    this.slice = index === null ? null : slice(this.invocation, index, place);
    this.page.litPcs = new Set([...(this.slice ?? [])].map((lit) => steps[lit].pc));
    this.page.describe(index === null ? [] : this.description(index, place), steps[index]?.sample);
    this.arrange();
    this.reveal(this.lines.steps.indexOf(index));
    this.page.isHeld = false;
    this.page.point(steps[index]?.pc, this);
    this.page.isHeld = index !== null;
    this.page.light();
  }

  description(index, place) {
    const step = this.invocation.steps[index];
    const line = (label, ...content) => element("div", {}, span("label", label), ...content);
    const button = (value, asked) => {
      const node = valueButton(value, false, "");
      node.classList.toggle("chosen", asked !== undefined && asked === place);
      node.addEventListener("click", () => this.choose(index, asked));
      return node;
    };
    const lines = [line(hex(step.pc), ...coloured(step.text, ""), step.active ? "" : span("remark", "  (the lane is off)"))];
    if (step.operands.length > 0) lines.push(line("reads", ...step.operands.map((value) => button(value, value[0]))));
    if (step.reads.length > 0) lines.push(line("loads", step.reads.join(", ")));
    if (step.results.length > 0) lines.push(line("writes", ...step.results.map((value) => button(value))));
    if (step.sample) {
      lines.push(...step.sample.lines.map(([label, text]) => line(label, text)));
      lines.push(element("div", { className: "texels" }, ...step.sample.texels.map(texelLine)));
    }
    return lines;
  }
}

function texelLine({ text, channels }) {
  const swatch = span("swatch");
  const colour = channels.length === 1 ? [0, 0, 0] : [0, 1, 2];
  swatch.style.background = `rgb(${colour.map((channel) => 255 * (channels[channel] ?? 0)).join(" ")})`;
  return element("div", {}, swatch, text);
}
